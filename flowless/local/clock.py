"""A clock on which waiting takes no time."""

from __future__ import annotations

import threading
import time


class SkippingClock:
    """Real time plus all that has been skipped."""

    def __init__(self) -> None:
        self.skipped = 0.0
        self.skips = True
        """Whether `sleep` returns at once."""
        self._lock = threading.Lock()

    def time(self) -> float:
        return time.time() + self.skipped

    def time_ns(self) -> int:
        return time.time_ns() + round(self.skipped * 1e9)

    def advance(self, seconds: float) -> None:
        with self._lock:
            self.skipped += max(seconds, 0)

    def sleep(self, seconds: float, /) -> None:
        if self.skips:
            self.advance(seconds)
        else:
            time.sleep(seconds)
