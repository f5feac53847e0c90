"""What a suite can assert, each as something that lists its failures."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from flowless.language.nodes import Node
from flowless.language.problems import Position, counted, did_you_mean
from flowless.local.debug.reading import data_of
from flowless.local.evaluate import lone_message
from flowless.local.testing.differences import brief, difference, same
from flowless.runtime.errors import EvaluationError
from flowless.runtime.message import Message

if TYPE_CHECKING:
    from flowless.runtime.host import Clock

_MOST_LISTED = 5

Form = Mapping[str, Any]
"""A message in its JSON form."""
Seen = Mapping[str, Any]
"""What happened to a message: any of `input`, `output`, `dropped` and `error`."""


@dataclass(frozen=True)
class Failure:
    at: Position
    summary: str
    detail: str = ""

    def about(self, subject: str) -> Failure:
        return Failure(self.at, f"{subject}: {self.summary}", self.detail)


def compare(what: str, expected: Node, actual: Any) -> Iterator[Failure]:
    wanted = data_of(expected)
    if not same(wanted, actual):
        path, summary, detail = difference(what, wanted, actual)
        yield Failure(expected.find(path).at, summary, detail)


def contains(what: str, expected: Node, actual: str) -> Iterator[Failure]:
    if expected.text not in actual:
        yield Failure(expected.at, f"{what} does not contain {brief(expected.text)}", actual)


@dataclass
class MessageCheck:
    body: Node | None = None
    vars: dict[str, Node] = field(default_factory=dict)
    that: list[tuple[Node, Callable[[Message], Any]]] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.body or self.vars or self.that)

    def failures(self, form: Form, clock: Clock) -> Iterator[Failure]:
        body, vars = form.get("body"), form.get("variables", {})
        if self.body:
            yield from compare("body", self.body, body)
        for name, expected in self.vars.items():
            if name in vars:
                yield from compare(f"vars.{name}", expected, vars[name])
            else:
                summary = f"vars.{name} is not set{did_you_mean(name, vars)}"
                yield Failure(expected.at, summary, f"vars: {brief(vars, 600)}")
        if not self.that:
            return
        message = lone_message(body, vars)
        message.host.clock = clock
        message.event_id, message.correlation_id = form.get("event_id", ""), form.get("correlation_id", "")
        for node, holds in self.that:
            try:
                verdict = "" if holds(message) else "is false"
            except EvaluationError as error:
                verdict = f"cannot be evaluated: {error}"
            if verdict:
                detail = f"body: {brief(body, 600)}\nvars: {brief(vars, 600)}"
                yield Failure(node.at, f"`{' '.join(node.text.split())}` {verdict}", detail)


@dataclass
class OutcomeCheck:
    """Of a run, or of one crossing of a block."""

    at: Position
    input: MessageCheck | None = None
    output: MessageCheck | None = None
    """An empty one still asks that a message came out."""
    dropped: bool = False
    error: Node | None = None

    def failures(self, seen: Seen, clock: Clock) -> Iterator[Failure]:
        if self.input is not None:
            yield from (failure.about("input") for failure in self.input.failures(seen["input"], clock))
        if self.error and "error" in seen:
            yield from contains("the error", self.error, seen["error"])
        elif self.error:
            yield _other_outcome(self.error.at, "fail", seen)
        elif self.dropped and "dropped" not in seen:
            yield _other_outcome(self.at, "drop the message", seen)
        elif self.output is not None and "output" not in seen:
            yield _other_outcome(self.at, "complete", seen)
        elif self.output is not None:
            yield from self.output.failures(seen["output"], clock)


def _other_outcome(at: Position, wanted: str, seen: Seen) -> Failure:
    if "error" in seen:
        return Failure(at, f"expected it to {wanted}, but it failed", seen["error"])
    if "dropped" in seen:
        return Failure(at, f"expected it to {wanted}, but it dropped the message")
    return Failure(
        at, f"expected it to {wanted}, but it completed", f"body: {brief(seen['output'].get('body'), 600)}"
    )


@dataclass
class SentCheck:
    """Of a message that was dispatched, or dead-lettered with an error."""

    at: Position
    message: MessageCheck
    error: Node | None = None
    attempts: Node | None = None

    def failures(self, seen: Seen, clock: Clock) -> Iterator[Failure]:
        yield from self.message.failures(seen["input"], clock)
        if self.error:
            yield from contains("the error", self.error, seen["error"])
        if self.attempts:
            yield from compare("attempts", self.attempts, seen["attempts"])


@dataclass
class SeriesCheck:
    """Of everything that one spy, subject or flow saw, in order."""

    at: Position
    noun: str
    count: Node | None = None
    records: Sequence[OutcomeCheck | SentCheck] = ()
    least: int = 0

    def failures(self, series: Sequence[Seen], clock: Clock) -> Iterator[Failure]:
        least = max(self.least, len(self.records))
        if self.count and self.count.value != len(series):
            summary = f"expected {counted(self.count.value, self.noun)}, got {len(series)}"
            yield Failure(self.count.at, summary, listing(series))
        elif len(series) < least:
            summary = f"expected at least {counted(least, self.noun)}, got {len(series)}"
            yield Failure(self.at, summary, listing(series))
        for number, (check, seen) in enumerate(zip(self.records, series, strict=False), 1):
            yield from (failure.about(f"{self.noun} {number}") for failure in check.failures(seen, clock))


def listing(series: Sequence[Seen]) -> str:
    lines = [
        f"{number}. {seen['error']}"
        if "error" in seen
        else f"{number}. body: {brief(seen['input'].get('body'))}"
        for number, seen in enumerate(series[:_MOST_LISTED], 1)
    ]
    return "\n".join(lines + [f"and {len(series) - _MOST_LISTED} more"] * (len(series) > _MOST_LISTED))
