"""Frees each run's data once its source is done with it.

A run and its message refer to each other, as do an error and the frames that it left. Python's collector
would find them, but it goes by the number of objects, so hundreds of large bodies could pile up first.
"""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from flowless.runtime.run import Run

_BETWEEN_COLLECTIONS = 0.005
"""Seconds of running. They can leave only megabytes behind, and a collection takes a hundredth of that."""


class Sweeper:
    def __init__(self) -> None:
        self._runs: list[Run] = []
        self._busy = 0.0
        self._ended = 0.0

    def take(self, run: Run, ended: float) -> None:
        """The run has its outcome, which its source has yet to read."""
        self._runs.append(run)
        # An invocation can have thousands of runs, and its time counts once.
        self._busy += ended - max(run.invocation.started, self._ended)
        self._ended = ended

    def sweep(self) -> None:
        while self._runs:
            run = self._runs.pop()
            run.break_cycles()
            # The run itself is held until its events are out.
            run.message.set_body(None)
        if self._busy > _BETWEEN_COLLECTIONS:
            # For the cycles that blocks and libraries make. They are young, and a full collection is slow.
            self._busy = 0.0
            import gc

            gc.collect(1)
