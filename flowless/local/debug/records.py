"""A run's data in the form that is kept: JSON texts, each held once, within a budget."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

from flowless.local.debug.recorder import Json, Pass, Recording, State
from flowless.runtime.values import to_json

VALUE_BYTES = 256 * 1024
RUN_BYTES = 4 * 1024 * 1024
_SHORTENED_BYTES = 8 * 1024
_DEEPEST = 30
_PASS_BYTES = 500
"""About what a pass takes, beside its texts."""


class Shortened(str):
    """The JSON of the start of a value that was too large to keep."""

    __slots__ = ()


_NOT_KEPT = Shortened('"(not kept, since the run has too much data)"')


class Snapshot(NamedTuple):
    body: str
    raw: bool
    vars: dict[str, str]

    @property
    def is_whole(self) -> bool:
        return not any(isinstance(text, Shortened) for text in (self.body, *self.vars.values()))


class PassRecord(NamedTuple):
    block: str
    """As `flow:node`."""
    number: int
    lane: int
    ending: str
    ended: float
    before: Snapshot
    after: Snapshot | None
    error: str | None
    logs: list[str]
    calls: list[str]
    left_out: int
    """Further log lines and calls."""


@dataclass
class RunRecord:
    """Nothing in it is masked yet: see `masks`."""

    input: Snapshot
    output: Snapshot
    passes: list[PassRecord]
    counts: dict[str, int]
    """All the passes through each block, kept or not."""
    private: frozenset[str]
    private_query: dict[str, list[str]]
    texts: list[str]
    size: int

    def snapshots(self) -> Iterator[Snapshot]:
        yield from (self.input, self.output)
        for each in self.passes:
            yield from filter(None, (each.before, each.after))


def record_of(recording: Recording, body_text: str = "") -> RunRecord:
    """As far as the run has come. `body_text` is the JSON of the body that came in, if that is at hand."""
    texts, message = _Texts(), recording.run.message
    if body_text:
        texts.add(recording.input[0], body_text)
    input = texts.snapshot(recording.input)
    output = texts.snapshot(recording.output or (message.body, message.raw, message.vars.copy()))
    passes = recording.passes.copy()
    # Those that failed have the first claim on the budget.
    kept = {each: _record(each, texts) for each in sorted(passes, key=lambda each: not each.error)}
    return RunRecord(
        input,
        output,
        [kept[each] for each in passes],
        {f"{node.flow}:{node.id}": count for node, count in recording.counts.copy().items()},
        message.private,
        message.private_query,
        list(texts.known.values()),
        texts.size + len(passes) * _PASS_BYTES,
    )


def _record(this: Pass, texts: _Texts) -> PassRecord:
    return PassRecord(
        f"{this.node.flow}:{this.node.id}",
        this.number,
        this.lane,
        this.ending,
        this.ended,
        texts.snapshot(this.before),
        this.after and texts.snapshot(this.after),
        texts.of(this.error) if this.error else None,
        [texts.of(line) for line in this.logs],
        [texts.of(call._asdict()) for call in this.calls],
        this.left_out,
    )


class _Texts:
    def __init__(self) -> None:
        self.known: dict[int, str] = {}
        self.size = 0
        self._values: list[Any] = []
        """Held so that no other value can take an id."""

    def snapshot(self, state: State) -> Snapshot:
        (body, raw, vars), known = state, self.known.get
        self.size += 40 * len(vars)
        texts = {name: known(id(value)) or self.of(value) for name, value in vars.items()}
        return Snapshot(known(id(body)) or self.of(body), raw, texts)

    def of(self, value: Any) -> str:
        return self.known.get(id(value)) or self.add(
            value, _NOT_KEPT if self.size > RUN_BYTES else _text(value)
        )

    def add(self, value: Any, text: str) -> str:
        self.known[id(value)] = text
        self._values.append(value)
        self.size += len(text)
        return text


def _text(value: Any) -> str:
    try:
        if _rough_size(value) < 2 * VALUE_BYTES and len(text := to_json(value)) <= VALUE_BYTES:
            return text
    except (ValueError, TypeError):
        # An AWS call can hold bytes, times and streams.
        pass
    return Shortened(to_json(_Shortener().shorten(value, _DEEPEST)))


def _rough_size(value: Any, depth: int = 4) -> int:
    """From a sample, since writing megabytes of JSON only to measure them would slow the run down."""
    if type(value) is str:
        return len(value) + 2
    if type(value) is list and value and depth:
        return len(value) * _rough_size(value[len(value) // 2], depth - 1)
    if type(value) is dict and value and depth:
        sizes = [len(key) + 4 + _rough_size(member, depth - 1) for key, member in islice(value.items(), 16)]
        return sum(sizes) + (len(value) - len(sizes)) * min(sizes) + 2
    return 2


class _Shortener:
    """It keeps the value's shape, by which credentials are known."""

    def __init__(self) -> None:
        self._room = _SHORTENED_BYTES

    def shorten(self, value: Any, depth: int) -> Any:
        self._room -= 8
        if isinstance(value, dict | list | tuple):
            return self._members(value, depth) if depth else "…"
        if isinstance(value, int | float | None):
            return value
        text = f"({len(value):,} bytes)" if isinstance(value, bytes) else str(value)
        length = max(self._room // 2, 100)
        self._room -= min(len(text), length)
        return text if len(text) <= length else f"{text[:length]}… ({len(text):,} characters)"

    def _members(self, value: Any, depth: int) -> Json | list[Any]:
        is_map, kept = isinstance(value, dict), list[tuple[str, Any]]()
        for key, member in islice(value.items() if is_map else enumerate(value), 100):
            if self._room <= 0 and len(kept) >= (20 if is_map and depth > _DEEPEST - 2 else 1):
                break
            kept.append((self.shorten(str(key), 0) if is_map else "", self.shorten(member, depth - 1)))
        if len(kept) < len(value):
            kept.append(("…", f"({len(value) - len(kept):,} more)"))
        return dict(kept) if is_map else [member for _, member in kept]
