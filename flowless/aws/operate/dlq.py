"""Lists and redrives a deployed service's dead letters.

SQS can only show a message by hiding it from others, so all that were read are shown again afterwards.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from botocore.exceptions import BotoCoreError, ClientError

from flowless.aws.operate.dlq_queues import DeadLetterQueue, dead_letter_queues
from flowless.cel import ExpressionError, compile_expression
from flowless.language.problems import UserError, unknown
from flowless.runtime.errors import EvaluationError, FlowError
from flowless.runtime.queues.redrive import DeadLetter

if TYPE_CHECKING:
    from flowless.aws.account import Account
    from flowless.aws.deployed import DeployedStack

MAX_READ = 100_000
"""From one queue in one command. SQS lets little more be hidden at once."""
_SLOWEST_PACE = 10
"""Messages a second, by which the time to hide them is reckoned."""
_FILTER_NAMES = ["error", "attempts", "time", "subject", "flow"]


@dataclass
class Choice:
    """Which dead letters are meant: those that meet all that is given."""

    subjects: Sequence[str] = ()
    """Subjects or flows."""
    ids: Sequence[str] = ()
    """Their own ids or their event ids."""
    filter: str = ""
    limit: int | None = None


@dataclass
class Report:
    letters: list[DeadLetter] = field(default_factory=list)
    """Listed or redriven, oldest first."""
    failures: list[str] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)


def list_dead_letters(account: Account, stack: DeployedStack, choice: Choice) -> Report:
    report = Report()
    with _chosen(account, stack, choice, _SLOWEST_PACE, report) as chosen:
        for reading, letter in chosen:
            reading.load(letter)
            report.letters.append(letter)
    return report


def redrive(
    account: Account, stack: DeployedStack, choice: Choice, rate: float | None = None, overtake: bool = False
) -> Report:
    """Send them again, oldest first and at most `rate` a second. Each is deleted only after its resend."""
    report = Report()
    stuck: set[tuple[str, str | None]] = set()
    with _chosen(account, stack, choice, min(rate or _SLOWEST_PACE, _SLOWEST_PACE), report) as chosen:
        for reading, letter in chosen:
            group = (reading.queue.key, letter.group)
            if group in stuck:
                report.failures.append(f"{letter.id} stays, behind an earlier message of its group")
                continue
            started = time.monotonic()
            try:
                reading.queue.resend(letter, overtake)
            except (BotoCoreError, ClientError, FlowError) as error:
                report.failures.append(f"{letter.id} stays, since it could not be sent: {error}")
                if letter.group:
                    stuck.add(group)
                continue
            report.letters.append(letter)
            try:
                reading.delete(letter)
            except (BotoCoreError, ClientError) as error:
                report.failures.append(f"{letter.id} was sent, but is still listed too: {error}")
            if rate:
                time.sleep(max(started + 1 / rate - time.monotonic(), 0))
    return report


class _Reading:
    """One pass through a dead-letter queue."""

    def __init__(self, queue: DeadLetterQueue, report: Report) -> None:
        self.queue = queue
        self._report = report
        self._receipts: dict[str, str] = {}
        self._loaded: set[str] = set()
        self.stopped = False

    def letters(self, pace: float) -> Iterator[DeadLetter]:
        sqs, url = self.queue.sqs, self.queue.url
        counts = ["ApproximateNumberOfMessages", "ApproximateNumberOfMessagesNotVisible"]
        attributes = sqs.get_queue_attributes(QueueUrl=url, AttributeNames=counts)["Attributes"]
        total = sum(int(attributes[name]) for name in counts)
        while len(self._receipts) < MAX_READ and not self.stopped:
            messages = sqs.receive_message(
                QueueUrl=url,
                MaxNumberOfMessages=10,
                VisibilityTimeout=min(int(120 + total / pace), 40_000),
                # Without a wait, SQS asks only some of its servers.
                WaitTimeSeconds=1,
                MessageSystemAttributeNames=["All"],
                MessageAttributeNames=["All"],
            ).get("Messages", [])
            new = [message for message in messages if message["MessageId"] not in self._receipts]
            self._receipts.update({message["MessageId"]: message["ReceiptHandle"] for message in messages})
            if not new:
                break
            yield from map(self.queue.read, new)
        if (unread := total - len(self._receipts)) > 0:
            self._report.notices.append(
                f'about {unread:,} more of "{self.queue.key}" could not be read now: another command holds '
                "them, or they stand behind those shown"
            )

    def load(self, letter: DeadLetter) -> None:
        if letter.payload and letter.id not in self._loaded:
            self._loaded.add(letter.id)
            try:
                letter.load(self.queue.bucket())
            except FlowError as error:
                self._report.notices.append(f"the body of {letter.id} could not be read: {error}")

    def delete(self, letter: DeadLetter) -> None:
        self.queue.sqs.delete_message(QueueUrl=self.queue.url, ReceiptHandle=self._receipts[letter.id])
        del self._receipts[letter.id]

    def release(self) -> None:
        entries = [
            {"Id": str(index), "ReceiptHandle": receipt, "VisibilityTimeout": 0}
            for index, receipt in enumerate(self._receipts.values())
        ]
        for start in range(0, len(entries), 10):
            self.queue.sqs.change_message_visibility_batch(
                QueueUrl=self.queue.url, Entries=entries[start : start + 10]
            )


@contextmanager
def _chosen(
    account: Account, stack: DeployedStack, choice: Choice, pace: float, report: Report
) -> Iterator[list[tuple[_Reading, DeadLetter]]]:
    matches = _matcher(choice.filter, report)
    readings = [
        _Reading(queue, report) for queue in _named(dead_letter_queues(account, stack), choice.subjects)
    ]
    ids = set(choice.ids)

    def pick(reading: _Reading) -> list[tuple[_Reading, DeadLetter]]:
        letters = (each for each in reading.letters(pace) if not ids or ids & {each.id, each.event_id})
        return [(reading, letter) for letter in letters if matches(reading, letter)]

    with ThreadPoolExecutor(8) as pool:
        try:
            chosen = sorted((each for found in pool.map(pick, readings) for each in found), key=_age)
            missing = ids.difference(*({letter.id, letter.event_id} for _, letter in chosen))
            report.failures += [f"no dead letter with id {id} was found" for id in sorted(missing)]
            if choice.limit and len(chosen) > choice.limit:
                report.notices.append(f"{len(chosen) - choice.limit:,} newer ones are past --limit")
            yield chosen[: choice.limit]
        finally:
            for reading in readings:
                reading.stopped = True
            pool.shutdown()
            for reading in readings:
                reading.release()


def _age(entry: tuple[_Reading, DeadLetter]) -> float:
    return entry[1].order


def _named(queues: list[DeadLetterQueue], subjects: Sequence[str]) -> list[DeadLetterQueue]:
    known = {name for queue in queues for name in queue.names}
    for subject in subjects:
        if subject not in known:
            raise UserError(unknown("subject or flow", subject, known))
    return [queue for queue in queues if not subjects or queue.names.intersection(subjects)]


def _matcher(source: str, report: Report) -> Callable[[_Reading, DeadLetter], bool]:
    if not source:
        return lambda reading, letter: True
    try:
        condition = compile_expression(source, variables=_FILTER_NAMES)
    except ExpressionError as error:
        raise UserError(f"--filter: {error}") from None

    def matches(reading: _Reading, letter: DeadLetter) -> bool:
        reading.load(letter)
        try:
            verdict = condition(_variables(letter))
        except EvaluationError as error:
            notice = f"passed over those on which the filter fails: {error}"
            if notice not in report.notices:
                report.notices.append(notice)
            return False
        if not isinstance(verdict, bool):
            raise UserError("--filter must give true or false")
        return verdict

    return matches


def _variables(letter: DeadLetter) -> dict[str, Any]:
    error = {"message": letter.error, "block": letter.block, "kind": letter.kind, "status": letter.status}
    return {
        "body": letter.body,
        "vars": letter.vars,
        "eventID": letter.event_id,
        "correlationID": letter.correlation_id,
        "error": error,
        "attempts": letter.attempts,
        "time": datetime.fromtimestamp(letter.time, UTC),
        "subject": letter.subject,
        "flow": letter.flow,
    }
