"""The event that fires a cron flow."""

from __future__ import annotations

import json

from flowless.runtime.utc import utc_text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from flowless.runtime.errors import FlowError
    from flowless.runtime.host import Host

TICK = "flowless.tick"
VERSION = 2
"""Version 1 differs only in how its sends' ids are derived: see `Context.ids`."""
CLAIMS = "tick#"
"""The items of a flow without an internal queue: its ticks that have run, and the sends of a failed one."""

SCHEDULER_INPUT = {TICK: VERSION, "time": "<aws.scheduler.scheduled-time>"}
CLOCK_CHANGE = "clockChange"
"""Marks the event of the second schedule, which fires on each day on which the clocks may change."""


def single_tick(at: float) -> dict[str, Any]:
    """The event for one run, now, whereas Scheduler's stands for every tick in its minute."""
    return {TICK: VERSION, "time": utc_text(at), "single": True}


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


def version_of(event: Any) -> int:
    return 1 if isinstance(event, dict) and event.get(TICK) == 1 else VERSION


def failure_record(tick: int, version: int, host: Host, error: FlowError) -> str:
    """A dead letter for a run that no retry would mend, in the form that Lambda gives to the others."""
    record = {
        "version": "1.0",
        "timestamp": utc_text(host.clock.time()),
        "requestContext": {"condition": "LogicalError", "approximateInvokeCount": 1},
        "requestPayload": {TICK: version, "time": utc_text(tick)},
        "responsePayload": {"errorType": "FlowError", "errorMessage": error.text[:2000]},
    }
    return json.dumps(record)
