"""Tumbling windows of time."""

from __future__ import annotations

from flowless.plugin import SECOND, Duration, Expr, FlowError, Message, Setting, Settings
from flowless.plugin.content import Timestamp
from flowless.plugin.limits import LONGEST_TIMEOUT

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Annotated


class Window(Settings):
    """size: The length of each window. Windows are counted from midnight UTC on 1 January 1970.
    offset: Moves the start of every window later by this much.
    allowedLateness: How long a window stays open after its end.
    timestamp: The message's own time: a timestamp, RFC 3339 text or Unix seconds. By default, its arrival.
    """

    size: Annotated[Duration, Setting(least=1, most=LONGEST_TIMEOUT)]
    offset: Duration = Duration(0)
    allowed_lateness: Annotated[Duration, Setting(most=LONGEST_TIMEOUT)] = Duration(0)
    timestamp: Expr | None = None


def window_of(window: Window, message: Message) -> tuple[int, int]:
    """The start and the end, in Unix nanoseconds."""
    now = message.now()
    moment = _nanoseconds(window.timestamp(message)) if window.timestamp else now
    if moment > now + LONGEST_TIMEOUT * SECOND:
        raise FlowError("aggregate window timestamp: it is more than 14 days ahead; a number counts seconds")
    size, offset = round(window.size * SECOND), round(window.offset * SECOND)
    start = moment - (moment - offset) % size
    return start, start + size


def window_vars(start: int, end: int) -> dict[str, str]:
    return {"windowStart": str(Timestamp(start)), "windowEnd": str(Timestamp(end))}


def _nanoseconds(value: object) -> int:
    if isinstance(value, int | float) and not isinstance(value, bool):
        return round(value * SECOND)
    from datetime import datetime

    try:
        moment = datetime.fromisoformat(value if isinstance(value, str) else "")
    except ValueError:
        moment = None
    if moment is None or moment.tzinfo is None:
        wanted = "a timestamp, RFC 3339 text with its zone, or Unix seconds"
        raise FlowError(f"aggregate window timestamp: must be {wanted}, but is {str(value)[:60]!r}")
    return int(moment.replace(microsecond=0).timestamp()) * SECOND + moment.microsecond * 1000
