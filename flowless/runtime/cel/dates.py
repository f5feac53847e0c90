"""The calendar: reading timestamps, and the parts of a timestamp or duration."""

from __future__ import annotations

import re
from datetime import UTC, datetime, timedelta, tzinfo

from flowless.runtime.cel.convert import cannot_convert
from flowless.runtime.cel.times import Duration, Timestamp
from flowless.runtime.scalars import SECOND

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_ONE_SECOND = timedelta(seconds=1)
_RFC_3339 = re.compile(r"(\d{4}-\d\d-\d\d)[Tt](\d\d:\d\d:\d\d)(?:\.(\d+))?([Zz]|[-+]\d\d:[0-5]\d)", re.ASCII)
_PARTS: dict[str, Callable[[datetime], int]] = {
    "getFullYear": lambda moment: moment.year,
    "getMonth": lambda moment: moment.month - 1,
    "getDate": lambda moment: moment.day,
    "getDayOfMonth": lambda moment: moment.day - 1,
    "getDayOfWeek": lambda moment: moment.isoweekday() % 7,
    "getDayOfYear": lambda moment: moment.timetuple().tm_yday - 1,
    "getHours": lambda moment: moment.hour,
    "getMinutes": lambda moment: moment.minute,
    "getSeconds": lambda moment: moment.second,
    "getMilliseconds": lambda moment: moment.microsecond // 1000,
}
_UNITS = {
    "getHours": 3600 * SECOND,
    "getMinutes": 60 * SECOND,
    "getSeconds": SECOND,
    "getMilliseconds": 10**6,
}


def to_timestamp(value: Any) -> Timestamp:
    if type(value) is Timestamp:
        return value
    if type(value) is int:
        return Timestamp(value * SECOND)
    if not (match := _RFC_3339.fullmatch(value)):
        raise cannot_convert(value, "timestamp", 'write RFC 3339, as in "2027-01-02T15:04:05Z"')
    day, clock, fraction, offset = match.groups("")
    try:
        moment = datetime.fromisoformat(f"{day}T{clock}{offset.upper()}")
    except ValueError as error:
        raise cannot_convert(value, "timestamp", str(error)) from None
    return Timestamp((moment - EPOCH) // _ONE_SECOND * SECOND + int(fraction[:9].ljust(9, "0")))


def to_datetime(timestamp: Timestamp) -> datetime:
    return EPOCH + timedelta(microseconds=timestamp.value // 1000)


def part(value: Timestamp | Duration, name: str, zone: tzinfo | None = None) -> int:
    """A calendar field of a timestamp, or the whole length of a duration in one unit."""
    if isinstance(value, Duration):
        return abs(value.value) // _UNITS[name] * (-1 if value.value < 0 else 1)  # type: ignore[no-any-return]
    moment = to_datetime(value)
    return _PARTS[name](moment.astimezone(zone) if zone else moment)
