"""Lists, redrives and discards a deployed service's dead letters."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from threading import Event
from typing import TYPE_CHECKING

from botocore.exceptions import BotoCoreError, ClientError

from flowless.aws.account import at_once
from flowless.aws.operate.dlq_choice import Choice, matcher
from flowless.aws.operate.dlq_queues import dead_letter_queues
from flowless.aws.operate.dlq_reading import Reading
from flowless.aws.waiting import forget_discarded
from flowless.language.problems import counted
from flowless.runtime.errors import FlowError
from flowless.runtime.queues.limits import DAY, RENEW_AFTER, SQS_BATCH

if TYPE_CHECKING:
    from flowless.aws.deployed import DeployedStack
    from flowless.runtime.queues.redrive import DeadLetter

    Chosen = list[tuple[Reading, DeadLetter]]

_SLOWEST_PACE = 10
"""Messages a second, by which the time to hide them is reckoned."""
_LONGEST_HIDING = 40_000
_CALLS_AT_ONCE = 16


@dataclass
class Report:
    letters: list[DeadLetter] = field(default_factory=list)
    """Listed, redriven or discarded, oldest first."""
    failures: list[str] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)


def list_dead_letters(stack: DeployedStack, choice: Choice) -> Report:
    report = Report()
    with _chosen(stack, choice, _SLOWEST_PACE, report) as chosen:
        if not choice.filter:
            large = [entry for entry in chosen if entry[1].payload]
            at_once(lambda entry: _load(*entry, report), large, _CALLS_AT_ONCE)
        report.letters = [letter for _, letter in chosen]
    return report


def redrive(
    stack: DeployedStack,
    choice: Choice,
    rate: float | None = None,
    overtake: bool = False,
    from_start: bool = False,
) -> Report:
    """Send each queue's again, oldest first and at most `rate` a second. Each is deleted after its resend."""
    report, stop = Report(), Event()
    sent: set[str] = set()

    def delete(reading: Reading, ids: list[str]) -> None:
        for id, reason in reading.delete(ids).items():
            report.failures.append(f"{id} was sent, but is still listed too: {reason}")

    def send_all(reading: Reading) -> None:
        stuck: set[str | None] = set()
        for batch in _batches([letter for its, letter in chosen if its is reading], rate):
            started = time.monotonic()
            behind = {
                each.id: "it is behind an earlier message of its group"
                for each in batch
                if each.group in stuck
            }
            failures = behind | reading.queue.resend(
                [each for each in batch if each.id not in behind], overtake, from_start
            )
            stuck.update(each.group for each in batch if each.group and each.id in failures)
            report.failures += [f"{id} could not be sent, and stays: {why}" for id, why in failures.items()]
            ids = [each.id for each in batch if each.id not in failures]
            sent.update(ids)
            deleting.submit(delete, reading, ids)
            if stop.wait(max(started + len(ids) / rate - time.monotonic(), 0) if rate else 0):
                break

    with (
        _chosen(stack, choice, min(rate or _SLOWEST_PACE, _SLOWEST_PACE), report) as chosen,
        ThreadPoolExecutor(_CALLS_AT_ONCE) as deleting,
    ):
        at_once(
            send_all, dict.fromkeys(reading for reading, _ in chosen), 1 if rate else _CALLS_AT_ONCE, stop
        )
    report.letters = [letter for _, letter in chosen if letter.id in sent]
    return report


def discard(stack: DeployedStack, choice: Choice, confirm: Callable[[list[DeadLetter]], None]) -> Report:
    """`confirm` is shown them, and raises to refuse. Any that arrive meanwhile are left."""
    listed = list_dead_letters(stack, choice)
    if listed.failures or not listed.letters:
        return replace(listed, letters=[])
    confirm(listed.letters)
    # They are read again, since a receipt may not outlast the question.
    report = Report(notices=listed.notices)
    shown = Choice(choice.subjects, [letter.id for letter in listed.letters])
    with _chosen(stack, shown, _SLOWEST_PACE, report) as chosen:
        ids = {letter.id for _, letter in chosen}.intersection(shown.ids)
        readings = dict.fromkeys(reading for reading, _ in chosen)
        batches = [(reading, batch) for reading in readings for batch in reading.held(ids)]
        for failures in at_once(lambda batch: batch[0].delete(batch[1]), batches, _CALLS_AT_ONCE):
            report.failures += [f"{id} could not be deleted: {reason}" for id, reason in failures.items()]
            ids -= failures.keys()
        _forget([(reading, letter) for reading, letter in chosen if letter.id in ids], stack, report)
    report.letters = [letter for letter in listed.letters if letter.id in ids]
    if any(letter.group for letter in report.letters):
        report.notices.append("a held group stays held until a later letter is redriven with --overtake")
    report.notices = list(dict.fromkeys(report.notices))
    return report


