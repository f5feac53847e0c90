"""The plan of the `cron` source."""

from __future__ import annotations

from flowless.components.cron.queued import through_queue
from flowless.plugin.planning import Expression, Period, Site, check_timezone, read_schedule


def plan(site: Site, *, schedule: str, timezone: str, payload: Expression | None) -> None:
    key, needs = "timezone", site.needs.schedules
    try:
        zone = timezone and check_timezone(timezone)
        key = "schedule"
        needs.fire_on(read_schedule(schedule, zone), site)
    except ValueError as error:
        site.problem(f'cron {key} "{site.settings[key]}": {error}', key)
        return
    if needs.missed_minutes:
        site.provide(missed_minutes=needs.missed_minutes)
    if payload:
        site.provide(payload_source=payload.source)
    if (fired := needs.schedule) and not fired.is_in_minutes:
        site.provide(within_minute=fired.length if isinstance(fired, Period) else fired.seconds)
    site.later(_choose_transport)


def _choose_transport(site: Site) -> None:
    # A block that waits gives the flow an internal queue.
    if site.needs.queues.own:
        site.provide(through_queue=through_queue)
