"""Plays EventBridge Scheduler on this machine."""

from __future__ import annotations

import heapq
import itertools
import math
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from zoneinfo import ZoneInfo

from cronsim import CronSim

from flowless.compiler.service import Function
from flowless.language.schedule import DAY, HOUR, MINUTE, MONTH, SECOND, WEEKDAY, Calendar, Period
from flowless.local.world import World
from flowless.runtime.errors import FlowError
from flowless.runtime.ticks import single_tick


def firings(function: Function, after: float, deployed: float | None = None) -> Iterator[int]:
    """The Unix times past `after` at which the function's schedule fires. Empty if it has none.

    A period of whole minutes counts from `deployed`, which is `after` by default.
    """
    match function.needs.schedules.schedule:
        case Period(length=length) as period:
            origin = math.floor(after if deployed is None else deployed) if period.is_in_minutes else 0
            yield from itertools.count(origin + (int((after - origin) // length) + 1) * length, length)
        case Calendar() as calendar:
            minutes = function.needs.schedules.missed_minutes
            missed = (minute + second for minute in minutes for second in calendar.seconds)
            yield from (time for time in heapq.merge(_matches(calendar, after), missed) if time > after)


def _matches(calendar: Calendar, after: float) -> Iterator[int]:
    """Like Scheduler, skips a time that daylight saving leaves out, and takes a repeated one once."""
    zone = ZoneInfo(calendar.timezone)
    fields = (
        SECOND.write(calendar.seconds),
        MINUTE.write(calendar.minutes),
        HOUR.write(calendar.hours),
        DAY.write(calendar.days),
        MONTH.write(calendar.months),
        WEEKDAY.write(calendar.weekdays),
    )
    for wall in CronSim(" ".join(fields), _wall_clock(after, zone)):
        time = int(wall.replace(tzinfo=zone, fold=0).timestamp())
        if _wall_clock(time, zone) == wall:
            yield time


def _wall_clock(time: float, zone: ZoneInfo) -> datetime:
    return datetime.fromtimestamp(time, zone).replace(tzinfo=None)


def fire(world: World, function: Function, at: float) -> None:
    # The run has logged its failure.
    with suppress(FlowError):
        world.host(function).call(single_tick(at))
