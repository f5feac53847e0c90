"""How long a block may wait for another system."""

from __future__ import annotations

from flowless.runtime.errors import Cancelled

TYPE_CHECKING = False
if TYPE_CHECKING:
    from flowless.runtime.message import Message

_TIME_TO_FAIL = 0.25


def seconds_for(message: Message, timeout: float | None = None) -> float:
    """Less than the run has left, so that the call gives up first and an error chain can answer."""
    if message.lane.cancelled:
        raise Cancelled("cancelled")
    left = message.run.time_left()
    seconds = max(left - _TIME_TO_FAIL, left / 2, 0.001)
    return min(seconds, timeout or seconds)
