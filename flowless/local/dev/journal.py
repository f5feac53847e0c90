"""The latest runs and their process events, within fixed bounds.

A request only leaves its run here. Events are written later, and only for runs that are still
among the latest by then.
"""

from __future__ import annotations

import hashlib
import threading
from collections import Counter, defaultdict, deque
from dataclasses import dataclass, field
from typing import Any, cast

from flowless.compiler.diagram.service_map import flow_id
from flowless.compiler.service import Function
from flowless.local.endings import errors_in
from flowless.local.host import LocalHost
from flowless.runtime.events.writer import EventWriter
from flowless.runtime.run import Run

RUNS_A_FLOW = 100
MAX_EVENTS = 50_000
MAX_ERROR_LENGTH = 2_000


def shape_of(function: Function) -> str:
    """Changes when an edit gives node ids another meaning."""
    return hashlib.sha256(repr(function.graphs).encode()).hexdigest()[:12]


@dataclass
class _Record:
    flow: str
    notes: dict[str, Any]
    """What the page shows beyond the events."""
    events: list[str] = field(default_factory=list)
    revision: int = 0


@dataclass
class _Follower:
    """Of one host."""

    writer: EventWriter
    shape: str
    runs: dict[str, Run] = field(default_factory=dict)
    """Those whose last event is still to come."""


class Journal:
    def __init__(self) -> None:
        self._arrivals: defaultdict[str, deque[Run]] = defaultdict(lambda: deque(maxlen=RUNS_A_FLOW))
        self._tallies: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._arriving = threading.Lock()
        self._records: dict[str, _Record] = {}
        self._followers: dict[LocalHost, _Follower] = {}
        self._revision = 0
        self._writing = threading.Lock()

    def begin(self, flow: str, run: Run) -> None:
        """`flow` is its id on the service map."""
        with self._arriving:
            self._arrivals[flow].append(run)
            self._tallies[flow]["runs"] += 1

    def count_failure(self, flow: str) -> None:
        with self._arriving:
            self._tallies[flow]["failures"] += 1

    def catch_up(self) -> None:
        """Write the events that have happened, and let go of the finished runs."""
        with self._writing:
            with self._arriving:
                arrived = [run for runs in self._arrivals.values() for run in runs]
                self._arrivals.clear()
            for run in sorted(arrived, key=lambda run: run.started):
                self._follow(run)
            for host, follower in list(self._followers.items()):
                self._drain(follower)
                if not follower.runs:
                    del self._followers[host]
            self._forget_oldest()

    def since(self, revision: int) -> dict[str, Any]:
        """The runs that have moved on since that revision. Their events are JSON text."""
        self.catch_up()
        with self._arriving:
            tallies = {flow: dict(tally) for flow, tally in self._tallies.items()}
        with self._writing:
            runs = [
                {**record.notes, "events": record.events.copy()}
                for record in self._records.values()
                if record.revision > revision
            ]
            kept = list(self._records) if runs or not revision else None
            return {"revision": self._revision, "runs": runs, "kept": kept, "tallies": tallies}

    def _follow(self, run: Run) -> None:
        host = cast(LocalHost, run.invocation.host)
        if host not in self._followers:
            self._followers[host] = _Follower(EventWriter(host), shape_of(host.function))
        follower = self._followers[host]
        follower.writer.follow(run)
        pid = run.pid
        follower.runs[pid] = run
        notes: dict[str, Any] = {
            "pid": pid,
            "service": host.service,
            "shape": follower.shape,
            "error": None,
            "causes": {},
        }
        self._records[pid] = _Record(flow_id(host.service, host.function.name), notes)

    def _drain(self, follower: _Follower) -> None:
        for pid, run in follower.runs.items():
            if record := self._records.get(pid):
                for cause in errors_in(run):
                    text = run.message.redact(cause.text)
                    record.notes["causes"][cause.origin] = text[:MAX_ERROR_LENGTH]
        self._revision += 1
        for pid, kind, _, text in follower.writer.drain():
            error = follower.runs.pop(pid).error if kind == "proc.finish" else None
            if record := self._records.get(pid):
                record.events.append(text)
                record.revision = self._revision
                if error:
                    record.notes["error"] = error.text[:MAX_ERROR_LENGTH]
                    record.notes["causes"].pop(error.origin, None)

    def _forget_oldest(self) -> None:
        runs: Counter[str] = Counter()
        events = 0
        for pid, record in reversed(list(self._records.items())):
            runs[record.flow] += 1
            if runs[record.flow] > RUNS_A_FLOW or events >= MAX_EVENTS:
                del self._records[pid]
            else:
                events += len(record.events)
