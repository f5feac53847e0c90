"""Reads and follows the logs of a deployed stack's functions."""

from __future__ import annotations

import heapq
import json
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from typing import Any

from flowless.aws.account import at_once
from flowless.aws.deployed import DeployedStack
from flowless.runtime.logs import LEVELS
from flowless.runtime.metrics import ID_LENGTH, RUN_MARK
from flowless.runtime.values import read_number

ID_KEYS = ("correlation_id", "event_id", "run_event_id", "pid", "function_request_id")
_READERS = 4
"""CloudWatch Logs allows an account only a few searches a second."""
_POLL = 2.0
_LATE = 60.0
"""A line can become searchable well after it was written, so each poll reads this far back again."""
_ROUTINE = ("START ", "END ", "REPORT ", "INIT_START ", "INIT_REPORT ", "EXTENSION\t")
_TROUBLE = re.compile(r"Status: (error|timeout)|Task timed out|^\[ERROR\]|^Traceback|Runtime exited")
_TROUBLE_TERMS = '?"Status: error" ?"Status: timeout" ?"Task timed out" ?"Runtime exited" ?Traceback'
_SPELLINGS = {"warn": ("WARN", "WARNING"), "error": ("ERROR",)}


@dataclass
class Line:
    id: str
    time: float
    flow: str
    text: str

    @cached_property
    def record(self) -> dict[str, Any]:
        """Empty unless the line is a JSON object."""
        try:
            parsed = json.loads(self.text, parse_float=read_number)
        except (ValueError, RecursionError):
            return {}
        return parsed if isinstance(parsed, dict) else {}

    @property
    def is_run(self) -> bool:
        return RUN_MARK in self.record

    @cached_property
    def level(self) -> str:
        if not self.record:
            # A `logger` connector's text format starts with the level.
            stated = re.match(r"level=(\w+)", self.text)
            name = stated[1] if stated else "error" if _TROUBLE.search(self.text) else "info"
        else:
            name = "error" if self.is_run and self.record.get("Failures") else str(self.record.get("level"))
        name = name.lower().removesuffix("ing")
        return name if name in LEVELS else "info"

    @property
    def is_routine(self) -> bool:
        """Lambda's own bookkeeping, or a line that holds nothing but metrics."""
        if self.record:
            return "_aws" in self.record and not self.is_run
        return not self.text or (self.text.startswith(_ROUTINE) and self.level != "error")

    def has_id(self, id: str) -> bool:
        if not self.record:
            return id in self.text
        return any(str(self.record.get(key, ""))[:ID_LENGTH] == id[:ID_LENGTH] for key in ID_KEYS)


@dataclass
class Choice:
    flows: Sequence[str] = ()
    id: str = ""
    level: str = "debug"
    routine: bool = False

    def admits(self, line: Line) -> bool:
        return (
            (not self.id or line.has_id(self.id))
            and (self.routine or not line.is_routine)
            and LEVELS[line.level] >= LEVELS[self.level]
        )


def term_for(id: str) -> str:
    """A filter pattern that finds the id, and perhaps more. No character of it can act as syntax."""
    word = max(re.findall(r"[A-Za-z0-9_.:-]+", id[:ID_LENGTH]), key=len, default="")
    return f'"{word}"' if word else ""


def search(
    stack: DeployedStack, flows: Iterable[str], pattern: str, since: float, until: float | None = None
) -> Iterator[Line]:
    """Oldest first, holding a page of each flow at a time."""
    request: dict[str, Any] = {"startTime": max(int(since * 1000), 0)}
    if until is not None:
        request["endTime"] = int(until * 1000)
    if pattern:
        request["filterPattern"] = pattern
    missing = stack.account.client("logs").exceptions.ResourceNotFoundException

    def lines(flow: str) -> Iterator[Line]:
        group = stack.log_groups[flow]
        with suppress(missing):
            for event in stack.account.pages(
                "logs", "filter_log_events", "events", logGroupName=group, **request
            ):
                id = event.get("eventId") or repr(sorted(event.items()))
                yield Line(id, event["timestamp"] / 1000, flow, event["message"].rstrip())

    def begun(stream: Iterator[Line]) -> Iterator[Line]:
        return chain(list(islice(stream, 1)), stream)

    streams = at_once(begun, map(lines, flows), _READERS)
    return heapq.merge(*streams, key=lambda line: line.time)


def read(stack: DeployedStack, choice: Choice, since: float, until: float | None = None) -> Iterator[Line]:
    for flow in choice.flows:
        stack.function_name(flow)
    flows = dict.fromkeys(choice.flows or stack.log_groups)
    if choice.id or choice.level not in _SPELLINGS:
        return filter(choice.admits, search(stack, flows, term_for(choice.id), since, until))
    # CloudWatch picks them, or a busy service's every line would come. No one pattern fits JSON and text.
    of_records, of_texts = _level_patterns(choice.level)
    records = (line for line in search(stack, flows, of_records, since, until) if line.record)
    texts = (line for line in search(stack, flows, of_texts, since, until) if not line.record)
    return filter(choice.admits, heapq.merge(records, texts, key=lambda line: line.time))


def _level_patterns(level: str) -> tuple[str, str]:
    names = [name for each, names in _SPELLINGS.items() if LEVELS[each] >= LEVELS[level] for name in names]
    names += [name.lower() for name in names]
    tests = " || ".join(f'$.level = "{name}"' for name in names)
    return f"{{ $.Failures > 0 || {tests} }}", " ".join([_TROUBLE_TERMS, *(f"?{name}" for name in names)])


def default_start(choice: Choice, until: float | None) -> float:
    return (until or time.time()) - (86400 if choice.id else 900)


def follow(stack: DeployedStack, choice: Choice, since: float) -> Iterator[Line]:
    """Never ends."""
    seen: dict[tuple[str, str], float] = {}
    while True:
        horizon = max(since, time.time() - _LATE)
        for line in read(stack, choice, since):
            if (line.flow, line.id) not in seen:
                if line.time > horizon - 1:
                    seen[line.flow, line.id] = line.time
                yield line
        since = horizon
        seen = {key: at for key, at in seen.items() if at > horizon - 1}
        time.sleep(_POLL)
