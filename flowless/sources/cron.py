from __future__ import annotations

from _blake2 import blake2b

from flowless.plugin import Expr, FlowError, Host, Invocation, Message, Setting, Site, Trigger, source
from flowless.runtime.ticks import read_tick

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Annotated, Any


def plan(site: Site) -> None:
    site.needs.schedules.plan(site)


@source("cron", plan=plan)
def cron(
    host: Host,
    schedule: Annotated[str, Setting(fixed=True)],
    timezone: Annotated[str, Setting(fixed=True)] = "",
    payload: Annotated[Expr | None, Setting(extra=("settings",), message=False)] = None,
    correlation_id: Annotated[str, Setting(key="correlationID")] = "",
    payload_source: Annotated[str, Setting(planned=True)] = "",
    within_minute: Annotated[Any, Setting(planned=True)] = None,
) -> Trigger:
    """Run the flow on a schedule.

    A tick's event id comes from its scheduled time, so a tick that is delivered twice repeats the
    ids of its sends. A run that fails for good is kept in the flow's dead-letter queue.

    schedule: Six fields, `second minute hour day-of-month month day-of-week`; or `@every 5m`,
        `@hourly`, `@daily`, `@weekly`, `@monthly` or `@yearly`.
    timezone: An IANA name, such as `Europe/Berlin`; the same as `CRON_TZ=<zone>` before the schedule.
        The default is UTC.
    payload: The body. It sees `now`, `env` and `settings`, which holds these settings. If it fails,
        the tick is logged and skipped.
    correlationID: Given to every message, as it is written.
    """
    written = {
        "schedule": schedule,
        "timezone": timezone,
        "payload": payload_source,
        "correlationID": correlation_id,
    }
    settings = {key: value for key, value in written.items() if value}

    def message_of(tick: int) -> Message | None:
        identity = (host.service, host.config["stage"], host.config["flow"], tick)
        event_id = blake2b(ascii(identity).encode(), digest_size=16).hexdigest()
        message = Message(host, None, None, event_id, correlation_id)
        try:
            message.body = payload(message, settings) if payload else None
        except FlowError as error:
            host.logger.write("error", "tick skipped", "cron", message, {"error": error.text})
            return None
        return message

    def trigger(event: Any, invocation: Invocation) -> None:
        tick, _ = read_tick(event, host.clock.time())
        message = message_of(tick)
        if message and (error := invocation.run(message).error):
            raise error from None

    return trigger
