"""Gives runs back the time that the stand-in for AWS takes to load, which they would not spend in Lambda."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from flowless.runtime.host import Clock
    from flowless.runtime.run import Run
    from flowless.runtime.watchdog import ThreadWatchdog


class Overhead:
    def __init__(self, clock: Clock, watchdog: ThreadWatchdog) -> None:
        self.runs: set[Run] = set()
        """Those under way."""
        self._clock = clock
        self._watchdog = watchdog
        self._lock = threading.Lock()
        self._extended_until = 0.0

    @contextmanager
    def uncounted(self) -> Iterator[None]:
        with self._watchdog.shield:
            started, on_the_clock = time.monotonic(), self._clock.time()
            with self._watchdog.paused():
                yield
            self._extend_deadlines(started, on_the_clock)

    def _extend_deadlines(self, started: float, on_the_clock: float) -> None:
        with self._lock:
            now = time.monotonic()
            # Loads can overlap, and a frozen clock has lost nothing.
            seconds = min(now - max(started, self._extended_until), self._clock.time() - on_the_clock)
            self._extended_until = now
            for run in self.runs.copy():
                run.deadline += seconds
                run.invocation.deadline += seconds
