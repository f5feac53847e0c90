"""The host of a function under `dev`: it reports its runs to the journal and the terminal."""

from __future__ import annotations

import time
from contextvars import ContextVar
from typing import Any

from flowless.compiler.diagram.service_map import flow_id
from flowless.compiler.service import Function
from flowless.local.dev import console
from flowless.local.dev.journal import Journal
from flowless.local.endings import ending_of, errors_in
from flowless.local.host import LocalHost
from flowless.local.world import World
from flowless.runtime.context import CALLER, Progress
from flowless.runtime.run import Run

latest_runs: ContextVar[list[Run]] = ContextVar("latest_runs")
"""Those of this thread's last call of a function."""


class DevHost(LocalHost):
    def __init__(self, function: Function, world: World, journal: Journal) -> None:
        super().__init__(function, world)
        self._journal = journal
        self._id = flow_id(function.service.name, function.name)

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
        self._journal.begin(self._id, run)

    def end(self, run: Run) -> None:
        super().end(run)
        if run.error:
            self._journal.count_failure(self._id)
        # A request has a line of its own.
        if not self.function.needs.synchronous:
            took = (time.time() - run.started) * 1000
            console.say(f"{self.function.name} {ending_of(run)} ({took:.1f} ms)")


def _drop_data(run: Run) -> None:
    """The journal holds a run for a while, and must not hold megabytes of bodies with it."""
    if not run.outcome:
        # A plugin raised something like SystemExit, and the journal would wait for the end for ever.
        run.finish("cancel", None)
    for error in (*errors_in(run), run.error):
        if error:
            # While the variables still say what is private.
            error.text = run.message.redact(error.text)
            error.__traceback__ = error.__cause__ = error.__context__ = None
    run.message.set_body(None)
    run.message.vars = {}
    run.transport, run.progress, run.answer = CALLER, Progress(), None
    # The trace and its lane hold each other too.
    run.message.lane.record = None
    run.untie()
