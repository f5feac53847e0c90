"""Runs, and how those of one request hang together."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any


@dataclass
class TracedRun:
    pid: str
    service: str = ""
    flow: str = ""
    started: float = 0.0
    outcome: str = ""
    """Empty while it runs, and `unknown` for one that only its children tell of."""
    duration_ms: float | None = None
    event_id: str = ""
    correlation_id: str = ""
    request_id: str = ""
    parent_pid: str = ""
    parent_flow: str = ""
    parent_node: str = ""
    attempt: int | None = None
    error: str = ""
    is_dead_lettered: bool = False

    @property
    def ids(self) -> tuple[str, ...]:
        return self.correlation_id, self.event_id, self.pid, self.request_id

    @property
    def ties(self) -> set[str]:
        """Runs that share one of these belong to one request. A retry keeps its event id."""
        return {self.pid, self.parent_pid, self.event_id} - {""}


def requests_in(runs: Iterable[TracedRun]) -> list[list[TracedRun]]:
    """The runs in groups, one for each request, oldest first."""
    ordered = sorted(runs, key=lambda run: run.started)
    tied = defaultdict(list)
    for run in ordered:
        for tie in run.ties:
            tied[tie].append(run)
    groups, placed = [], set()
    for first in ordered:
        if first.pid in placed:
            continue
        group = [first]
        placed.add(first.pid)
        for run in group:
            for other in (other for tie in run.ties for other in tied.pop(tie, ())):
                if other.pid not in placed:
                    placed.add(other.pid)
                    group.append(other)
        groups.append(sorted(group, key=lambda run: run.started))
    return groups


def tree_of(request: list[TracedRun]) -> Iterator[tuple[int, TracedRun]]:
    """Each run with its depth, after its parent. A chain of continuations can be too long to recurse on."""
    runs = {run.pid: run for run in request}
    for run in request:
        if run.parent_pid and run.parent_pid not in runs:
            runs[run.parent_pid] = TracedRun(run.parent_pid, "", run.parent_flow, run.started, "unknown")
    children = defaultdict(list)
    for run in sorted(runs.values(), key=lambda run: run.started):
        children[run.parent_pid].append(run)
    waiting = [(0, run) for run in reversed(children[""])]
    while waiting:
        depth, run = waiting.pop()
        yield depth, run
        waiting += [(depth + 1, child) for child in reversed(children[run.pid])]


def as_json(depth: int, run: TracedRun) -> dict[str, Any]:
    members = {
        "pid": run.pid,
        "depth": depth,
        "service": run.service,
        "flow": run.flow,
        "started": run.started,
        "outcome": run.outcome or "running",
        "durationMs": run.duration_ms,
        "eventID": run.event_id,
        "correlationID": run.correlation_id,
        "requestID": run.request_id,
        "parentPid": run.parent_pid,
        "parentNode": run.parent_node,
        "attempt": run.attempt,
        "error": run.error,
        "deadLettered": run.is_dead_lettered or None,
    }
    return {key: value for key, value in members.items() if value not in ("", None)}
