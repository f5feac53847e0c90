"""The plans of the `queue` and `events` sources, and of the blocks that send to them."""

from __future__ import annotations

import math
from collections.abc import Sequence

from flowless.components.queues import delayed
from flowless.components.queues.loop_sends import check_send_in_loop
from flowless.components.queues.outside import OutsideMessages
from flowless.components.queues.queue_source import queue as queue_source
from flowless.components.queues.short_delay import in_queue
from flowless.plugin.delivery import batches
from flowless.plugin.limits import HOLDS, MAX_DELAY
from flowless.plugin.planning import (
    EnvSetting,
    Expression,
    FlowTree,
    Kind,
    Node,
    Queue,
    Send,
    Site,
    Slip,
    Stop,
    Struct,
    Use,
    invocations_within,
    plan_decoder,
)
from flowless.plugin.sending import send

_BATCH_WITHOUT_WINDOW = 10


def plan_queue(
    site: Site, *, calls: bool, forwards_to: Sequence[str], on_dead_letter: str, batch: Struct | None
) -> None:
    queue = _source_queue(site, "call" if calls else "subject")
    if queue is None:
        return
    if not calls:
        _plan_outside(site)
    for subject in forwards_to:
        stops = [Stop(queue.subject, "subject"), Stop(subject.strip(), "forwardsTo")]
        site.needs.queues.slips.append(Slip(site, stops))
    if on_dead_letter == "hold":
        # Only the inbox counts crashes, and a dead letter that SQS makes of one would hold nothing.
        queue.holds = queue.inbox = True
        site.needs.state.use_table(HOLDS, "GetItem", "PutItem", "DeleteItem")
        if not queue.fifo:
            site.problem(f'"hold" keeps an order, so "{queue.subject}" needs fifo: true', "onDeadLetter")
    if batch:
        plan_batch(site, queue, batch)


def plan_batch(site: Site, queue: Queue, batch: Struct) -> None:
    """The source gets `take`, which runs a whole event at once."""
    queue.batch, queue.window = batch.size, math.ceil(batch.period)
    site.provide(take=batches.consume)
    if queue.fifo:
        site.problem('a FIFO queue is taken one message at a time, so it cannot have "batch"', "batch")
    elif queue.batch > _BATCH_WITHOUT_WINDOW and not queue.window:
        text = f'Lambda needs a "period" of 1s or more to gather over {_BATCH_WITHOUT_WINDOW} messages'
        site.problem(text, "batch", "period")


def _plan_outside(site: Site) -> None:
    settings, decoder = site.settings, plan_decoder(site, "the message")
    if settings.format == "xlsx" or (settings.format_options and settings.format_options.charset):
        site.problem("an SQS message is Unicode text, so it is no workbook and has no charset", "format")
    if variable := settings.attributes_var:
        site.check_variable(variable, "attributesVar")
        site.needs.guarded[variable] = "headers"
        if settings.batch:
            site.needs.guarded["batchVars"] = "headers"
    if decoder or variable:
        given = {"decoder": decoder, "attributes_var": variable}
        site.provide(outside=Struct(OutsideMessages, settings.node, given))


def plan_events(site: Site, *, subject: str, subscription: str) -> None:
    if subject.startswith("system:"):
        site.problem('a "system:" subject belongs to Octo\'s own runtime, and cannot be served', "subject")
    _source_queue(site, "subscription", subscription or site.flow.name)


def _source_queue(site: Site, kind: Kind, subscription: str = "") -> Queue | None:
    settings = site.settings
    if not (subject := settings.subject.strip()):
        site.problem('"subject" is empty', "subject")
        return None
    if site.flow.error and all(block.type == "log" for block in site.flow.error.blocks):
        text = "the error chain only logs, so the message is still retried or dead-lettered"
        advice = 'end it with "fail" to say so, or with a "filter" to drop the message'
        site.problems.add(site.flow.error.blocks[-1].at, f"{text}; {advice}", "warning")
    inbox = settings.delivery == "once"
    queue = site.needs.queues.take_from(
        site, kind, subject, subscription, settings.listeners, settings.timeout, inbox
    )
    plan_concurrency(site, queue)
    return queue


