"""A clock on which waiting takes no time."""

from __future__ import annotations

import threading
import time

from flowless.runtime.threads import Worker

_POLL = 0.0001


class SkippingClock:
    """Real time plus all that has been skipped."""

    def __init__(self, start: float | None = None, *, frozen: bool = False) -> None:
        """It reads `start` now, in seconds since 1970. A `frozen` clock moves only when it skips."""
        self.skipped = 0.0
        self.skips = True
        """Whether `sleep` returns at once."""
        self._frozen = frozen
        self._made = time.time_ns()
        # To the microsecond, which is all that a float holds of today's times.
        self._start = self._made if start is None else round(start * 1e6) * 1000
        self._lock = threading.RLock()

    def time(self) -> float:
        if self._frozen or self._start != self._made:
            return self.time_ns() / 1e9
        return time.time() + self.skipped

    def time_ns(self) -> int:
        elapsed = 0 if self._frozen else time.time_ns() - self._made
        return self._start + elapsed + round(self.skipped * 1e6) * 1000

    def advance(self, seconds: float) -> None:
        if seconds > 0:
            with self._lock:
                self.skipped += max(seconds, 1e-6)

    def sleep(self, seconds: float, /) -> None:
        if not self.skips:
            time.sleep(seconds)
        elif isinstance(worker := threading.current_thread(), Worker):
            self._sleep_beside_others(worker, seconds)
        else:
            self.advance(seconds)

    def _sleep_beside_others(self, worker: Worker, seconds: float) -> None:
        """Waits that overlap must not add up, so time skips only while no worker has anything to do."""
        until = worker.wakes_at = self.time() + seconds
        real_end = time.monotonic() + seconds
        while (now := self.time()) < until:
            wakings = [each.wakes_at for each in worker.group.leaves()]
            target = until if time.monotonic() > real_end else min(wakings)
            if target > now:
                with self._lock:
                    self.advance(target - self.time())
            else:
                time.sleep(_POLL)
        worker.wakes_at = 0.0
