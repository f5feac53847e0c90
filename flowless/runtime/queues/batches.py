"""Runs the flow once for a whole batch, with the bodies as a list. Each message keeps its own attempts."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor

from flowless.runtime.context import Context, Transport
from flowless.runtime.errors import FlowError
from flowless.runtime.message import Message
from flowless.runtime.queues.attempts import Attempt
from flowless.runtime.queues.consumer import set_wait
from flowless.runtime.queues.delivery import Delivery
from flowless.runtime.queues.envelope import id_from

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from flowless.runtime.run import Invocation, Run

    Json = dict[str, Any]

_THREADS = 8
"""Each message takes two writes to the inbox. One by one, a large batch's would outlast the invocation."""


def consume(event: Json, invocation: Invocation, queue: Json) -> Json:
    attempts = [Attempt(Delivery(record, queue, invocation)) for record in event["Records"]]
    with ThreadPoolExecutor(_THREADS) as pool:
        opened = zip(attempts, pool.map(_open, attempts), strict=True)
        if parts := {attempt: message for attempt, message in opened if message}:
            run = _run(parts)
            list(pool.map(lambda attempt: attempt.end(run, run.failure), parts))
        unfinished = [attempt for attempt in attempts if attempt.wait is not None]
        list(pool.map(lambda attempt: set_wait(attempt.delivery, attempt.wait or 0), unfinished))
    return {
        "batchItemFailures": [{"itemIdentifier": each.delivery.record["messageId"]} for each in unfinished]
    }


def _open(attempt: Attempt) -> Message | None:
    """A message that cannot be part of the batch fails alone."""
    if not attempt.begin():
        return None
    try:
        if attempt.delivery.claim.has_checkpoint:
            raise FlowError(
                "the message waits in mid-flow, and the flow now takes batches; redrive it with --from-start"
            )
        if attempt.delivery.context.reply or attempt.delivery.context.slip:
            raise FlowError("a flow that takes batches can neither reply nor follow a routing slip")
        return attempt.delivery.message()
    except FlowError as error:
        attempt.refuse(error)
        return None


def _run(parts: dict[Attempt, Message]) -> Run:
    deliveries, messages = [attempt.delivery for attempt in parts], list(parts.values())
    # No message fails for good on the attempts of others.
    youngest = min(deliveries, key=lambda delivery: delivery.attempt)
    context = Context()
    hops: dict[str, int] = {}
    for delivery in deliveries:
        for flow, passes in delivery.context.hops.items():
            hops[flow] = max(passes, hops.get(flow, 0))
    context.hops, context.parent = hops, youngest.context.parent
    context.ids = min(delivery.context.ids for delivery in deliveries)
    vars = {"batchSize": len(messages), "batchVars": [message.vars for message in messages]}
    id = id_from(*sorted(delivery.id for delivery in deliveries))
    shared, *others = {message.correlation_id for message in messages}
    bodies = [message.body for message in messages]
    batch = Message(youngest.invocation.host, bodies, vars, id, "" if others else shared)
    progress = youngest.progress
    run = youngest.invocation.run(batch, youngest.time_to_run(), _Batch(youngest), context, progress)
    for delivery in deliveries:
        delivery.progress.counters = progress.counters
    return run


class _Batch(Transport):
    """Its messages come again one by one, in other batches, so none can hold a checkpoint."""

    def __init__(self, youngest: Delivery) -> None:
        self._youngest = youngest
        self.attempt = youngest.attempt

    def ending_after(self, error: FlowError, run: Run | None) -> str:
        return self._youngest.ending_after(error, run)
