"""One pass through a dead-letter queue.

SQS can only show a message by hiding it from others, so all that were read must be shown again afterwards.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable
from threading import Event, Lock
from typing import TYPE_CHECKING, Any

from flowless.aws.sqs import call_batch, depths
from flowless.runtime.queues.limits import SQS_BATCH

if TYPE_CHECKING:
    from flowless.aws.operate.dlq_queues import DeadLetterQueue
    from flowless.runtime.queues.redrive import DeadLetter

MAX_READ = 100_000
"""From one queue in one command. SQS lets little more be hidden at once."""
_MOST_READERS = 8
_EMPTY_ANSWERS = 3
"""SQS can answer with nothing although messages wait. This many end a pass that is short of its count."""


class Reading:
    """Several threads may read, delete and release at once."""

    def __init__(self, queue: DeadLetterQueue) -> None:
        self.queue = queue
        found = depths(queue.account, queue.url)
        self._waiting, self.total = found.get("waiting", 0), sum(found.values())
        self.readers = min(self._waiting // (5 * SQS_BATCH) + 1, _MOST_READERS)
        self.letters: list[DeadLetter] = []
        """Those that were wanted."""
        self._receipts: dict[str, str] = {}
        self._lock = Lock()

    @property
    def unread(self) -> int:
        return self.total - len(self._receipts)

    def read(self, wanted: Callable[[DeadLetter], bool], hidden_for: int, stop: Event) -> None:
        empty_answers = 0
        while len(self._receipts) < MAX_READ and not stop.is_set():
            messages = self.queue.sqs.receive_message(
                QueueUrl=self.queue.url,
                MaxNumberOfMessages=SQS_BATCH,
                VisibilityTimeout=hidden_for,
                # Without a wait, SQS asks only some of its servers.
                WaitTimeSeconds=1,
                MessageSystemAttributeNames=["All"],
                MessageAttributeNames=["All"],
            ).get("Messages", [])
            with self._lock:
                new = {
                    each["MessageId"]: each for each in messages if each["MessageId"] not in self._receipts
                }
                # Only the latest receipt is sure to work.
                self._receipts.update({each["MessageId"]: each["ReceiptHandle"] for each in messages})
            self.letters.extend([each for each in map(self.queue.read, new.values()) if wanted(each)])
            empty_answers = 0 if new else empty_answers + 1
            if empty_answers >= (_EMPTY_ANSWERS if len(self._receipts) < self._waiting else 1):
                break

    def delete(self, ids: list[str]) -> dict[str, str]:
        """One batch. Gives the reason for each that stays, by id."""
        failures = call_batch(self.queue.sqs.delete_message_batch, self.queue.url, self._entries(ids))
        for id in ids:
            if id not in failures:
                del self._receipts[id]
        return failures

    def held(self, among: Container[str] | None = None) -> list[list[str]]:
        """The ids of those that are hidden, in batches."""
        ids = [id for id in self._receipts if among is None or id in among]
        return [ids[start : start + SQS_BATCH] for start in range(0, len(ids), SQS_BATCH)]

    def release(self, ids: list[str]) -> dict[str, str]:
        """One batch. Gives the reason for each that stays hidden, by id."""
        entries = self._entries(ids, VisibilityTimeout=0)
        return call_batch(self.queue.sqs.change_message_visibility_batch, self.queue.url, entries)

    def _entries(self, ids: Iterable[str], **more: Any) -> dict[str, dict[str, Any]]:
        return {id: {"ReceiptHandle": self._receipts[id], **more} for id in ids}
