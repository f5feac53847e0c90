"""One pass through a dead-letter queue.

SQS can only show a message by hiding it from others, so all that were read must be shown again afterwards.
"""

from __future__ import annotations

from collections.abc import Callable, Container
from itertools import zip_longest
from threading import Event, Lock
from typing import TYPE_CHECKING, Any

from flowless.aws.sqs import depths
from flowless.runtime.aws.sqs_batches import call_batch
from flowless.runtime.queues.limits import MAX_HIDDEN, SQS_BATCH

if TYPE_CHECKING:
    from flowless.aws.operate.dlq_queues import DeadLetterQueue
    from flowless.runtime.queues.redrive import DeadLetter

_MOST_READERS = 8
_EMPTY_ANSWERS = 5
"""This many end a pass that is short of its count. SQS can answer with nothing although messages wait, and
the keeper shows what it holds again a second after it has found no more."""


class Reading:
    """Several threads may read, delete and release at once."""

    def __init__(self, queue: DeadLetterQueue) -> None:
        self.queue = queue
        found = depths(queue.account, queue.url)
        self.total = sum(found.values())
        self.readers = min(self.total // (5 * SQS_BATCH) + 1, _MOST_READERS)
        self.letters: list[DeadLetter] = []
        """Those that were wanted."""
        self._receipts: dict[str, dict[str, str]] = {}
        """By a letter's id, and then by its copy's. It has two if the keeper died while renewing it."""
        self._copies = 0
        self._inbox_ids: dict[str, str] = {}
        self._lock = Lock()

    @property
    def unread(self) -> int:
        return self.total - self._copies

    def read(self, wanted: Callable[[DeadLetter], bool], hidden_for: int, stop: Event) -> None:
        empty_answers = 0
        while self._copies < MAX_HIDDEN and not stop.is_set():
            messages = self.queue.sqs.receive_message(
                QueueUrl=self.queue.url,
                MaxNumberOfMessages=SQS_BATCH,
                VisibilityTimeout=hidden_for,
                # Without a wait, SQS asks only some of its servers.
                WaitTimeSeconds=1,
                MessageSystemAttributeNames=["All"],
                MessageAttributeNames=["All"],
            ).get("Messages", [])
            new = [letter for letter in map(self.queue.read, messages) if self._hold(letter)]
            self.letters.extend(list(filter(wanted, new)))
            empty_answers = 0 if new else empty_answers + 1
            if empty_answers >= (_EMPTY_ANSWERS if self.unread > 0 else 1):
                break

    def delete(self, ids: list[str]) -> dict[str, str]:
        """One batch. Gives the reason for each that stays, by id."""
        failures = self._call(self.queue.sqs.delete_message_batch, ids)
        for id in ids:
            if id not in failures:
                del self._receipts[id]
        return failures

    def held(self, among: Container[str] | None = None) -> list[list[str]]:
        """The ids of those that are hidden, in batches."""
        ids = [id for id in self._receipts if among is None or id in among]
        return [ids[start : start + SQS_BATCH] for start in range(0, len(ids), SQS_BATCH)]

    def held_inbox_ids(self) -> set[str]:
        """Of those that have not been deleted."""
        return {self._inbox_ids[id] for id in self._receipts}

    def release(self, ids: list[str]) -> dict[str, str]:
        """One batch. Gives the reason for each that stays hidden, by id."""
        return self._call(self.queue.sqs.change_message_visibility_batch, ids, VisibilityTimeout=0)

    def _hold(self, letter: DeadLetter) -> bool:
        """Whether this is the first that was read of it."""
        with self._lock:
            is_new, receipts = letter.id not in self._receipts, self._receipts.setdefault(letter.id, {})
            self._inbox_ids[letter.id] = letter.inbox_id
            self._copies += letter.received["MessageId"] not in receipts
            # Only the latest receipt is sure to work.
            receipts[letter.received["MessageId"]] = letter.received["ReceiptHandle"]
            return is_new

    def _call(self, call: Callable[..., Any], ids: list[str], **more: Any) -> dict[str, str]:
        """On each letter's first copy, then on each second one, and so on."""
        failures: dict[str, str] = {}
        for receipts in zip_longest(*(self._receipts[id].values() for id in ids)):
            entries = {id: {"ReceiptHandle": it, **more} for id, it in zip(ids, receipts, strict=True) if it}
            failures |= call_batch(call, self.queue.url, entries)
        return failures
