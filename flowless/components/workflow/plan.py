"""The plans of steps, waits, signals and links."""

from __future__ import annotations

from collections.abc import Iterator

from flowless.components.workflow import mailbox
from flowless.components.workflow.compensation import compensation_of, watch_steps
from flowless.components.workflow.links import LINKS
from flowless.components.workflow.records import OBJECTS, RUNS
from flowless.plugin.limits import INBOX
from flowless.plugin.planning import (
    Block,
    Endpoint,
    Function,
    PlaceOf,
    Site,
    did_you_mean,
    parse_path,
    waits_of,
)

_LINK_SECONDS = 29
_WAITING = {
    "dynamodb:UpdateItem": 3,
    "dynamodb:GetItem": 3,
    "dynamodb:DeleteItem": 1,
    "sqs:SendMessageBatch": 1,
}
_SIGNALLING = {"dynamodb:GetItem": 2, "dynamodb:PutItem": 1, "sqs:SendMessageBatch": 1}


def plan_step(site: Site) -> None:
    site.needs.waits.add(site, "sometimes")
    site.settings.compensate.needs_blocks = True
    site.needs.waits.recording.append(site.block)
    _plan_record(site)
    site.count_calls("dynamodb:UpdateItem")
    if site.settings.compensate:
        site.settings.compensate.resumable = False
        site.provide(compensation_of=compensation_of)
        # A caller's message is compensated from there.
        site.needs.queues.own_queue(site)
        site.later(_plan_compensation)
    if site.needs.synchronous and not site.needs.routes.durable:
        site.later(_check_recorded)
    site.later(_plan_release)


def plan_wait(site: Site) -> None:
    site.needs.waits.add(site, "stored")
    site.needs.waits.use_timers(site)
    _plan_record(site)
    site.usage.runs = site.usage.tasks = 1
    for operation, times in _WAITING.items():
        site.count_calls(operation, times)
    site.needs.state.use_bucket(OBJECTS, "GetObject", "PutObject", "DeleteObject", "ListBucket")
    site.needs.state.use_table(f"{INBOX}{site.needs.queues.own_queue(site).name}#", "GetItem")


def plan_wait_for(site: Site) -> None:
    plan_wait(site)
    site.settings.on_timeout.needs_blocks = True
    site.needs.state.use_table(mailbox.SIGNALS, "GetItem", "PutItem")
    for operation, times in (("GetItem", 3), ("PutItem", 1), ("UpdateItem", 1)):
        site.count_calls(f"dynamodb:{operation}", times)
    name = site.settings.signal
    sent = {block.settings.signal for _, block in _blocks(site, "signal", "signal-link")}
    if name not in sent:
        advice = did_you_mean(name, sent) or ", so it can come only from `flowless signal`"
        site.warn(f'no block sends the signal "{name}"{advice}', "signal")


def plan_signal(site: Site) -> None:
    _check_awaited(site)
    site.needs.queues.records_more = True
    site.later(lambda site: _plan_sending(site, {site.settings.signal}))


def plan_link(site: Site) -> None:
    waits = _check_awaited(site)
    sources = [
        it.source for it in site.service.flows.values() if it.source and it.source.type == "signal-links"
    ]
    if not sources:
        site.problem("nothing serves the links; add the flow {name: links, source: {type: signal-links}}")
    elif waits:
        site.provide(
            path=sources[0].settings.path.rstrip("/"), lasts=max(it.settings.timeout for it in waits)
        )
    site.needs.routes.needs_url = True
    site.needs.state.use_table(LINKS, "UpdateItem")
    site.count_calls("dynamodb:UpdateItem")


def plan_link_source(site: Site) -> None:
    site.needs.synchronous, site.needs.timeout = True, _LINK_SECONDS
    site.needs.state.use_table(LINKS, "GetItem", "UpdateItem")
    first = next(it for it in site.service.flows.values() if it.source and it.source.type == site.use.type)
    if first is not site.flow:
        site.problem(f'flow "{first.name}" already serves the service\'s links')
    try:
        if "{" in site.settings.path:
            raise ValueError("cannot have a variable")
        path = parse_path(f"{site.settings.path.rstrip('/')}/{{token}}")
        site.needs.routes.endpoint = Endpoint(site.flow.name, path, ("GET", "POST"), False, site.position())
    except ValueError as error:
        site.problem(f'"path" {error}', "path")
    signals = {block.settings.signal for _, block in _blocks(site, "signal-link")}
    site.later(lambda site: _plan_sending(site, signals))
    site.later(_check_link_flow)


