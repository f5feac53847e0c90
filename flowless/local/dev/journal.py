"""The latest runs, with their process events and their data, within fixed bounds.

A request only leaves its run here. Events and records are written later, and only for runs that are still
among the latest by then.
"""

from __future__ import annotations

import hashlib
import threading
from collections import Counter, defaultdict, deque
from dataclasses import dataclass, field
from typing import Any, cast

from flowless.compiler.service import Function
from flowless.local.dev.entry import FAILED, MAX_ERROR_LENGTH, OK, REJECTED, Entry
from flowless.local.endings import errors_in
from flowless.local.host import LocalHost
from flowless.runtime.events.writer import EventWriter
from flowless.runtime.run import Run

RUNS_A_FLOW = {OK: 100, REJECTED: 100, FAILED: 200}
MAX_EVENTS = 50_000
MAX_BYTES = 32 * 1024 * 1024
MAX_REFUSALS = 50

_TALLIES = {REJECTED: "rejections", FAILED: "failures"}


def shape_of(function: Function) -> str:
    """Changes when an edit gives node ids another meaning."""
    return hashlib.sha256(repr(function.graphs).encode()).hexdigest()[:12]


@dataclass
class _Follower:
    """Of one host."""

    writer: EventWriter
    shape: str
    runs: dict[str, Run] = field(default_factory=dict)
    """Those whose last event is still to come."""


class Journal:
    def __init__(self) -> None:
        self._running: set[Entry] = set()
        self._ended: dict[tuple[str, str], deque[Entry]] = {}
        self._tallies: defaultdict[str, dict[str, int]] = defaultdict(lambda: defaultdict(int))
        self._refusals: deque[dict[str, Any]] = deque(maxlen=MAX_REFUSALS)
        self._refused = 0
        self._arriving = threading.Lock()
        self._entries: dict[str, Entry] = {}
        self._followers: dict[LocalHost, _Follower] = {}
        self._revision = 0
        self._writing = threading.Lock()

    def begin(self, entry: Entry) -> None:
        with self._arriving:
            self._running.add(entry)
            self._tallies[entry.flow]["runs"] += 1

    def end(self, entry: Entry) -> None:
        """For an entry that has been closed."""
        key = entry.flow, entry.state
        with self._arriving:
            self._running.discard(entry)
            if key not in self._ended:
                self._ended[key] = deque(maxlen=RUNS_A_FLOW[entry.state])
            self._ended[key].append(entry)
            if entry.state != OK:
                self._tallies[entry.flow][_TALLIES[entry.state]] += 1

    def refuse(self, refusal: dict[str, Any]) -> None:
        """Record a request that was answered with an error, and had no run."""
        with self._arriving:
            self._refused += 1
            self._refusals.append({**refusal, "id": self._refused})

    def catch_up(self) -> None:
        """Write the events that have happened, and let go of the finished runs."""
        with self._writing:
            with self._arriving:
                arrived = [*self._running, *(entry for ended in self._ended.values() for entry in ended)]
                self._ended.clear()
            self._revision += 1
            for entry in sorted(arrived, key=lambda entry: entry.started):
                if not entry.pid:
                    self._follow(entry)
            closed = [entry for entry in self._entries.values() if entry.state and entry.recording]
            for host, follower in list(self._followers.items()):
                self._drain(follower)
                if not follower.runs:
                    del self._followers[host]
            for entry in closed:
                entry.seal()
                entry.revision = self._revision
            if closed:
                self._forget_oldest()

    def entries(self) -> dict[str, Entry]:
        """By pid, oldest first."""
        self.catch_up()
        with self._writing:
            return self._entries.copy()

    def since(self, revision: int) -> dict[str, Any]:
        """The runs that have moved on since that revision. Their events are JSON text."""
        self.catch_up()
        with self._arriving:
            tallies = {flow: dict(tally) for flow, tally in self._tallies.items()}
            figures = {"tallies": tallies, "refusals": list(self._refusals)}
        with self._writing:
            runs = [
                {**entry.details(), "events": entry.events.copy()}
                for entry in self._entries.values()
                if entry.revision > revision
            ]
            kept = list(self._entries) if runs or not revision else None
            return {"revision": self._revision, "runs": runs, "kept": kept, **figures}

    def _follow(self, entry: Entry) -> None:
        assert entry.recording
        run = entry.recording.run
        host = cast(LocalHost, run.invocation.host)
        if host not in self._followers:
            self._followers[host] = _Follower(EventWriter(host), shape_of(host.function))
        follower = self._followers[host]
        follower.writer.follow(run)
        entry.open(run, follower.shape)
        follower.runs[entry.pid] = run
        self._entries[entry.pid] = entry

    def _drain(self, follower: _Follower) -> None:
        for pid, run in follower.runs.items():
            for cause in errors_in(run):
                self._entries[pid].causes[cause.origin] = run.message.redact(cause.text)[:MAX_ERROR_LENGTH]
        for pid, kind, _, text in follower.writer.drain():
            entry = self._entries[pid]
            entry.events.append(text)
            entry.revision = self._revision
            if kind == "proc.finish" and (error := follower.runs.pop(pid).error):
                entry.causes.pop(error.origin, None)

    def _forget_oldest(self) -> None:
        """Where all cannot stay, failures do. So does the newest run, which someone may be watching."""
        runs: Counter[tuple[str, str]] = Counter()
        events = size = 0
        newest, *older = [entry for entry in reversed(self._entries.values()) if not entry.recording]
        for entry in (newest, *sorted(older, key=lambda entry: (FAILED, REJECTED, OK).index(entry.state))):
            runs[key := (entry.flow, entry.state)] += 1
            if runs[key] > RUNS_A_FLOW[entry.state] or events >= MAX_EVENTS or size >= MAX_BYTES:
                del self._entries[entry.pid]
            else:
                events += len(entry.events)
                size += entry.size
