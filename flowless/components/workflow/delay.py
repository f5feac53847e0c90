from __future__ import annotations

from flowless.components.workflow.journal import Visit
from flowless.components.workflow.plan import plan_wait
from flowless.components.workflow.tracker import tracker_of
from flowless.plugin import (
    NOTHING,
    SECOND,
    Chain,
    Duration,
    Expr,
    FlowError,
    Host,
    Message,
    Place,
    Setting,
    Site,
    Step,
    block,
)
from flowless.plugin.content import nanoseconds_of
from flowless.plugin.limits import LONGEST_TIMER, SHORT

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Annotated


def plan(site: Site) -> None:
    plan_wait(site)
    site.count_calls("scheduler:Invocation")
    if (site.settings.for_ is None) == (site.settings.until is None):
        site.problem('delay needs either "for" or "until"')


@block("delay", plan=plan, state="flowless.components.workflow.stored:WaitState")
def delay(
    host: Host,
    place: Place,
    for_: Annotated[Duration | None, Setting(least=0, most=LONGEST_TIMER)] = None,
    until: Expr | None = None,
    build_response: Chain = NOTHING,
) -> Step:
    """Hold the message for up to a year, then go on with it unchanged.

    A delay of 5s or more holds no Lambda. One of over 15 minutes is a one-time schedule in EventBridge
    Scheduler. It can end up to a minute late, and a function in a VPC needs a route to Scheduler.

    To let the flow go on at once and delay only a copy, use `queue-dispatch` with `delay`.

    for: How long to wait.
    until: When to go on: a timestamp, RFC 3339 text or Unix seconds. A time that has passed is no wait.
    buildResponse: Makes the caller's answer. Without it an HTTP caller gets 202.
    """
    tracker = tracker_of(host)
    tracker.keep_for(place)

    def end_of(message: Message) -> float:
        now = host.clock.time()
        end = nanoseconds_of(until(message), "delay until") / SECOND if until else now + (for_ or 0)
        if end > now + LONGEST_TIMER:
            raise FlowError("delay until: it is more than 366 days ahead; a number counts seconds")
        return end

    def run(message: Message) -> None:
        run, visit = message.run, Visit(message, place)
        if visit.is_done:
            return
        if state := run.state(message, place):
            tracker.stop_if_cancelled(message)
        else:
            if visit.may_come_again:
                visit.check_room()
            state.update(wait=visit.id, until=end_of(message))
        seconds = state["until"] - host.clock.time()
        # A loop of short waits must not sleep its run's time away.
        if seconds >= SHORT or (seconds > 0 and seconds + run.allowed / 4 >= run.time_left()):
            host.waits.park(message, place, state["until"], build_response or None)
        run.sleep(seconds, message.lane)
        if visit.may_come_again:
            visit.record({})

    return run
