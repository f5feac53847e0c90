from __future__ import annotations

from flowless.components.joining.arrivals import CLASH, LATE, OVERFLOW, Arrival, Rules
from flowless.components.joining.gaps import leave_gaps
from flowless.components.joining.groups import REPEATED, Groups
from flowless.components.joining.windows import Window
from flowless.plugin import (
    DROP,
    INTERMITTENT,
    NOTHING,
    PARKED,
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
    Step,
    Suspend,
    block,
)
from flowless.plugin.limits import LONGEST_TIMEOUT
from flowless.plugin.waiting import answer_with

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Annotated, Any, Literal

_NEVER = Duration(0)
_GROUPS_BEFORE_OVERFLOW = 1000
_TOO_LATE = {
    LATE: "its group has closed",
    CLASH: "another message has its place in the split, vars.groupIndex",
}


@block(
    "aggregate",
    plan="flowless.components.joining.aggregate_plan:plan",
    state="flowless.components.joining.stored:AggregateState",
)
def aggregate(
    host: Host,
    place: Place,
    starts: Annotated[Sequence[int], Setting(planned=True)],
    has_gaps: Annotated[bool, Setting(planned=True)],
    correlation: Expr | None = None,
    completion_size: Expr | None = None,
    completion_timeout: Annotated[Duration, Setting(most=LONGEST_TIMEOUT)] = _NEVER,
    timeout_from: Literal["first", "last"] = "first",
    completion_expression: Annotated[Condition | None, Setting(extra=("group",))] = None,
    window: Window | None = None,
    strategy: Annotated[Literal["append", "expression"], Setting(fixed=True)] = "append",
    expression: Annotated[Expr | None, Setting(extra=("group",))] = None,
    store_key: Annotated[str, Setting(fixed=True)] = "",
    on_late: Literal["fail", "alone", "drop"] = "fail",
    max_groups: Annotated[int | None, Setting(least=1)] = None,
    on_overflow: Literal["fail", "complete", "drop"] = "fail",
    build_response: Chain = NOTHING,
    is_size_constant: Annotated[bool, Setting(planned=True)] = False,
    size_reads_group: Annotated[bool, Setting(planned=True)] = False,
    reads_bodies: Annotated[bool, Setting(planned=True)] = False,
    with_group: Annotated[Any, Setting(planned=True)] = None,
) -> Step:
    """Keep messages until their group is complete, then run the rest of the flow once for the group.

    That run has the variables of the group's first message, with `vars.aggregateKey`, `vars.aggregateCount`
    and `vars.aggregateReason`: size, timeout, expression, window, overflow or late. Once a group has closed,
    its key's next message starts a new one, unless the group was a whole split or a window. The block must
    stand directly in the flow's `process` list, and not last.

    correlation: The group's key. By default `vars.groupId`, or with a window one key for all.
    completionSize: The group is complete with this many messages. By default `vars.groupSize`. If it cuts a
        split into several groups and there is no timeout, the last closes when the split is spent. A
        value of 0 or less means "not known yet", and a group keeps the first one above that.
    completionTimeout: The group closes after this time with what it has. Without it, an element that ends
        between its `split` and this block counts as a gap at once.
    timeoutFrom: Whether that time counts from the group's `first` message or from its `last`.
    completionExpression: The group is complete when this is true for an arriving message. It sees
        `group.key`, `group.count` (this message included), `group.size`, `group.ageMs` and `group.acc`.
        Under `append`, `acc` is the list so far, which is read again for each message.
    window: Group by tumbling windows of time too, and set `vars.windowStart` and `vars.windowEnd`.
    strategy: `append` makes a list of the bodies: in a split's order with null for gaps, or else as they
        came. `expression` folds them into one value.
    expression: The fold's new value, from the message and `group.acc`, which is null at first.
    storeKey: What the stored groups know this block by, in place of its name.
    onLate: What a message does whose split or window has closed: `fail`, which makes it a dead letter, go on
        `alone` as a group of one, or `drop`.
    maxGroups: The most groups that may be open at once. By default there is no limit, unless `onOverflow`
        is `complete` or `drop`: then it is 1,000.
    onOverflow: What a message for one more group does: `fail`, which a queue tries again without counting an
        attempt, `complete` the oldest group, or `drop`.
    buildResponse: Makes the caller's answer. Without it an HTTP caller gets 202.
    """
    groups = Groups(host, place)
    rules = Rules(
        correlation=correlation,
        size=completion_size,
        timeout=completion_timeout,
        is_timed_from_last=timeout_from == "last",
        is_complete=completion_expression,
        window=window,
        fold=expression,
        max_groups=max_groups or (0 if on_overflow == "fail" else _GROUPS_BEFORE_OVERFLOW),
        makes_room=on_overflow == "complete",
        starts=starts,
        is_size_constant=is_size_constant,
        size_reads_group=size_reads_group,
        reads_bodies=reads_bodies,
        with_group=with_group,
    )

    def drop(message: Message, outcome: str, why: str) -> Halt:
        fields = {"dropped": groups.count(outcome)}
        host.logger.write("warn", f"message dropped: {why}", place.origin, message, fields)
        return DROP

    def run(message: Message) -> Halt:
        arrival = Arrival(message, rules, groups)
        if not arrival.is_gap:
            answer_with(message, build_response)
        outcome = arrival.join()
        if outcome == OVERFLOW and on_overflow == "fail":
            error = FlowError(
                f"aggregate: {max_groups:,} groups are open, which is maxGroups", kind=INTERMITTENT
            )
            error.is_wait = True
            raise error
        if arrival.is_gap:
            return None
        if outcome == OVERFLOW:
            return drop(message, outcome, "too many groups are open")
        if why := _TOO_LATE.get(outcome):
            if on_late == "drop":
                return drop(message, LATE, why)
            if on_late == "fail":
                raise FlowError(f"aggregate: {why}; with onLate: alone, a redrive sends it on by itself")
            outcome = arrival.join_alone()
        if outcome == REPEATED:
            host.logger.write("info", "the group has this message already", place.origin, message)
        raise Suspend(PARKED)

    if has_gaps:
        leave_gaps(host, place, starts)
    return run
