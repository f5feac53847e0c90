"""The host of a function under `dev`: it reports its runs to the journal and the terminal."""

from __future__ import annotations

import time
from contextvars import ContextVar
from typing import Any
from urllib.parse import unquote

from flowless.compiler.diagram.service_map import flow_id
from flowless.compiler.service import Function
from flowless.local.debug.recorder import Call, Recorder, record_call
from flowless.local.debug.saving import Request
from flowless.local.dev import console
from flowless.local.dev.entry import Entry
from flowless.local.dev.journal import Journal
from flowless.local.dev.waiting import QueuedWaits
from flowless.local.endings import ending_of, errors_in
from flowless.local.gateway import Gateway, Response
from flowless.local.host import LocalHost
from flowless.local.world import World
from flowless.runtime.context import CALLER
from flowless.runtime.run import Run

latest_runs: ContextVar[list[Run]] = ContextVar("latest_runs")
"""Those of this thread's last call of a function."""
_answering: ContextVar[list[Entry] | None] = ContextVar("answering", default=None)
"""The runs of the request that this thread is serving. Its status is part of how they ended."""


class DevHost(LocalHost):
    def __init__(self, function: Function, world: World, journal: Journal, waits: QueuedWaits) -> None:
        self._recorder = Recorder()
        super().__init__(function, world)
        self._journal = journal
        self._queued_waits = waits
        self._id = flow_id(function.service.name, function.name)
        self._entries: dict[Run, Entry] = {}
        self.record_request = lambda title, request: record_call(Call(title, request, None, 0))

    def wire(self, env: dict[str, str]) -> None:
        super().wire(env)
        self._recorder.attach(self)

    def handle(self, event: Any, context: Any) -> Any:
        runs: list[Run] = []
        latest_runs.set(runs)
        try:
            return super().handle(event, context)
        finally:
            for run in runs:
                _drop_data(run)

    def begin(self, run: Run) -> None:
        super().begin(run)
        latest_runs.get([]).append(run)
        entry = self._entries[run] = Entry(self._id, self.function, self._recorder.begin(run))
        self._journal.begin(entry)
        if run.transport is not CALLER:
            delivered = getattr(run.transport, "record", None)
            entry.group = delivered and delivered["attributes"].get("MessageGroupId")
            self._queued_waits.remove(self.function, run)

    def end(self, run: Run) -> None:
        super().end(run)
        entry = self._entries.pop(run)
        recording = self._recorder.recordings.pop(run)
        recording.finish()
        if recording.has_failures:
            for error in errors_in(run):
                # While the variables still say what is private.
                error.text = run.message.redact(error.text)
                error.__traceback__ = error.__cause__ = error.__context__ = None
        if run.transport is CALLER and (answering := _answering.get()) is not None:
            answering.append(entry)
        else:
            self._queued_waits.add(self.function, run)
            entry.close()
            self._journal.end(entry)
        # A request has a line of its own.
        if not self.function.needs.synchronous:
            took = (time.time() - run.started) * 1000
            console.say(f"{self.function.name} {ending_of(run)} ({took:.1f} ms)")


def serve_request(gateway: Gateway, request: Request, journal: Journal) -> Response:
    """Answer it, and tell the journal of its run, or else of why it had none."""
    entries: list[Entry] = []
    token = _answering.set(entries)
    status = None
    try:
        response = gateway.request(*request)
        status = response.status
    finally:
        _answering.reset(token)
        for entry in entries:
            entry.close(request, status)
            journal.end(entry)
    if response.status >= 400 and not entries:
        journal.refuse(_refusal(gateway, request, response))
    return response


def _refusal(gateway: Gateway, request: Request, response: Response) -> dict[str, Any]:
    # Without the query, which may hold a token.
    path = request.target.partition("?")[0]
    match = gateway.match(request.method, unquote(path))
    reason = response.header("x-error-cause") or response.body.decode(errors="replace")
    return {
        "ts": int(time.time() * 1000),
        "flow": match and flow_id(match.function.service.name, match.function.name),
        "request": f"{request.method} {gateway.printable_path(request.method, path)}"[:300],
        "status": response.status,
        "reason": reason[:500] if match or response.status != 404 else "no flow serves this path",
    }


def _drop_data(run: Run) -> None:
    """The journal holds a run for a while, and must not hold megabytes of bodies with it."""
    if not run.outcome:
        # A plugin raised something like SystemExit, and the journal would wait for the end for ever.
        run.finish("cancel", None)
    run.message.set_body(None)
    run.message.vars = {}
    run.transport, run.answer = CALLER, None
    vars(run).pop("progress", None)
    # The trace and its lane hold each other too.
    run.message.lane.record = None
    run.break_cycles()
