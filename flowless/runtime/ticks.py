"""The event that fires a cron flow."""

from __future__ import annotations

import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

TICK = "flowless.tick"
VERSION = 1

SCHEDULER_INPUT = {TICK: VERSION, "time": "<aws.scheduler.scheduled-time>"}


def single_tick(at: float) -> dict[str, Any]:
    """The event for one run, now, whereas Scheduler's stands for every tick in its minute."""
    return {TICK: VERSION, "time": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(at)), "single": True}


def read_tick(event: Any, now: float) -> tuple[int, bool]:
    """The scheduled time, or the current minute if none can be read; and whether it is a single tick."""
    from datetime import datetime

    try:
        return int(datetime.fromisoformat(event["time"]).timestamp()), event.get("single") is True
    except (KeyError, TypeError, ValueError):
        return int(now // 60 * 60), False


def seconds_within(minute: int, rule: int | tuple[int, ...]) -> list[int]:
    """When, after the start of the minute, a period in seconds or a field of seconds fires."""
    return list(range(-minute % rule, 60, rule) if isinstance(rule, int) else rule)