def plan_concurrency(site: Site, queue: Queue) -> None:
    queue.concurrency = site.settings.concurrency
    if (concurrency := queue.concurrency or 1) == 1:
        return
    is_bounded = queue.has_stated_listeners or site.flow.entry.workers
    if queue.fifo:
        site.problem('a FIFO queue keeps its order, so it cannot have "concurrency"', "concurrency")
    elif "batch" in site.settings.given:
        site.problem('with "batch" an invocation has one run, so it cannot have "concurrency"', "concurrency")
    elif is_bounded and queue.listeners:
        invocations_within(site, queue.listeners, concurrency)


def plan_dispatch(
    site: Site,
    *,
    subject: Expression,
    group_id: Expression | None,
    slip: Expression | None,
    reply_to: Expression | None,
    await_reply: bool,
    delay: float | None,
    timeout: float | EnvSetting | None,
) -> None:
    needs, grouped, goes_on = site.needs.queues, group_id is not None, bool(slip or reply_to)
    needs.sends.append(Send("subject", site, _constant(subject), await_reply, grouped, goes_on))
    check_send_in_loop(site)
    if goes_on:
        stops = [Stop(_constant(subject), "subject"), *(_stops_of(site, slip) if slip else ())]
        if reply_to:
            stops.append(Stop(_constant(reply_to), "replyTo"))
        needs.slips.append(Slip(site, stops, grouped))
    if reply_to and await_reply:
        site.problem('with "awaitReply" the reply comes back here, so leave out "replyTo"', "replyTo")
    if delay:
        _plan_delay(site, delay, _constant(subject))
    wait = site.known(timeout)
    own = needs.source and needs.source.timeout
    limit = min(own or site.needs.timeout or site.function.timeout, site.function.timeout)
    if await_reply and wait and wait > limit:
        text = f'"timeout" is {wait:g}s, but a run of "{site.function.name}" ends after {limit:g}s'
        site.problem(text, "timeout")


def _plan_delay(site: Site, delay: float, subject: str | None) -> None:
    if site.settings.await_reply:
        site.problem('a run cannot wait for the reply to a delayed message; use "replyTo"', "delay")
    functions, entries = site.service.functions.values(), site.service.files.queues
    ordered = {it.subject for function in functions for it in function.needs.queues.consumes if it.fifo}
    ordered |= {
        name for name, it in entries.items() if it.fifo or it.workers == 1 or str(it.arn).endswith(".fifo")
    }
    if delay <= MAX_DELAY and not (ordered if subject is None else subject in ordered):
        site.provide(delayer=in_queue)
        return
    site.provide(delayer=delayed.with_timer)
    site.needs.waits.use_timers(site)
    site.needs.state.use_table(delayed.ITEMS, "GetItem", "PutItem", "DeleteItem")
    site.needs.state.use_bucket(delayed.OBJECTS, "GetObject", "PutObject", "DeleteObject", "ListBucket")


def _stops_of(site: Site, slip: Expression) -> list[Stop]:
    if not slip.is_constant:
        return [Stop(None, "slip", repeats=True)]
    if isinstance(slip.constant, list) and all(isinstance(subject, str) for subject in slip.constant):
        return [Stop(subject.strip(), "slip") for subject in slip.constant]
    site.problem('"slip" must be a list of subjects', "slip")
    return []


def plan_publish(site: Site, *, subject: Expression, value: Expression | None) -> None:
    site.needs.queues.sends.append(Send("subscription", site, _constant(subject)))
    check_send_in_loop(site, sends_body=value is None)


def plan_one_way_call(site: Site, target: FlowTree) -> None:
    """The target gets a queue source of its own, and the block gets `send`."""
    if target.entry.source:
        site.problem(f'flow "{target.name}" has a source, so it cannot be called one-way', "flow")
        return
    if target.source is None:
        settings = Struct(queue_source, Node({}, site.use.at), {"subject": target.name, "calls": True})
        target.source = Use(queue_source.__flowless__, settings, site.use.at)  # type: ignore[attr-defined]
    site.provide(send=send)
    check_send_in_loop(site)
    site.needs.queues.sends.append(Send("call", site, target.name.strip()))


def _constant(subject: Expression) -> str | None:
    return str(subject.constant).strip() if subject.is_constant else None
