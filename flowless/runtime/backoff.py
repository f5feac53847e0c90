"""How long to wait before trying again."""

from __future__ import annotations

import time
from os import urandom

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

_LONGEST_PAUSE = 5.0


def exponential(retries: int, first: float, longest: float = float("inf"), growth: int = 2) -> float:
    """`first` after no retry, and `growth` times as long after each one, up to `longest`."""
    return float(min(first * growth ** min(retries, 64), longest))


def jittered(seconds: float, least: float = 0, most: float = 1) -> float:
    """A random share of the time, so that those who failed together do not come back together."""
    # Importing `random` would add a millisecond to a cold start.
    return seconds * (least + (most - least) * urandom(1)[0] / 256)


def attempts_within(seconds: float) -> Iterator[None]:
    """Yields once for each attempt to write a contended item, with random pauses, until the time is up.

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
        time.sleep(jittered(min(ceiling, left / 2)))
