"""A function's internal queue, on which it sends work to itself for later.

The plan calls `site.needs.queues.own_queue(site)`. The block or source then registers a handler for its kind
of note, and sends notes of that kind. Each is run once, retried and dead-lettered like any message.
"""

from __future__ import annotations

import math

from flowless.runtime.aws.errors import flow_error
from flowless.runtime.errors import INTERMITTENT, FlowError
from flowless.runtime.queues import envelope
from flowless.runtime.queues.consumer import consume, queue_of
from flowless.runtime.queues.limits import HEADROOM, SQS_BATCH, SQS_BYTES

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any

    from flowless.runtime.host import Host
    from flowless.runtime.message import Message
    from flowless.runtime.queues.attempts import Handler
    from flowless.runtime.queues.delivery import Delivery
    from flowless.runtime.run import Invocation, Run

    Json = dict[str, Any]

MAX_DELAY = 900


class Note:
    """A message for the handler of `kind`, due in `delay` seconds (`MAX_DELAY` at most).

    Notes with the same `id` run once, under that event id. `sys` reaches the handler as `delivery.sys`;
    keep a handler's own values under `data`, and small.
    """

    def __init__(
        self, kind: str, id: str, message: Message, delay: float = 0, sys: Json | None = None
    ) -> None:
        self.id = id
        self.message = message
        self.delay = delay
        self.sys = {**(sys or {}), "kind": kind}


class OwnQueue:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._queue: Json = host.config.get("ownQueue", {})
        self._handlers: dict[str, Handler] = {}

    def on(self, kind: str, handler: Handler) -> None:
        """Call it while the flow is wired. `Delivery.run` is the simplest handler."""
        self._handlers[kind] = handler

    def send(self, notes: Iterable[Note], invocation: Invocation, flow: str = "") -> None:
        """To this function's queue or to `flow`'s, in as few calls as SQS allows.

        Raises FlowError, perhaps with some notes sent. Their ids make a retry safe.
        """
        url = self._host.aws.queue_url((self._host.config["notes"][flow] if flow else self._queue)["name"])
        batch: list[Json] = []
        room = SQS_BYTES - HEADROOM
        for note in notes:
            body = envelope.pack_here(note.id, note.message, note.sys)
            size = envelope.byte_size(body)
            if batch and (len(batch) == SQS_BATCH or size > room):
                _send_batch(invocation, url, batch)
                batch, room = [], SQS_BYTES - HEADROOM
            room -= size
            entry = {"MessageBody": body, "MessageAttributes": envelope.ATTRIBUTES}
            batch.append({**entry, "DelaySeconds": max(math.ceil(note.delay), 0)})
        if batch:
            _send_batch(invocation, url, batch)

    def owns(self, event: Any) -> bool:
        return queue_of(event) == self._queue.get("name")

    def consume(self, event: Json, invocation: Invocation) -> Json:
        return consume(event, invocation, self._queue, self._handle)

    def _handle(self, delivery: Delivery) -> Run | None:
        kind = delivery.sys.get("kind", "")
        if kind not in self._handlers:
            raise FlowError(f'the flow has changed, and nothing in it takes a "{kind}" any more')
        return self._handlers[kind](delivery)


def _send_batch(invocation: Invocation, url: str, entries: list[Json]) -> None:
    """What the batch does not take goes one by one, so each has the SDK's retries and an error of its own."""
    sqs = invocation.host.aws.client("sqs")
    taken = set()
    try:
        numbered = [{"Id": str(index), **entry} for index, entry in enumerate(entries)]
        result = sqs.send_message_batch(QueueUrl=url, Entries=numbered)
        taken = {int(entry["Id"]) for entry in result.get("Successful", ())}
    except Exception as cause:
        if (error := flow_error(cause)).kind == INTERMITTENT:
            raise error from cause
    try:
        for index, entry in enumerate(entries):
            if index not in taken:
                sqs.send_message(QueueUrl=url, **entry)
    except Exception as cause:
        raise flow_error(cause) from cause


def own_queue(host: Host) -> OwnQueue:
    if host.own_queue is None:
        host.own_queue = OwnQueue(host)
    return host.own_queue
