"""Keeps dead letters past SQS's 14 days. A schedule runs it every hour, in a function of its own.

It replaces each letter that is a week old with a new copy in the same queue, and renews the letter's objects.
SQS tells a message's age only to whoever receives it, so it hides all of a queue's letters while it reads.
"""

from __future__ import annotations

import json
import os
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from threading import Lock
from typing import Any, NamedTuple

from botocore.exceptions import BotoCoreError, ClientError

from flowless.runtime.aws.clients import Aws
from flowless.runtime.aws.sqs_batches import call_batch
from flowless.runtime.errors import FlowError
from flowless.runtime.queues.limits import DAY, MAX_HIDDEN, RENEW_AFTER, RETENTION, SQS_BATCH
from flowless.runtime.queues.objects import Bucket
from flowless.runtime.queues.redrive import DeadLetter, read_dead_letter
from flowless.runtime.queues.renewal import renewed

Json = dict[str, Any]

VERSION = 1
_MOST_THREADS = 8
_SLOWEST_PACE = 50
"""Letters a second, by which the time to hide them is reckoned."""


def schedule_input(queues: list[str], bucket: str | None) -> Json:
    """The function's event. `bucket` has `{account}` and `{region}` to fill in."""
    return {"v": VERSION, "queues": queues, "bucket": bucket, "renewAfter": RENEW_AFTER}


def handle(event: Json, context: Any) -> None:
    aws = Aws(os.environ["AWS_REGION"], os.environ["FLOWLESS_ACCOUNT"])
    keep(aws, event, context.get_remaining_time_in_millis() / 1000)


def keep(aws: Aws, event: Json, seconds: float, now: Callable[[], float] = time.time) -> None:
    """Raises once it has done all that it can, if something failed. Lambda then runs it again."""
    deadline, sqs = now() + seconds, aws.client("sqs")
    depths, failures = {}, []
    for name in event["queues"]:
        try:
            asked = "ApproximateNumberOfMessages"
            found = sqs.get_queue_attributes(QueueUrl=aws.queue_url(name), AttributeNames=[asked])
            depths[name] = int(found["Attributes"][asked])
        except (BotoCoreError, ClientError) as error:
            failures.append(f"{name}: {error}")
    # The short queues go first, and leave the time that they do not need to the long ones.
    names = sorted(filter(depths.get, depths), key=depths.__getitem__)
    for index, name in enumerate(names):
        share = (deadline - now()) / (len(names) - index)
        one = _Pass(aws, event, name, min(share, 120 + depths[name] / _SLOWEST_PACE), now)
        one.run(min(depths[name] // (5 * SQS_BATCH) + 1, _MOST_THREADS))
        failures += [f"{name}: {failure}" for failure in one.failures]
    if failures:
        raise RuntimeError(f"dead letters could not be renewed: {failures[0]} (failures: {len(failures):,})")


class _Copy(NamedTuple):
    sent: int
    id: str
    receipt: str


class _Pass:
    """Through one queue. A copy is deleted only when a newer one exists, so a crash loses nothing."""

    def __init__(self, aws: Aws, event: Json, name: str, seconds: float, now: Callable[[], float]) -> None:
        self.failures: list[str] = []
        self._aws, self._event, self._name, self._now = aws, event, name, now
        self._sqs, self._url = aws.client("sqs"), aws.queue_url(name)
        self._started, self._seconds = now(), seconds
        self._held: dict[str, dict[str, _Copy]] = defaultdict(dict)
        """The hidden copies of each letter, by their own ids."""
        self._renewed: list[str] = []
        self._objects: set[str] = set()
        self._is_whole = False
        self._lock = Lock()

    def run(self, threads: int) -> None:
        with ThreadPoolExecutor(threads) as pool:
            for reader in [pool.submit(self._read) for _ in range(threads)]:
                if error := reader.exception():
                    self.failures.append(repr(error))
            # A crash between a send and its delete leaves two copies. Every keeper spares the same one.
            copies = [sorted(each.values()) for each in self._held.values()]
            list(pool.map(self._delete, _batches([old.receipt for each in copies for old in each[:-1]])))
            list(pool.map(self._release, _batches([each[-1].receipt for each in copies])))
        if self._renewed or not self._is_whole:
            text = "dead letters renewed" if self._is_whole else "not every dead letter could be read"
            line = {"level": "INFO" if self._is_whole else "WARNING", "message": text}
            print(json.dumps({**line, "queue": self._name, "renewed": len(self._renewed)}))

    def _read(self) -> None:
        # A third of the time is left for showing the letters again.
        while len(self._held) < MAX_HIDDEN and self._now() < self._started + self._seconds * 2 / 3:
            messages = self._sqs.receive_message(
                QueueUrl=self._url,
                MaxNumberOfMessages=SQS_BATCH,
                VisibilityTimeout=int(self._seconds) + 1,
                # Without a wait, SQS asks only some of its servers.
                WaitTimeSeconds=1,
                MessageSystemAttributeNames=["All"],
                MessageAttributeNames=["All"],
            ).get("Messages")
            if not messages:
                self._is_whole = True
                return
            self._renew(messages)

    def _renew(self, messages: list[Json]) -> None:
        """Replace those that are due, and hold the rest."""
        letters = {each["MessageId"]: read_dead_letter("", "", each) for each in messages}
        copies = {id: _copy_of(letter.received) for id, letter in letters.items()}
        due = {}
        for id, letter in letters.items():
            age = self._started - copies[id].sent / 1000
            # A letter waits for its objects as long as it safely can.
            if age > self._event["renewAfter"] and (self._renew_objects(letter) or age > RETENTION - 2 * DAY):
                due[id] = renewed(letter.received, self._name.endswith(".fifo"))
        sent = self._call(self._sqs.send_message_batch, self._sqs.send_message, due)
        self._renewed += sent
        self._delete([copies.pop(id).receipt for id in sent])
        with self._lock:
            for id, copy in copies.items():
                self._held[letters[id].id][id] = copy

    def _renew_objects(self, letter: DeadLetter) -> bool:
        aws, name = self._aws, self._event["bucket"]
        try:
            if letter.objects and name:
                letter.renew_objects(Bucket(aws, name, aws.account, aws.region), self._objects)
        except FlowError as error:
            self.failures.append(f"{letter.id}: {error}")
            return False
        return True

    def _delete(self, receipts: list[str]) -> None:
        entries = {receipt: {"ReceiptHandle": receipt} for receipt in receipts}
        self._call(self._sqs.delete_message_batch, self._sqs.delete_message, entries)

    def _release(self, receipts: list[str]) -> None:
        entries = {receipt: {"ReceiptHandle": receipt, "VisibilityTimeout": 0} for receipt in receipts}
        self._call(self._sqs.change_message_visibility_batch, self._sqs.change_message_visibility, entries)

    def _call(self, batch: Callable[..., Any], single: Callable[..., Any], entries: Json) -> list[str]:
        """Gives the keys of those that succeeded. What a batch does not take, as too large, goes alone."""
        failures = call_batch(batch, self._url, entries)
        for key in list(failures):
            with suppress(BotoCoreError, ClientError):
                single(QueueUrl=self._url, **entries[key])
                del failures[key]
        self.failures += failures.values()
        return [key for key in entries if key not in failures]


def _copy_of(message: Json) -> _Copy:
    return _Copy(int(message["Attributes"]["SentTimestamp"]), message["MessageId"], message["ReceiptHandle"])


def _batches(receipts: list[str]) -> list[list[str]]:
    return [receipts[start : start + SQS_BATCH] for start in range(0, len(receipts), SQS_BATCH)]
