"""Tumbling windows of time."""

from __future__ import annotations

from flowless.plugin import SECOND, Duration, Expr, FlowError, Message, Setting, Settings
from flowless.plugin.content import Timestamp, nanoseconds_of
from flowless.plugin.limits import LONGEST_TIMEOUT

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Annotated


class Window(Settings):
    """size: The length of each window. Windows are counted from midnight UTC on 1 January 1970. Each includes
        its start, and not its end.
    offset: Moves the start of every window later by this much.
    allowedLateness: How long a window stays open after its end.
    timestamp: The message's own time: a timestamp, RFC 3339 text or Unix seconds. The message is late if that
        time's window has closed. By default a message goes by its arrival, and joins the next window if its
        own closes meanwhile.
    """

    size: Annotated[Duration, Setting(least=1, most=LONGEST_TIMEOUT)]
    offset: Duration = Duration(0)
    allowed_lateness: Annotated[Duration, Setting(most=LONGEST_TIMEOUT)] = Duration(0)
    timestamp: Expr | None = None


def window_of(window: Window, message: Message) -> tuple[int, int]:
    """The start and the end, in Unix nanoseconds."""
    now = message.now()
    moment = (
        nanoseconds_of(window.timestamp(message), "aggregate window timestamp") if window.timestamp else now
    )
    if moment > now + LONGEST_TIMEOUT * SECOND:
        raise FlowError("aggregate window timestamp: it is more than 14 days ahead; a number counts seconds")
    size, offset = round(window.size * SECOND), round(window.offset * SECOND)
    start = moment - (moment - offset) % size
    return start, start + size


def window_vars(start: int, end: int) -> dict[str, str]:
    return {"windowStart": str(Timestamp(start)), "windowEnd": str(Timestamp(end))}
