"""The schedule that fires a function."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from flowless.compiler import names
from flowless.language.clock_changes import in_utc_if_hourly, missed_minutes
from flowless.language.problems import Problems
from flowless.language.schedule import Calendar, Period, Schedule, check_timezone, read_schedule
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

    def plan(self, site: Site) -> None:
        """Of a cron source."""
        settings = site.settings
        key = "timezone"
        try:
            timezone = settings.timezone and check_timezone(settings.timezone)
            key = "schedule"
            schedule = read_schedule(settings.schedule, timezone)
        except ValueError as error:
            site.problem(f'cron {key} "{settings[key]}": {error}', key)
            return
        if isinstance(schedule, Calendar):
            schedule = in_utc_if_hourly(schedule)
            self.missed_minutes = missed_minutes(schedule)
        self.schedule = schedule
        if self.missed_minutes:
            site.provide(missed_minutes=self.missed_minutes)
        site.needs.timeout = RUN_SECONDS
        if settings.payload:
            site.provide(payload_source=settings.payload.source)
        if not schedule.is_in_minutes:
            site.needs.queues.own_queue(site)
            site.provide(within_minute=schedule.length if isinstance(schedule, Period) else schedule.seconds)


def failed_ticks_name(function: Function) -> str:
    service = function.service
    return names.readable_name(service.name, service.stage, function.name, "failed-ticks", limit=80)


def finish(service: Service, problems: Problems) -> None:
    for function in service.functions.values():
        if function.needs.schedules.schedule:
            if function.needs.queues.own:
                function.needs.modules.add("flowless.runtime.queues.own")
            else:
                function.config["failedTicks"] = failed_ticks_name(function)
                function.needs.state.use_table(CLAIMS, *claims.ACTIONS)
