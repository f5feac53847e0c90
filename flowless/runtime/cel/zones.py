"""The parts of a timestamp in a time zone."""

from __future__ import annotations

import re
from datetime import timedelta, timezone, tzinfo
from functools import lru_cache
from zoneinfo import ZoneInfo

# zoneinfo falls back on this package, which a bundle must therefore carry.
import tzdata  # noqa: F401

from flowless.runtime.cel.dates import part
from flowless.runtime.cel.kinds import brief
from flowless.runtime.cel.times import Timestamp
from flowless.runtime.errors import EvaluationError


@lru_cache(maxsize=64)
def zone_named(name: str) -> tzinfo:
    if match := re.fullmatch(r"([-+]?)([01]?[0-9]|2[0-3]):([0-5][0-9])", name):
        offset = timedelta(hours=int(match[2]), minutes=int(match[3]))
        return timezone(-offset if match[1] == "-" else offset)
    try:
        return ZoneInfo(name or "UTC")
    except (KeyError, ValueError, OSError):
        raise EvaluationError(f'unknown time zone "{brief(name)}"') from None


def part_in_zone(value: Timestamp, zone: str, name: str) -> int:
    return part(value, name, zone_named(zone))