def _plan_record(site: Site) -> None:
    site.needs.state.use_table(RUNS, "GetItem", "UpdateItem", "DeleteItem")
    if site.needs.queues.takes_batches:
        site.problem(f"{site.use.type} follows one message, so it cannot stand in a flow that takes batches")


def _plan_sending(site: Site, signals: set[str]) -> None:
    site.needs.state.use_table(mailbox.SIGNALS, "GetItem", "PutItem")
    site.needs.state.use_table(RUNS, "GetItem")
    for operation, times in _SIGNALLING.items():
        site.count_calls(operation, times)
    for name in dict.fromkeys(
        it.name for it, block in _blocks(site, "wait-for") if block.settings.signal in signals
    ):
        site.needs.queues.own_queue(site, name)


def _plan_release(site: Site) -> None:
    """A step around a wait is the first to see that the run is cancelled."""
    if any(function is site.function for function, _ in _blocks(site, "wait-for")):
        site.provide(release=mailbox.release)


def _plan_compensation(site: Site) -> None:
    function = site.function
    if any(addition is watch_steps for addition, _ in function.additions):
        return
    waits = waits_of(function)
    routes = [it.route for it in waits if it.block.type == "step" and it.block.settings.compensate]
    around = {step.block: step for route in routes for step in route}
    for block in around:
        if block.type == "cache-scope":
            text = (
                "a cached result would outlast the compensation of a step inside it; put the step around it"
            )
            site.problems.add(block.at, text)
    tops = function.flow.process.blocks
    for block in function.needs.waits.spawning:
        if block in tops and any(tops.index(route[0].block) < tops.index(block) for route in routes):
            text = f"{block.type} ends the message, so a failure after it compensates no step before it"
            site.problems.add(block.at, text, "warning")
    paging = {it.block: it for it in waits if it.block.type == "paginate"}
    values = {
        "routes": [[PlaceOf(step.flow, step.block) for step in route] for route in routes],
        "remembering": [PlaceOf(it.flow, it.block) for it in around.values() if it.block.type == "dedupe"],
        "resuming": [PlaceOf(it.flow, it.block) for it in paging.values()],
    }
    function.additions.append((watch_steps, values))


def _check_recorded(site: Site) -> None:
    stored = [
        it.block for it in waits_of(site.function) if it.block.waits == "stored" or it.block.type == "step"
    ]
    if stored[:1] == [site.block]:
        text = "while an HTTP caller waits, a crash would leave this step unrecorded and never compensated"
        site.warn(f"{text}; give the source durable: true")


def _check_awaited(site: Site) -> list[Block]:
    waits = [block for _, block in _blocks(site, "wait-for")]
    name, names = site.settings.signal, {block.settings.signal for block in waits}
    every = (block for flow in site.service.flows.values() for block in flow.walk())
    if name not in names and all(block.settings.is_valid for block in every):
        site.problem(f'no wait-for takes the signal "{name}"{did_you_mean(name, names)}', "signal")
    return [block for block in waits if block.settings.signal == name]


def _check_link_flow(site: Site) -> None:
    for wait in waits_of(site.function):
        if wait.block.waits == "stored":
            site.problems.add(
                wait.block.at, f"a person waits for this flow, so it cannot have a {wait.block.type}"
            )


def _blocks(site: Site, *types: str) -> Iterator[tuple[Function, Block]]:
    """Each with a function that it runs in. Until all plans have run, that is only its own flow's."""
    for function in site.service.functions.values():
        blocks = (block for flow in function.flows for block in flow.walk())
        yield from ((function, block) for block in blocks if block.type in types and block.settings.is_valid)
