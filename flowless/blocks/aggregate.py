from __future__ import annotations

from flowless.plugin import (
    DROP,
    INTERMITTENT,
    NOTHING,
    Chain,
    Condition,
    Duration,
    Expr,
    FlowError,
    Halt,
    Host,
    Message,
    Place,
    Setting,
    Site,
    Step,
    block,
)
from flowless.runtime.state.arrivals import LATE, OVERFLOW, Arrival, Rules
from flowless.runtime.state.gaps import GAP, plan_gaps
from flowless.runtime.state.groups import REPEATED, Groups, plan_groups
from flowless.runtime.state.parking import LONGEST_TIMEOUT, Parking, plan_something_follows
from flowless.runtime.state.windows import Window

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Annotated, Literal

_NEVER = Duration(0)


def plan(site: Site) -> None:
    settings = site.settings
    site.needs.state.park(site, settings.store_key and f"aggregate:{settings.store_key}")
    plan_something_follows(site)
    plan_groups(site)
    plan_gaps(site)
    if settings.strategy == "expression" and not settings.expression:
        site.problem('strategy: expression needs "expression"', "strategy")
    elif settings.strategy == "append" and settings.expression:
        site.problem('"expression" needs strategy: expression', "expression")
    if settings.window and settings.completion_timeout:
        site.problem("a window closes at its own time, so it takes no completionTimeout", "completionTimeout")


@block("aggregate", plan=plan)
def aggregate(
    host: Host,
    place: Place,
    identity: Annotated[str, Setting(planned=True)],
    correlation: Expr | None = None,
    completion_size: Expr | None = None,
    completion_timeout: Annotated[Duration, Setting(most=LONGEST_TIMEOUT)] = _NEVER,
    timeout_from: Literal["first", "last"] = "first",
    completion_expression: Annotated[Condition | None, Setting(extra=("group",))] = None,
    window: Window | None = None,
    strategy: Annotated[Literal["append", "expression"], Setting(fixed=True)] = "append",
    expression: Annotated[Expr | None, Setting(extra=("group",))] = None,
    store_key: Annotated[str, Setting(fixed=True)] = "",
    max_groups: Annotated[int, Setting(least=1)] = 1000,
    on_overflow: Literal["fail", "complete", "drop"] = "fail",
    build_response: Chain = NOTHING,
) -> Step:
    """Keep messages until their group is complete, then run the rest of the flow once for the group.

    That run has the variables of the group's first message, with `vars.aggregateKey`, `vars.aggregateCount`
    and `vars.aggregateReason`: size, timeout, expression, window or overflow. Elements that come after
    their split has closed, and messages for a closed window, are dropped and counted. Any other key
    starts a new group. It must stand directly in the flow's `process` list, and not last.

    correlation: The group's key. By default `vars.groupId`, or with a window one key for all.
    completionSize: The group is complete with this many messages. By default `vars.groupSize`.
    completionTimeout: The group closes after this time with what it has. Without it, an element that ends
        between its `split` and this block counts as a gap at once.
    timeoutFrom: Whether that time counts from the group's `first` message or from its `last`.
    completionExpression: The group is complete when this is true for an arriving message. It sees
        `group.key`, `group.count` (this message included), `group.size`, `group.ageMs` and `group.acc`.
    window: Group by tumbling windows of time too, and set `vars.windowStart` and `vars.windowEnd`.
    strategy: `append` makes a list of the bodies: in a split's order with null for gaps, or else as they
        came. `expression` folds them into one value.
    expression: The fold's new value, from the message and `group.acc`, which is null at first.
    storeKey: What the stored groups know this block by, in place of its name.
    maxGroups: The most groups that may be open at once.
    onOverflow: What a message for one more group does: `fail`, `complete` the oldest group, or `drop`.
    buildResponse: Makes the caller's answer. Without it an HTTP caller gets 202.
    """
    parking = Parking(host, place, identity)
    groups = Groups(parking)
    rules = Rules(
        correlation=correlation,
        size=completion_size,
        timeout=completion_timeout,
        is_timed_from_last=timeout_from == "last",
        is_complete=completion_expression,
        window=window,
        fold=expression,
        max_groups=max_groups,
        makes_room=on_overflow == "complete",
    )

    def run(message: Message) -> Halt:
        outcome = Arrival(message, rules, groups).join()
        if outcome == OVERFLOW and on_overflow == "fail":
            raise FlowError(
                f"aggregate: {max_groups:,} groups are open, which is maxGroups", kind=INTERMITTENT
            )
        if GAP in message.run.sys:
            return None
        if outcome in (LATE, OVERFLOW):
            why = "its group has closed" if outcome == LATE else "too many groups are open"
            parking.log("warn", f"message dropped: {why}", message, dropped=groups.count(outcome))
            return DROP
        if outcome == REPEATED:
            parking.log("info", "the group has this message already", message)
        return parking.park(message, build_response)

    return run
