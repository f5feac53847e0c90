"""Ends local runs at their deadline. They may be on any thread, so a signal will not do."""

from __future__ import annotations

import ctypes
import threading
import time

from flowless.runtime.errors import Timeout

_TICK = 0.05


class ThreadWatchdog:
    def __init__(self) -> None:
        self._deadlines: dict[int, float | None] = {}
        """By thread. None once it has rung."""
        self._lock = threading.Lock()
        self._watching = False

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
            if self._deadlines.pop(thread, 0) is None:
                _raise_in(thread, None)

    def _watch(self) -> None:
        while True:
            time.sleep(_TICK)
            with self._lock:
                if not self._deadlines:
                    self._watching = False
                    return
                for thread, deadline in self._deadlines.items():
                    if deadline is not None and deadline <= time.monotonic():
                        self._deadlines[thread] = None
                        _raise_in(thread, ctypes.py_object(Timeout))


def _raise_in(thread: int, exception: object) -> None:
    """None withdraws an exception that the thread has not met yet."""
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), exception)