def _forget(discarded: Chosen, stack: DeployedStack, report: Report) -> None:
    """Only after the delete, since a letter must not be left without its checkpoint."""

    def forget(reading: Reading, letter: DeadLetter) -> str:
        try:
            reading.queue.forget(letter)
        except (BotoCoreError, ClientError, FlowError) as error:
            return str(error)
        return ""

    # A message that was corrected and sent again has the same inbox item, and may be a dead letter too.
    needed = {reading: reading.held_inbox_ids() for reading in {reading for reading, _ in discarded}}
    unneeded = [(reading, letter) for reading, letter in discarded if letter.inbox_id not in needed[reading]]
    if reasons := list(filter(None, at_once(lambda entry: forget(*entry), unneeded, _CALLS_AT_ONCE))):
        letters = counted(len(reasons), "dead letter")
        report.notices.append(f"warning: the inbox items of {letters} stay in the table: {reasons[0]}")
    for flow in {letter.flow for _, letter in unneeded} if "table" in stack.description else ():
        try:
            forget_discarded(stack, flow, {it.event_id for _, it in unneeded if it.flow == flow})
        except (BotoCoreError, ClientError, FlowError) as error:
            report.notices.append(f'warning: what the blocks of "{flow}" kept for them stays: {error}')


def _batches(letters: list[DeadLetter], rate: float | None) -> Iterator[list[DeadLetter]]:
    """One entry of a batch can fail alone, so no two are of one group, whose order that would break."""
    most = min(math.ceil(rate / SQS_BATCH), SQS_BATCH) if rate and math.isfinite(rate) else SQS_BATCH
    batch: list[DeadLetter] = []
    for letter in letters:
        if len(batch) == most or (letter.group and any(each.group == letter.group for each in batch)):
            yield batch
            batch = []
        batch.append(letter)
    yield batch


@contextmanager
def _chosen(stack: DeployedStack, choice: Choice, pace: float, report: Report) -> Iterator[Chosen]:
    """Oldest first. While this is entered, every letter of their queues is hidden."""
    matches = matcher(choice.filter, report.notices) if choice.filter else None
    readings = at_once(Reading, choice.queues_among(dead_letter_queues(stack)))
    # A queue's letters may have to wait for all the others.
    seconds = min(int(120 + sum(reading.total for reading in readings) / pace), _LONGEST_HIDING)
    ids, stop = set(choice.ids), Event()

    def is_wanted(reading: Reading, letter: DeadLetter) -> bool:
        if ids and not ids & {letter.id, letter.event_id}:
            return False
        if matches and letter.payload:
            _load(reading, letter, report)
        return not matches or matches(letter)

    try:
        readers = [reading for reading in readings for _ in range(reading.readers)]
        at_once(lambda reading: reading.read(partial(is_wanted, reading), seconds, stop), readers, stop=stop)
        report.notices += [
            f'about {reading.unread:,} more of "{reading.queue.key}" could not be read now: another command '
            "holds them, or they stand behind those shown"
            for reading in readings
            if reading.unread > 0
        ]
        chosen = [(reading, letter) for reading in readings for letter in reading.letters]
        chosen.sort(key=lambda entry: entry[1].rank)
        report.notices += _unrenewed(stack, [letter for _, letter in chosen])
        missing = ids.difference(*({letter.id, letter.event_id} for _, letter in chosen))
        report.failures += [f"no dead letter with id {id} was found" for id in sorted(missing)]
        if choice.limit and len(chosen) > choice.limit:
            report.notices.append(f"{len(chosen) - choice.limit:,} newer ones are past --limit")
        yield chosen[: choice.limit]
    finally:
        _release(readings, seconds, report)


def _unrenewed(stack: DeployedStack, letters: list[DeadLetter]) -> list[str]:
    overdue = (time.time() - RENEW_AFTER - DAY) * 1000
    if not (count := sum(int(each.received["Attributes"]["SentTimestamp"]) < overdue for each in letters)):
        return []
    logs = " and ".join(keeper["logGroup"] for keeper in stack.description.get("keepers", ()))
    advice = f"if that lasts over an hour, see the log {logs}" if logs else "deploy again to keep them"
    return [
        f"warning: {counted(count, 'dead letter')} should have been renewed by now, and SQS deletes a "
        f"message after 14 days; {advice}"
    ]


def _load(reading: Reading, letter: DeadLetter, report: Report) -> None:
    """A body that was too large for SQS."""
    try:
        letter.load(reading.queue.bucket)
    except FlowError as error:
        report.notices.append(f"the body of {letter.id} could not be read: {error}")


def _release(readings: list[Reading], seconds: int, report: Report) -> None:
    batches = [(reading, ids) for reading in readings for ids in reading.held()]
    answers = at_once(lambda batch: batch[0].release(batch[1]), batches, _CALLS_AT_ONCE)
    if reasons := [reason for failures in answers for reason in failures.values()]:
        report.notices.append(
            f"{counted(len(reasons), 'dead letter')} could not be shown again, and will be back within "
            f"{counted(math.ceil(seconds / 60), 'minute')}: {reasons[0]}"
        )
