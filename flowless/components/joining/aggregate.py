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

    After a `split` it needs no settings: it waits for every element, and the body becomes the list of their
    results, in order. Any other messages are grouped by a `correlation` key. Say when such a group is
    complete, with a size, a timeout, an expression or a window. A group that has only a size waits for as
    long as that takes. This example adds up weights until they reach 100:

    ```yaml
    - type: aggregate
      correlation: body.truck
      strategy: expression
      expression: '(group.acc == null ? 0 : group.acc) + body.kg'
      completionExpression: group.acc >= 100
    ```

    The group's run has the variables and the correlation id of its first message. It also has
    `vars.aggregateKey`, `vars.aggregateCount` and `vars.aggregateReason`, which is size, timeout, expression,
    window, overflow or late. Once a group has closed, its key's next message starts a new one, unless the
    group was a whole split or a window. The block must stand directly in the flow's `process` list, and not
    last.

    An element of a split can end before it gets here, because it is dropped, is stopped by an `onReject`, is
    recovered by `error:` or is split into nothing. It then leaves a gap: `null` in the list, which a fold
    skips and `vars.aggregateCount` does not count. If an element is dead-lettered, the group waits for its
    redrive.

    Pairs of `split` and `aggregate` may be nested. The two may also be in different flows, with a
    `queue-dispatch` between them. This block then does not hear of an element that ends early, so give it a
    `completionTimeout`. If one element dispatches several messages, give it a `correlation` or a larger
    `completionSize`, or all but the first are late.

    As in Octo, the expressions can also read `vars.group`, unless the message has a variable of that name. It
    has the members of `group`, and `firstAt`, `lastAt` and `idleMs`. Its `size` is -1 while that is unknown,
    and its `count` leaves out gaps. The fold sees it as it was before the message arrived, and
    `completionSize` and `completionExpression` see it as it is afterwards.

    Splitting and joining an element takes about three calls to AWS. With any of the `completion` settings or
    a fold it takes four, and a group's messages are written one at a time, so spread a busy stream over
    several keys. A group is read back in one invocation, so raise `aws.timeout` for groups of 100,000
    messages or more.

    correlation: The group's key. By default `vars.groupId`, or with a window one key for all.
    completionSize: The group is complete with this many messages. The default is `vars.groupSize`. A smaller
        size cuts a split into several groups, so give every element the same one. Without a timeout, the last
        of them closes when every element has arrived or ended. A value of 0 or less means "not known yet",
        and a group keeps the first value above that.
    completionTimeout: The group closes after this time with what it has. It waits that long for any missing
        element of a split, even one that has ended early.
    timeoutFrom: Whether that time counts from the group's `first` message or from its `last`.
    completionExpression: The group is complete when this is true for an arriving message. It sees
        `group.key`, `group.count` (this message included), `group.size`, `group.ageMs` and `group.acc`.
        Under `append`, `acc` is the list so far, which is read again for each message.
    window: Group by tumbling windows of time too, and set `vars.windowStart` and `vars.windowEnd`. An empty
        window gives nothing.
    strategy: `append` makes a list of the bodies: in a split's order with null for gaps, or else as they
        came. `expression` folds them into one value.
    expression: The fold's new value, from the message and `group.acc`, which is null at first. Messages are
        folded in the order that they arrive, which after a split need not be the list's.
    storeKey: What the stored groups know this block by, in place of its name.
    onLate: What a message does whose split or window has closed: `fail`, which makes it a dead letter, go on
        `alone` as a group of one, or `drop`.
    maxGroups: The most groups that may be open at once. By default there is no limit, unless `onOverflow` is
        `complete` or `drop`: then it is 1,000. Groups that open at the same moment can pass it by a few.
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
