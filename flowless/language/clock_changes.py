"""Keeps a schedule whole when the clocks change.

EventBridge Scheduler skips a time that the clocks leave out, and takes a repeated one once. So a poll would
pause for an hour in autumn, and a nightly job would miss a night in spring.
"""

from __future__ import annotations

from bisect import bisect_left
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import cache
from itertools import pairwise
from zoneinfo import ZoneInfo

from flowless.language.schedule import DAY, HOUR, MONTH, WEEKDAY, Calendar

# Fixed, so that a template does not depend on the day on which it is made.
_FIRST, _LAST = (int(datetime(year, 1, 1, tzinfo=UTC).timestamp()) for year in (2026, 2076))
_WEEK = 7 * 86400


def in_utc_if_hourly(calendar: Calendar) -> Calendar:
    """One that fires in every hour needs no zone, and UTC's clocks never change."""
    fields = (calendar.hours, calendar.days, calendar.months, calendar.weekdays)
    if fields != (HOUR.every, DAY.every, MONTH.every, WEEKDAY.every):
        return calendar
    offsets = {offset for _, *pair in _changes(calendar.timezone) for offset in pair}
    shifted = {tuple(sorted((minute - by // 60) % 60 for minute in calendar.minutes)) for by in offsets}
    return replace(calendar, minutes=shifted.pop(), timezone="UTC") if len(shifted) == 1 else calendar


@cache
def missed_minutes(calendar: Calendar) -> tuple[int, ...]:
    """The Unix times of the minutes in which it must fire, and Scheduler does not."""
    missed = []
    for change, before, after in _changes(calendar.timezone):
        for time in range(change, change + abs(after - before), 60):
            shown = _wall_clock(time, after)
            if after < before:
                is_missed = _matches(calendar, shown) and _is_poll(calendar, shown)
            else:
                is_missed = _matches(calendar, _wall_clock(time, before)) and not _matches(calendar, shown)
            if is_missed:
                missed.append(time)
    return tuple(missed)


def covering(minutes: tuple[int, ...]) -> Calendar:
    """A calendar in UTC that fires in all these minutes, and in few others."""
    times = [_wall_clock(minute, 0) for minute in minutes]

    def values(field: str) -> tuple[int, ...]:
        return tuple(sorted({getattr(time, field) for time in times}))

    return Calendar(
        (0,), values("minute"), values("hour"), values("day"), values("month"), WEEKDAY.every, "UTC"
    )


def _is_poll(calendar: Calendar, time: datetime) -> bool:
    """Whether it goes on in the next hour, so that a pause would be a gap. Two times a day are two jobs."""
    return (time.hour + 1) % 24 in calendar.hours and len(calendar.hours) * len(calendar.minutes) > 2


def _matches(calendar: Calendar, time: datetime) -> bool:
    return (
        time.minute in calendar.minutes
        and time.hour in calendar.hours
        and time.day in calendar.days
        and time.month in calendar.months
        and time.isoweekday() % 7 in calendar.weekdays
    )


def _wall_clock(time: int, offset: int) -> datetime:
    return datetime.fromtimestamp(time + offset, UTC)


@cache
def _changes(timezone: str) -> list[tuple[int, int, int]]:
    """When the zone's offset changes, with its seconds before and after. The first entry changes nothing."""
    zone = ZoneInfo(timezone)

    def offset(time: int) -> int:
        return int((datetime.fromtimestamp(time, zone).utcoffset() or timedelta()).total_seconds())

    changes = [(_FIRST, offset(_FIRST), offset(_FIRST))]
    for start, end in pairwise(range(_FIRST, _LAST, _WEEK)) if timezone != "UTC" else ():
        if (after := offset(end)) != changes[-1][2]:
            change = start + bisect_left(range(start, end), True, key=lambda time: offset(time) == after)
            changes.append((change, changes[-1][2], after))
    return changes
