"""Mocks: scripted answers that stand in for a block."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from threading import Lock
from typing import Any, Literal

from pydantic import Field

from flowless.language.entries import Entry, Raw, Seconds, Text, read_entries, read_entry
from flowless.language.nodes import Node
from flowless.language.problems import Position, Problems
from flowless.local.debug.reading import condition_of, data_of, members, vars_of
from flowless.runtime.engine import DROP, Halt, Step
from flowless.runtime.errors import INTERMITTENT, LOGICAL, FlowError, is_passing_status
from flowless.runtime.message import Message


class _MockEntry(Entry):
    cases: Raw = None
    default: Raw = None


class _OutcomeEntry(Entry):
    body: Raw = None
    raw: bool = False
    no_body: bool = False
    vars: Raw = None
    error: Text | None = None
    error_body: Raw = None
    drop: bool = False
    kind: Literal["logical", "intermittent"] | None = None
    status: int | None = Field(default=None, ge=100, le=599)
    retry_after: Seconds | None = Field(default=None, ge=0)
    delay: Seconds = Field(default=0, ge=0)


class _CaseEntry(_OutcomeEntry):
    when: Raw = None
    times: int | None = Field(default=None, ge=1)


@dataclass(eq=False)
class _Answer:
    entry: _OutcomeEntry
    body: Any
    vars: dict[str, Any]
    when: Callable[[Message], Any] | None = None
    times: int | None = None

    def give(self, message: Message) -> Halt:
        entry = self.entry
        if entry.delay:
            message.run.sleep(entry.delay, message.lane)
        message.vars.update(self.vars)
        if entry.error is not None:
            may_pass = is_passing_status(entry.status) or entry.retry_after is not None
            kind = entry.kind or (INTERMITTENT if may_pass else LOGICAL)
            error = FlowError(entry.error, kind=kind, status=entry.status, retry_after=entry.retry_after)
            error.body = data_of(entry.error_body)
            raise error
        if entry.drop:
            return DROP
        if entry.body is not None or entry.no_body:
            message.body, message.raw = self.body, entry.raw
        return None


@dataclass
class Mock:
    at: Position
    """Of its address."""
    node: Node
    answers: list[_Answer]

    def step(self) -> Step:
        """A stand-in for the block, with its own count of how often each answer was given."""
        left = {answer: answer.times for answer in self.answers if answer.times}
        lock = Lock()

        def is_due(answer: _Answer, message: Message) -> bool:
            if answer.when and not answer.when(message):
                return False
            if answer not in left:
                return True
            with lock:
                left[answer] -= 1
                return left[answer] >= 0

        def run(message: Message) -> Halt:
            for answer in self.answers:
                if is_due(answer, message):
                    return answer.give(message)
            raise FlowError("no mock case matched, and the mock has no default")

        return run


def read_mocks(
    node: Node | None, problems: Problems, inherited: dict[str, Mock] | None = None
) -> dict[str, Mock]:
    """By address. A null lifts the inherited mock."""
    mocks = dict(inherited or {})
    for address, at, value in members(node, problems):
        if value.value is not None:
            mocks[address] = Mock(at, value, _read_answers(value, problems))
        elif not mocks.pop(address, None):
            problems.add(at, f'the mock of "{address}" is empty, and there is no mock of it to lift')
    return mocks


def _read_answers(node: Node, problems: Problems) -> list[_Answer]:
    before = problems.count
    mock = read_entry(_MockEntry, node, problems)
    if mock is None:
        return []
    answers = []
    for case in read_entries(_CaseEntry, mock.cases, problems):
        answers.append(answer := _answer(case, problems))
        answer.times = case.times
        if case.when:
            answer.when = condition_of(case.when, problems)
        elif not case.times and problems.count == before:
            problems.add(case.at(), 'a mock case needs "when" or "times"')
    if mock.default and (default := read_entry(_OutcomeEntry, mock.default, problems)):
        answers.append(_answer(default, problems))
    if not answers and problems.count == before:
        problems.add(node.at, 'a mock needs "cases" or "default"')
    return answers


def _answer(entry: _OutcomeEntry, problems: Problems) -> _Answer:
    if (entry.body is not None) + (entry.error is not None) + entry.drop > 1:
        problems.add(entry.at(), 'a mock answers with at most one of "body", "error" and "drop: true"')
    for key in ("body", "error"):
        if key in entry.node.keys and not entry.node.get(key):
            problems.add(entry.node.keys[key], f'"{key}" cannot be null; leave it out to pass the message on')
    if entry.vars and entry.drop:
        problems.add(entry.node.keys["vars"], '"vars" does not go with "drop"')
    if entry.no_body and (entry.body is not None or entry.error is not None or entry.drop):
        problems.add(entry.at("noBody"), '"noBody" does not go with "body", "error" or "drop"')
    body = data_of(entry.body)
    is_content = isinstance(body, dict) and all(
        isinstance(body.get(it), str) for it in ("contentType", "rawData")
    )
    if entry.raw and not is_content:
        problems.add(entry.at("raw"), 'with "raw", "body" must have the texts "contentType" and "rawData"')
    for key in ("kind", "status", "retryAfter", "errorBody"):
        if entry.node.get(key) and entry.error is None:
            problems.add(entry.node.keys[key], f'"{key}" goes with "error"')
    return _Answer(entry, body, vars_of(entry.vars, problems))
