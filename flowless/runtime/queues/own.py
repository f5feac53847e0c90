"""A function's internal queue, on which it sends work to itself for later.

The plan calls `site.needs.queues.own_queue(site)`. The block or source then registers a handler for its kind
of task, and sends tasks of that kind. Each is run once, retried and dead-lettered like any message.
"""

from __future__ import annotations

import math

from flowless.runtime.aws.sqs import SQS
from flowless.runtime.errors import INTERMITTENT, FlowError
from flowless.runtime.message import Message
from flowless.runtime.queues import envelope
from flowless.runtime.queues.consumer import consume, queue_of
from flowless.runtime.queues.delivery import with_envelope
from flowless.runtime.queues.limits import HEADROOM, MAX_DELAY, SQS_BATCH, SQS_BYTES

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any

    from flowless.runtime.continuation import Continuation
    from flowless.runtime.definitions import Place
    from flowless.runtime.host import Host
    from flowless.runtime.queues.attempts import Handler
    from flowless.runtime.queues.delivery import Delivery
    from flowless.runtime.run import Invocation, Run

    Json = dict[str, Any]


class Task:
    """A message for the handler of `kind`, due in `delay` seconds (`MAX_DELAY` at most).

    Tasks with the same `id` run once, under that event id. `sys` reaches the handler as `delivery.sys`;
    keep a handler's own values under `data`, and small.
    """

    def __init__(
        self, kind: str, id: str, message: Message, delay: float = 0, sys: Json | None = None
    ) -> None:
        self.id = id
        self.message = message
        self.delay = delay
        self.sys = {**(sys or {}), "kind": kind}
        self.more: Json = {}
        """Further members of its content."""

    @classmethod
    def resuming(
        cls, host: Host, id: str, continuation: Continuation, sys: Json, kind: str = "resume"
    ) -> Task:
        facts, content = continuation.resume, dict(continuation.content)
        message = Message(host, content.pop("body"), content.pop("vars"), id, facts.get("correlationID", ""))
        message.raw = content.pop("raw")
        if "messageID" in facts:
            sys = {**sys, "data": {"eventID": facts["messageID"]}}
        if continuation.until:
            sys = {**sys, "due": continuation.until}
        task = cls(kind, id, message, continuation.until - host.clock.time(), sys)
        task.more = content
        return task

    def pack(self) -> str:
        return envelope.pack_here(self.id, self.message, self.sys, self.more)


class OwnQueue:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._queue: Json = dict(host.config.get("ownQueue", {}))
        self._handlers: dict[str, Handler] = {"resume": lambda delivery: delivery.run()}

    def on(self, kind: str, handler: Handler) -> None:
        """Call it while the flow is wired. `Delivery.run` is the simplest handler."""
        self._handlers[kind] = handler

    def send(self, tasks: Iterable[Task], invocation: Invocation, flow: str = "") -> None:
        """To this function's queue or to `flow`'s, in as few calls as SQS allows.

        Raises FlowError, perhaps with some tasks sent. Their ids make a retry safe.
        """
        queue = self._host.config["internalQueues"][flow] if flow else self._queue
        url = self._host.aws.queue_url(queue["name"])
        batch: list[Json] = []
        room = SQS_BYTES - HEADROOM
        for task in tasks:
            body = task.pack()
            size = envelope.byte_size(body)
            if batch and (len(batch) == SQS_BATCH or size > room):
                _send_batch(invocation, url, batch)
                batch, room = [], SQS_BYTES - HEADROOM
            room -= size
            entry = {"MessageBody": body, "MessageAttributes": envelope.ATTRIBUTES}
            batch.append({**entry, "DelaySeconds": min(max(math.ceil(task.delay), 0), MAX_DELAY)})
        if batch:
            _send_batch(invocation, url, batch)

    def resume(self, continuation: Continuation, sys: Json, invocation: Invocation) -> None:
        """Send a continuation that is leaving its queue."""
        self.send([Task.resuming(self._host, continuation.resume["leaves"], continuation, sys)], invocation)

    def schedule_check(self, kind: str, id: str, data: Json, invocation: Invocation, by: float = 0) -> None:
        """Have a handler look at stored state at the time `by`, and in 15 minutes at most."""
        task = Task(kind, id, Message(self._host), by - self._host.clock.time(), {"data": data})
        self.send([task], invocation)

    def owns(self, event: Any) -> bool:
        return queue_of(event) == self._queue.get("name")

    def consume(self, event: Json, invocation: Invocation) -> Json:
        if "timers" in self._host.config:
            event = {"Records": list(map(_marked_if_timer, event["Records"]))}
        return consume(event, invocation, self._queue, self._handle)

    def _handle(self, delivery: Delivery) -> Run | None:
        kind = delivery.sys.get("kind", "")
        if kind in self._handlers:
            return self._handlers[kind](delivery)

        from flowless.runtime.state.version1 import continuation_in

        if continuation := continuation_in(delivery):
            return delivery.run(resumed=continuation)
        raise FlowError(f'the flow has changed, and nothing in it takes a "{kind}" any more')


def _marked_if_timer(record: Json) -> Json:
    """Scheduler cannot give a message attributes. The other unmarked ones here are AWS's own events."""
    is_timer = record["body"].startswith('{"correlationID":"","id":"')
    return with_envelope(record, record["body"]) if is_timer else record


def _send_batch(invocation: Invocation, url: str, entries: list[Json]) -> None:
    """What the batch does not take goes one by one, so each has retries and an error of its own."""
    aws, taken = invocation.host.aws, set()
    try:
        numbered = [{"Id": str(index), **entry} for index, entry in enumerate(entries)]
        result = aws.call(SQS, "SendMessageBatch", {"QueueUrl": url, "Entries": numbered})
        taken = {int(entry["Id"]) for entry in result.get("Successful", ())}
    except FlowError as error:
        if error.kind == INTERMITTENT:
            raise
    for index, entry in enumerate(entries):
        if index not in taken:
            aws.call(SQS, "SendMessage", {"QueueUrl": url, **entry})


def own_queue(host: Host) -> OwnQueue:
    if host.own_queue is None:
        host.own_queue = OwnQueue(host)
    return host.own_queue


def kind_of(place: Place, flow: str, step: str) -> str:
    """For a block's own tasks, in the queue of that flow's function."""
    return "/".join((*place.key[place.flow == flow :], step))
