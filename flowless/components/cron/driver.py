"""Fires schedules in real time."""

from __future__ import annotations

import threading
import time

from flowless.plugin.dev import World, fire, firings
from flowless.plugin.planning import Function

_LONGEST_WAIT = 1.0
"""A wait does not count the time that a laptop sleeps."""
_TOO_LATE = 5.0
_STARTED = time.time()
"""Periods count from here, so that a reload does not put off the next tick."""


def drive(world: World, function: Function, stopped: threading.Event) -> None:
    for due in firings(function, time.time(), _STARTED):
        while (wait := due - time.time()) > 0:
            if stopped.wait(min(wait, _LONGEST_WAIT)):
                return
        # A laptop that wakes up does not run the ticks that it slept through.
        if -wait < _TOO_LATE:
            threading.Thread(target=fire, args=(world, function, due), daemon=True).start()
