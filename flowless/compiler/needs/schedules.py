"""The schedule that fires a function."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from flowless.compiler import names
from flowless.language.clock_changes import in_utc_if_hourly, missed_minutes
from flowless.language.problems import Problems
from flowless.language.schedule import Calendar, Schedule
from flowless.runtime.state import claims
from flowless.runtime.ticks import CLAIMS

if TYPE_CHECKING:
    from flowless.compiler.service import Function, Service
    from flowless.compiler.site import Site

RUN_SECONDS = 299
"""Nobody waits for a scheduled run, so it gets five minutes unless `aws.timeout` says otherwise."""


@dataclass
class ScheduleNeeds:
    schedule: Schedule | None = None
    """As Scheduler is given it."""
    missed_minutes: tuple[int, ...] = ()
    """Those that Scheduler would miss when the clocks change. A second schedule fires in them."""
    drop_succeeds: bool = True
    """Whether a dropped tick counts as a success for the staleness alarm."""

    def fire_on(self, schedule: Schedule, site: Site) -> None:
        """For the plan of a source."""
        if isinstance(schedule, Calendar):
            schedule = in_utc_if_hourly(schedule)
            self.missed_minutes = missed_minutes(schedule)
        self.schedule = schedule
        site.needs.timeout = RUN_SECONDS
        if not schedule.is_in_minutes:
            site.needs.queues.own_queue(site)


def failed_ticks_name(function: Function) -> str:
    service = function.service
    return names.readable_name(service.name, service.stage, function.name, "failed-ticks", limit=80)


def finish(service: Service, problems: Problems) -> None:
    for function in service.functions.values():
        if function.needs.schedules.schedule and not function.needs.queues.own:
            function.config["failedTicks"] = failed_ticks_name(function)
            function.needs.state.use_table(CLAIMS, *claims.ACTIONS)
