"""Handles one batch from an SQS event source mapping.

New messages share the invocation: they run side by side, or at least overlap their writes to the inbox. A
crash then cannot be blamed on any one of them, so it is no attempt, and each comes back to run alone.
"""

from __future__ import annotations

import math
from collections import deque
from functools import partial

from flowless.runtime import threads
from flowless.runtime.queues.attempts import Attempt, attempt, report
from flowless.runtime.queues.delivery import Delivery, receives_of
from flowless.runtime.queues.limits import LONGEST_WAIT, RESERVE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from flowless.runtime.queues.attempts import Handler
    from flowless.runtime.run import Invocation

    Json = dict[str, Any]


def queue_of(event: Any) -> str:
    """The name of the queue that an event comes from, or nothing if it is not SQS's."""
    try:
        record = event["Records"][0]
        return record["eventSourceARN"].rpartition(":")[2] if record["eventSource"] == "aws:sqs" else ""
    except (LookupError, TypeError):
        return ""


def consume(event: Json, invocation: Invocation, queue: Json, handler: Handler = Delivery.run) -> Json:
    """Run the records, and give Lambda's partial batch response."""
    unfinished = _Consumer(invocation, queue, handler).consume(event["Records"])
    return {"batchItemFailures": [{"itemIdentifier": id} for id in unfinished]}


class _Consumer:
    def __init__(self, invocation: Invocation, queue: Json, handler: Handler) -> None:
        self._invocation = invocation
        self._queue = queue
        self._handler = handler
        self._is_fifo = queue["name"].endswith(".fifo")
        self._concurrency: int = queue.get("concurrency", 1)
        self._needed = queue["timeout"] + RESERVE if queue["timeout"] else invocation.time_left() / 2
        self._has_begun = False
        self._unfinished: list[str] = []

    def consume(self, records: list[Json]) -> list[str]:
        """Gives the ids of those that are to come again."""
        # Those handed back before go first, or SQS's limit on receives could take a message that never ran.
        ordered = records if self._is_fifo else sorted(records, key=receives_of, reverse=True)
        # Each is dropped as it ends, since it may have fetched a large payload.
        waiting = deque(Delivery(record, self._queue, self._invocation) for record in ordered)
        while waiting and waiting[0].receives > 1:
            self._run_alone(waiting.popleft())
        if shared := self._take_shared(waiting):
            (self._run_side_by_side if self._concurrency > 1 else self._run_sequentially)(shared)
            self._has_begun = True
        while waiting:
            self._run_alone(waiting.popleft())
        return self._unfinished

    def _take_shared(self, waiting: deque[Delivery]) -> list[Delivery]:
        has_waits = self._concurrency > 1 or self._queue["inbox"]
        if self._is_fifo or not (has_waits and self._invocation.host.overlaps and self._has_time()):
            return []
        # A second copy would only find the first one's claim, and ten large payloads could fill the memory.
        firsts = {each.id: each for each in reversed(waiting) if not each.payload}
        shared = [each for each in waiting if firsts.get(each.id) is each]
        if len(shared) < 2:
            return []
        for delivery in shared:
            delivery.is_shared = True
            waiting.remove(delivery)
        return shared

    def _has_time(self) -> bool:
        return not self._has_begun or self._invocation.time_left() >= self._needed

    def _may_start(self, delivery: Delivery) -> bool:
        delivery.is_short_of_time = self._has_begun and not self._queue["timeout"]
        return self._has_time() and not (self._is_fifo and self._unfinished)

    def _run_alone(self, delivery: Delivery) -> None:
        self._finish(delivery, attempt(delivery, self._handler) if self._may_start(delivery) else 0)
        self._has_begun = True

    def _run_side_by_side(self, deliveries: list[Delivery]) -> None:
        firsts, rest = deliveries[: self._concurrency], deque(deliveries[self._concurrency :])

        def work(delivery: Delivery, may_start: bool) -> None:
            self._finish(delivery, attempt(delivery, self._handler) if may_start else 0)
            while True:
                try:
                    following = rest.popleft()
                except IndexError:
                    return
                self._run_alone(following)

        works = [partial(work, each, self._may_start(each)) for each in firsts]
        self._has_begun = True
        self._invocation.supervise = threads.supervise
        try:
            threads.finish(threads.start(works))
        finally:
            self._invocation.supervise = None

    def _run_sequentially(self, deliveries: list[Delivery]) -> None:
        """The claims are made together, and each completion is written while the next message runs."""
        writing: list[threads.Worker] = []

        def write_meanwhile(write: Callable[[], None]) -> None:
            writing.extend(threads.start([write]))

        attempts = [Attempt(delivery, write_meanwhile) for delivery in deliveries]
        try:
            claimed = threads.finish(threads.start(each.begin for each in attempts))
            for each, is_claimed in zip(attempts, claimed, strict=True):
                if is_claimed and self._may_start(each.delivery):
                    each.run(self._handler)
                    self._has_begun = True
                elif is_claimed:
                    each.hand_back()
                self._finish(each.delivery, each.wait)
        finally:
            threads.finish(writing)

    def _finish(self, delivery: Delivery, wait: float | None) -> None:
        if wait is not None:
            set_wait(delivery, wait)
            self._unfinished.append(delivery.record["messageId"])


def set_wait(delivery: Delivery, seconds: float) -> None:
    """If this fails, the message comes back after the queue's own visibility timeout."""
    aws = delivery.invocation.host.aws
    *_, account, name = delivery.record["eventSourceARN"].split(":")
    try:
        from flowless.runtime.aws.sqs import SQS

        message = {
            "QueueUrl": aws.queue_url(name, account),
            "ReceiptHandle": delivery.record["receiptHandle"],
        }
        hidden_for = math.ceil(min(seconds, LONGEST_WAIT))
        aws.call(SQS, "ChangeMessageVisibility", {**message, "VisibilityTimeout": hidden_for})
    except Exception as error:
        report(delivery, "the time of the next attempt could not be set", error)
