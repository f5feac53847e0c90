"""Ends local runs at their deadline. They may be on any thread, so a signal will not do."""

from __future__ import annotations

import ctypes
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from flowless.runtime.errors import Timeout

_TICK = 0.05
_AGAIN = 2
"""Seconds to the next ring. Python discards an exception that lands in a finalizer."""


class ThreadWatchdog:
    def __init__(self) -> None:
        self._deadlines: dict[int, float] = {}
        """By thread."""
        self._rung: set[int] = set()
        self._lock = threading.Lock()
        self._watching = False
        self._pauses = 0
        self._paused_at = 0.0

    def arm(self, seconds: float) -> None:
        if seconds <= 0:
            raise Timeout
        with self._lock:
            self._deadlines[threading.get_ident()] = time.monotonic() + seconds
            if not self._watching:
                self._watching = True
                threading.Thread(target=self._watch, name="flowless-watchdog", daemon=True).start()

    def disarm(self) -> None:
        thread = threading.get_ident()
        with self._lock:
            self._deadlines.pop(thread, None)
            if thread in self._rung:
                self._rung.remove(thread)
                _raise_in(thread, None)

    @contextmanager
    def paused(self) -> Iterator[None]:
        """No deadline comes nearer meanwhile."""
        with self._lock:
            if not self._pauses:
                self._paused_at = time.monotonic()
            self._pauses += 1
        try:
            yield
        finally:
            with self._lock:
                self._pauses -= 1
                if not self._pauses:
                    for thread, deadline in self._deadlines.items():
                        self._deadlines[thread] = deadline + time.monotonic() - self._paused_at

    def _watch(self) -> None:
        while True:
            time.sleep(_TICK)
            with self._lock:
                if not self._deadlines:
                    self._watching = False
                    return
                for thread, deadline in self._deadlines.items():
                    if not self._pauses and deadline <= time.monotonic():
                        self._deadlines[thread] = time.monotonic() + _AGAIN
                        self._rung.add(thread)
                        _raise_in(thread, ctypes.py_object(Timeout))


def _raise_in(thread: int, exception: object) -> None:
    """None withdraws an exception that the thread has not met yet."""
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), exception)
