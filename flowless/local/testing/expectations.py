"""Reads the parts of a case that assert."""

from __future__ import annotations

from collections.abc import Callable

from flowless.language.entries import items, read_entry
from flowless.language.nodes import Node
from flowless.language.problems import Problems
from flowless.local.debug.reading import condition_of, members
from flowless.local.testing import entries
from flowless.local.testing.checks import MessageCheck, OutcomeCheck, SentCheck, SeriesCheck
from flowless.local.testing.suite import Expectation, Tallies


def read_expectation(step: entries.StepEntry, problems: Problems) -> Expectation:
    entry = read_entry(entries.ExpectEntry, step.expect, problems) if step.expect else None
    if entry is None:
        return Expectation(OutcomeCheck(step.at(), output=MessageCheck()))
    message = _message_check(entry, problems)
    if bool(message) + entry.dropped + bool(entry.error) > 1:
        problems.add(
            entry.at(), 'expect takes a message check, or "dropped", or "error", and only one of them'
        )
    for key in ("status", "headers"):
        if entry.node.get(key) and not step.request:
            hint = "; without one, check vars.httpStatus" if key == "status" else ""
            problems.add(entry.node.keys[key], f'"{key}" needs a "request"{hint}')
    completes = not (entry.dropped or entry.error)
    outcome = OutcomeCheck(
        entry.at(), None, message if completes else None, entry.dropped, entry.node.get("error")
    )
    headers = {name: value for name, _, value in members(entry.headers, problems)}
    return Expectation(outcome, entry.node.get("status"), headers)


def read_tallies(step: entries.StepEntry, problems: Problems) -> Tallies:
    return Tallies(
        _series(step.spies, "record", _record, problems, least=0),
        _series(step.runs, "run", _record, problems),
        _series(step.dispatched, "message", _sent, problems) if step.dispatched else None,
        _series(step.dead_letters, "dead letter", _dead_letter, problems) if step.dead_letters else None,
    )


def _message_check(entry: entries.MessageCheckEntry, problems: Problems) -> MessageCheck:
    nodes = [entry.that] if entry.that and entry.that.is_scalar else items(entry.that, problems)
    that = [(node, holds) for node in nodes if (holds := condition_of(node, problems))]
    vars = {name: value for name, _, value in members(entry.vars, problems)}
    # `body: null` is a check too.
    return MessageCheck(entry.node.value.get("body"), vars, that)


def _read_message_check(node: Node | None, problems: Problems) -> MessageCheck | None:
    entry = read_entry(entries.MessageCheckEntry, node, problems) if node else None
    return _message_check(entry, problems) if entry else None


def _series(
    node: Node | None,
    noun: str,
    read_record: Callable[[Node, Problems], OutcomeCheck | SentCheck | None],
    problems: Problems,
    least: int = 1,
) -> dict[str, SeriesCheck]:
    """Without a count, `least` must have happened."""
    found = {}
    for name, at, value in members(node, problems):
        entry = read_entry(entries.SeriesEntry, value if value.value is not None else Node({}, at), problems)
        if entry is None:
            continue
        records = [check for item in items(entry.records, problems) if (check := read_record(item, problems))]
        if entry.count is not None and entry.count < len(records):
            problems.add(entry.at("count"), f'"count" is {entry.count}, but "records" lists {len(records)}')
        count = None if entry.count is None else entry.node.get("count")
        found[name] = SeriesCheck(at, noun, count, records, 0 if count else least)
    return found


def _record(node: Node, problems: Problems) -> OutcomeCheck | None:
    if (entry := read_entry(entries.RecordEntry, node, problems)) is None:
        return None
    if bool(entry.output) + entry.dropped + bool(entry.error) > 1:
        problems.add(node.at, 'a record takes at most one of "output", "dropped" and "error"')
    input, output = (_read_message_check(part, problems) for part in (entry.input, entry.output))
    return OutcomeCheck(node.at, input, output, entry.dropped, node.get("error"))


def _sent(node: Node, problems: Problems) -> SentCheck | None:
    check = _read_message_check(node, problems)
    return None if check is None else SentCheck(node.at, check)


def _dead_letter(node: Node, problems: Problems) -> SentCheck | None:
    if (entry := read_entry(entries.DeadLetterEntry, node, problems)) is None:
        return None
    return SentCheck(node.at, _message_check(entry, problems), node.get("error"), node.get("attempts"))
