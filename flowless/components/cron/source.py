from __future__ import annotations

from functools import partial

from flowless.plugin import (
    DEAD,
    DEAD_LETTERED,
    INTERMITTENT,
    RETRIED,
    Context,
    Expr,
    FlowError,
    Host,
    Invocation,
    Message,
    Progress,
    Run,
    Setting,
    Transport,
    Trigger,
    source,
)
from flowless.plugin.schedules import (
    CLAIMS,
    CLOCK_CHANGE,
    failure_record,
    read_tick,
    seconds_within,
    version_of,
)
from flowless.plugin.state import DAY, Claim, digest

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Annotated, Any

_REMEMBERED = 15 * DAY
"""Longer than a copy of a tick can stay among the failed ones."""
_MOST_RECORDED = 15_000
"""Sends of a failed tick. So many fit in a table item."""


class _Tick(Transport):
    """Lambda tries a failed tick again, and does not say which attempt this is."""

    retries = True

    def ending_after(self, error: FlowError, run: Run | None) -> str:
        return DEAD if error.is_final else RETRIED


@source("cron", plan="flowless.components.cron.plan:plan", driver="flowless.components.cron.driver:drive")
def cron(
    host: Host,
    schedule: Annotated[str, Setting(fixed=True)],
    timezone: Annotated[str, Setting(fixed=True)] = "",
    payload: Annotated[Expr | None, Setting(extra=("settings",), message=False)] = None,
    correlation_id: Annotated[str, Setting(key="correlationID")] = "",
    payload_source: Annotated[str, Setting(planned=True)] = "",
    within_minute: Annotated[Any, Setting(planned=True)] = None,
    missed_minutes: Annotated[Any, Setting(planned=True)] = (),
    through_queue: Annotated[Any, Setting(planned=True)] = None,
) -> Trigger:
    """Run the flow on a schedule.

    ```yaml
    source:
      type: cron
      settings: {schedule: 0 30 6 * * MON-FRI, timezone: Europe/Berlin, payload: '{"at": now}'}
    ```

    A field of the schedule takes `*` or `?`, values, ranges (`1-5`), steps (`*/15`, `10-40/5`) and lists of
    those. Months and weekdays have names (`JAN`, `SUN`), and Sunday is 0. It is deployed to EventBridge
    Scheduler:

    | Written | Deployed as |
    |---|---|
    | `0 30 6 * * 0` | `cron(30 6 ? * SUN *)` |
    | `@daily` | `cron(0 0 * * ? *)` |
    | `@every 90m` | `rate(90 minutes)` |
    | `*/10 * * * * *` | `cron(* * * * ? *)`, and six delayed messages |

    `validate` refuses five fields, `L`, `W`, `#`, weekday 7, a range that wraps (`FRI-MON`) and a schedule
    that never fires. It also refuses one that restricts both the day of the month and the day of the week,
    which Scheduler cannot express. Give each of those days a flow of its own.

    Each firing is called a tick. Scheduler calls the function at some point in the 60 seconds after the
    scheduled minute. It knows no seconds, so for a schedule that has them, that call queues the minute's
    ticks, each with its delay. `@every` with whole minutes first fires when it is deployed, and any other
    `@every` fires when Unix time is a multiple of its period. Runs can overlap, and each has five minutes by
    default. [Guarantees](guarantees.md#schedules) covers duplicates and failures.

    No run is lost when the clocks change. A daily job at 02:30 runs once on the night that repeats that hour,
    and at 03:30 on the night that skips it. A poll goes on at its usual interval through both nights. A
    schedule counts as a poll if it fires more than twice a day, and also in the hour after the repeated one.
    To do this, flowless deploys a schedule that fires in every hour in UTC, and adds a second schedule to any
    other that a change affects. The nights are worked out when you deploy, up to 2075, so deploy again if
    your zone's rules change.

    schedule: Six fields, `second minute hour day-of-month month day-of-week`; or `@every 5m`, `@hourly`,
        `@daily`, `@weekly`, `@monthly` or `@yearly`. The period of `@every` is cut to whole seconds, and may
        be a year at most.
    timezone: An IANA name, such as `Europe/Berlin`; the same as `CRON_TZ=<zone>` before the schedule.
        The default is UTC.
    payload: The body. It sees `now`, `env` and `settings`, which holds these settings. If it fails,
        the flow does not run, and the tick is a dead letter.
    correlationID: Given to every message, as it is written.
    """
    written = {
        "schedule": schedule,
        "timezone": timezone,
        "payload": payload_source,
        "correlationID": correlation_id,
    }
    settings = {key: value for key, value in written.items() if value}

    def message_of(tick: int) -> Message:
        message = Message(host, None, None, _event_id(host, tick), correlation_id)
        try:
            message.body = payload(message, settings) if payload else None
        except FlowError as error:
            error.text = message.redact(error.text)
            host.logger.write("error", "the tick's payload failed", "cron", message, {"error": error.text})
            raise
        return message

    def run_tick(tick: int, ids: int, invocation: Invocation, progress: Progress) -> FlowError | None:
        try:
            message = message_of(tick)
        except FlowError as error:
            return error
        return invocation.run(message, None, _Tick(), Context().update({"ids": ids}), progress).failure

    def run_once(tick: int, ids: int, invocation: Invocation) -> FlowError | None:
        fields = {"event_id": _event_id(host, tick)}
        # Lambda's retries keep the request id, so one that follows a crash need not wait for the claim.
        claim = Claim(host, CLAIMS + fields["event_id"], invocation.request_id)

        def record(write: Callable[[], Any]) -> Any:
            """A rare copy of a tick is no reason to hold up every tick while the table is out of reach."""
            try:
                return write()
            except Exception as error:
                text = "tick not recorded, so a copy of it could run too"
                host.logger.write("warn", text, "cron", None, {**fields, "error": str(error)})

        if other_claim := record(lambda: claim.take(invocation.deadline)):
            if "owner" in other_claim:
                raise FlowError("a copy of this tick is still running", kind=INTERMITTENT)
            host.logger.write("warn", "tick dropped: it has run already", "cron", None, fields)
            return None
        progress = Progress()
        progress.sent = dict.fromkeys(claim.left_behind.get("sent", "").split())
        error = run_tick(tick, ids, invocation, progress)
        # However late the redrive of a failed tick, it must not repeat these.
        sent = " ".join([mark for mark, reply in progress.sent.items() if not reply][:_MOST_RECORDED])
        record(lambda: claim.release(sent=sent) if error else claim.commit(_REMEMBERED))
        return error

    def is_due(event: Any, tick: int) -> bool:
        return not (isinstance(event, dict) and CLOCK_CHANGE in event) or tick - tick % 60 in missed_minutes

    def run_now(event: Any, invocation: Invocation) -> None:
        tick, is_single = read_tick(event, host.clock.time())
        if not is_due(event, tick):
            return
        ids = version_of(event)
        error = run_tick(tick, ids, invocation, Progress()) if is_single else run_once(tick, ids, invocation)
        if error and (not error.is_final or host.local):
            raise error from None
        if error:
            aws = host.aws
            url, record = aws.queue_url(host.config["failedTicks"]), failure_record(tick, ids, host, error)
            aws.client("sqs").send_message(QueueUrl=url, MessageBody=record)
            fields = {"event_id": _event_id(host, tick), "function_request_id": invocation.request_id}
            host.logger.write("error", DEAD_LETTERED, fields={**fields, "error": error.text})

    if through_queue is None:
        return run_now
    enqueue = through_queue(host, message_of, partial(_event_id, host), correlation_id)

    def run_later(event: Any, invocation: Invocation) -> None:
        start, is_single = read_tick(event, host.clock.time())
        if not is_due(event, start):
            return
        delays = [0]
        if within_minute and not is_single:
            # Scheduler calls at some point in the minute. Counting from the call keeps ticks evenly spaced.
            start -= start % 60
            delays = seconds_within(start, within_minute)
        enqueue({delay: start + delay for delay in delays}, version_of(event), invocation)

    return run_later


def _event_id(host: Host, tick: int) -> str:
    return digest(host.service, host.config["stage"], host.config["flow"], tick)
