"""Reads the time that an expression gave."""

from flowless.runtime.errors import FlowError
from flowless.runtime.scalars import SECOND


def nanoseconds_of(value: object, setting: str) -> int:
    if isinstance(value, int | float) and not isinstance(value, bool):
        return round(value * SECOND)
    from datetime import datetime

    try:
        moment = datetime.fromisoformat(value if isinstance(value, str) else "")
    except ValueError:
        moment = None
    if moment is None or moment.tzinfo is None:
        wanted = "a timestamp, RFC 3339 text with its zone, or Unix seconds"
        raise FlowError(f"{setting}: must be {wanted}, but is {str(value)[:60]!r}")
    return int(moment.replace(microsecond=0).timestamp()) * SECOND + moment.microsecond * 1000
