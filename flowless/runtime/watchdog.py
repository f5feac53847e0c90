"""Ends runs at their deadline where a signal cannot: on other threads than the main one."""

from __future__ import annotations

import sys
import threading
import time
from contextlib import contextmanager

from flowless.runtime.errors import Timeout
from flowless.runtime.fragile import Lock, is_fragile

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

_TICK = 0.05
_AGAIN = 2
"""Seconds until the timeout is raised again. Python discards an exception that lands in a finalizer."""
_TIME_TO_UNWIND = 0.1
_STARTING = (vars(threading)["_limbo"] if sys.version_info < (3, 12) else {}).keys()
"""In Python 3.11 a new thread has its starter's id at first. It would die in its place, and hang it."""
_LONGEST_START = 1
"""Seconds. A timeout in the midst of `Thread.start` leaves a thread that is starting for ever."""


class _Alarm:
    __slots__ = ("due", "first_raised", "shields")

    def __init__(self, due: float) -> None:
        self.due = due
        self.shields = 0
        self.first_raised = 0.0


class ThreadWatchdog:
    def __init__(self) -> None:
        self.shield = _Shield(self)
        """Inside `with shield:` the thread is not interrupted. A timeout that falls due comes at its end."""
        self._alarms: dict[int, _Alarm] = {}
        """By thread."""
        self._lock = Lock()
        self._watching = False
        self._pauses = 0
        self._paused_at = 0.0
        self._starting_since: dict[object, float] = {}

    def arm(self, seconds: float) -> None:
        if seconds <= 0:
            raise Timeout
        with self._lock:
            self._alarms[threading.get_ident()] = _Alarm(time.monotonic() + seconds)
            if not self._watching:
                self._watching = True
                threading.Thread(target=self._watch, name="flowless-watchdog", daemon=True).start()

    def disarm(self) -> None:
        """The timeout can interrupt this call too, so it is made again as the run ends."""
        with self._lock:
            self._alarms.pop(threading.get_ident(), None)

    def is_stuck(self, thread: int | None) -> bool:
        """Whether the thread has had its timeout, and has not ended its run since."""
        alarm = self._alarms.get(thread or 0)
        return bool(alarm and 0 < alarm.first_raised < time.monotonic() - _TIME_TO_UNWIND)

    @contextmanager
    def paused(self) -> Iterator[None]:
        """No thread's deadline comes nearer meanwhile. For use inside the shield."""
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
                    for alarm in self._alarms.values():
                        alarm.due += time.monotonic() - self._paused_at

    def cover(self, layers: int) -> None:
        with self._lock:
            if alarm := self._alarms.get(threading.get_ident()):
                alarm.shields += layers
                if self._is_due(alarm):
                    alarm.due = time.monotonic() + _AGAIN
                    raise Timeout

    def _is_due(self, alarm: _Alarm) -> bool:
        return not alarm.shields and not self._pauses and alarm.due <= time.monotonic()

    def _watch(self) -> None:
        while True:
            time.sleep(_TICK)
            with self._lock:
                if not self._alarms:
                    self._watching = False
                    return
                for thread, alarm in self._alarms.items():
                    if self._is_due(alarm) and _interrupt(thread, self._never_started()):
                        alarm.due = time.monotonic() + _AGAIN
                        alarm.first_raised = alarm.first_raised or time.monotonic()

    def _never_started(self) -> set[object]:
        now = time.monotonic()
        self._starting_since = {thread: self._starting_since.get(thread, now) for thread in list(_STARTING)}
        return {thread for thread, since in self._starting_since.items() if now > since + _LONGEST_START}


def _interrupt(thread: int, never_started: set[object]) -> bool:
    import ctypes

    target, timeout = ctypes.c_ulong(thread), ctypes.py_object(Timeout)
    raise_in = ctypes.pythonapi.PyThreadState_SetAsyncExc
    if is_fragile(sys._current_frames().get(thread)):
        return False
    # No call stands between the test and the raise, so no other thread can run between them.
    if not never_started >= _STARTING:
        return False
    raise_in(target, timeout)
    return True


class _Shield:
    # Not a generator, which a timeout that came just before could leave half entered.
    def __init__(self, watchdog: ThreadWatchdog) -> None:
        self._cover = watchdog.cover

    def __enter__(self) -> None:
        self._cover(1)

    def __exit__(self, *_: object) -> None:
        self._cover(-1)


WATCHDOG = ThreadWatchdog()
