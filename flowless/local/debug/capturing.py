"""Records the runs of one `flowless invoke`, for a case to be made of them."""

from __future__ import annotations

from collections.abc import Set

from flowless.compiler.service import Function
from flowless.language.problems import UserError
from flowless.local.debug.recorder import Recorder
from flowless.local.debug.records import record_of
from flowless.local.debug.saving import RecordedRuns
from flowless.local.host import LocalHost
from flowless.local.world import World
from flowless.runtime.run import Run


class Capture:
    def __init__(self, world: World, function: Function) -> None:
        """Make it before the function's host is made."""
        self._function = function
        self._recorder = Recorder()
        make, previous_on_run = world.make_host, world.on_run

        def make_host(made: Function) -> LocalHost:
            host = make(made)
            if made is function:
                self._recorder.attach(host)
            return host

        def on_run(run: Run) -> None:
            previous_on_run(run)
            if run.invocation.host.flow.name == function.name:
                self._recorder.begin(run)

        world.make_host, world.on_run = make_host, on_run

    def recorded_runs(self, mocked: Set[str]) -> RecordedRuns:
        """Of the first run, and those that went on from it."""
        first, *later = self._recorder.recordings.values()
        if first.run.is_resumed:
            raise UserError("this message goes on in mid-flow, and a case has to start at the top")
        recordings = [first, *(each for each in later if each.run.is_resumed)]
        error, started = recordings[-1].run.error, first.run.deadline - first.run.allowed
        records = list(map(record_of, recordings))
        return RecordedRuns(self._function, records, started, error.text if error else None, mocked=mocked)
