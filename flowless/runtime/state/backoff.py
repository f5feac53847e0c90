"""Spaces out the attempts of writers that compete for one item."""

from __future__ import annotations

import time
from random import random

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

_LONGEST_PAUSE = 5.0


def attempts_within(seconds: float) -> Iterator[None]:
    """Yields once for each attempt, with a random pause in between, until the time is up.

    The other writers take real time, even where a local run's clock skips.
    """
    deadline, ceiling = time.monotonic() + seconds, 0.0
    while True:
        began = time.monotonic()
        yield
        now = time.monotonic()
        took, left = now - began, deadline - now
        if left < took:
            return
        # A writer loses to any other that finishes during its attempt, so slow attempts need more room.
        ceiling = min(2 * max(ceiling, took), _LONGEST_PAUSE)
        time.sleep(random() * min(ceiling, left / 2))
