from __future__ import annotations

from flowless.components.joining.arrivals import CLASH, LATE, OVERFLOW, Arrival, Rules
from flowless.components.joining.gaps import element_starts, is_default, leave_gaps
from flowless.components.joining.groups import REPEATED, Groups, plan_groups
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
    Site,
    Step,
    Suspend,
    block,
)
from flowless.plugin.limits import LONGEST_TIMEOUT
from flowless.plugin.state import MAX_BATCH
from flowless.plugin.waiting import answer_with

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Annotated, Literal

_NEVER = Duration(0)
_GROUPS_BEFORE_OVERFLOW = 1000
_TOO_LATE = {
    LATE: "its group has closed",
    CLASH: "another message has its place in the split, vars.groupIndex",
}


def plan(site: Site) -> None:
    settings = site.settings
    site.needs.waits.spawn(site)
    if settings.store_key:
        site.block.key = (site.flow.name, f"aggregate:{settings.store_key}")
    if settings.max_groups and site.known(settings.on_overflow) in ("fail", None):
        # A message can then wait in its queue for as long as the groups stay open.
        site.needs.waits.defers = True
    plan_groups(site)
    size, starts = settings.completion_size, element_starts(site)
    # An element that has ended may have any body.
    has_gaps = not settings.completion_timeout and not (size and "body" in size.source)
    site.provide(starts=starts, has_gaps=bool(starts) and has_gaps)
    looks_at_each = (
        size or settings.completion_timeout or settings.completion_expression or settings.expression
    )
    if starts and not looks_at_each and site.flow.process.blocks[starts[-1] - 1].settings.on_error != "abort":
        # Such elements share their writes if they arrive side by side. An abort should spare all that it can.
        site.needs.queues.own_queue(site).gains_from_overlap = True
    _count_usage(site, joins_split=bool(starts))
    closes = size or settings.completion_timeout or settings.completion_expression or settings.window
    if not closes and not is_default(settings.correlation, "vars.groupId"):
        site.problem(
            "nothing says when a group with this key is complete, so it could wait for ever; add "
            "completionTimeout or completionSize (which is vars.groupSize if a whole split has one key)",
            "correlation",
        )
    if settings.strategy == "expression" and not settings.expression:
        site.problem('strategy: expression needs "expression"', "strategy")
    elif settings.strategy == "append" and settings.expression:
        site.problem('"expression" needs strategy: expression', "expression")
    if settings.window and settings.completion_timeout:
        site.problem("a window closes at its own time, so it takes no completionTimeout", "completionTimeout")


def _count_usage(site: Site, *, joins_split: bool) -> None:
    """For a group that closes by its size, and whose messages share no transaction."""
    settings = site.settings
    size = settings.completion_size
    stated = size.constant if size and size.is_constant and type(size.constant) is int else 0
    is_split = joins_split and not stated
    timers = int(bool(settings.completion_timeout or settings.window))
    is_tracked = bool(not is_split or timers or settings.completion_expression)

    def size_of(elements: int) -> int:
        return max(stated or elements, 1)

    def for_each_group(times: int) -> Callable[[int], float]:
        return lambda elements: times / size_of(elements)

    def deletions(elements: int) -> int:
        return -(-size_of(elements) // MAX_BATCH)

    reads_always = is_tracked or settings.expression
    site.count_calls(
        "dynamodb:GetItem" if is_split else "dynamodb:Query", 1 if reads_always else for_each_group(2)
    )
    # Two units each for the part, the head and a tracked id, and for the roster's entry at either end.
    site.count_calls("dynamodb:TransactWriteItems", units=lambda n: 4 + 2 * is_tracked + 4 / size_of(n))
    site.count_calls("dynamodb:GetItem", for_each_group(1 + timers))
    site.count_calls("dynamodb:Query", for_each_group(1))
    site.count_calls("dynamodb:UpdateItem", for_each_group(2 + timers))
    site.count_calls("sqs:SendMessageBatch", for_each_group(2 + timers))
    site.count_calls(
        "dynamodb:BatchWriteItem",
        lambda n: deletions(n) / size_of(n),
        units=lambda n: size_of(n) / deletions(n),
    )
    site.usage.tasks, site.usage.runs = for_each_group(1 + timers), for_each_group(1)


@block("aggregate", plan=plan, state="flowless.components.joining.stored:AggregateState")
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
) -> Step:
    """Keep messages until their group is complete, then run the rest of the flow once for the group.

    That run has the variables of the group's first message, with `vars.aggregateKey`, `vars.aggregateCount`
    and `vars.aggregateReason`: size, timeout, expression, window, overflow or late. Once a group has closed,
    its key's next message starts a new one, unless the group was a whole split or a window. The block must
    stand directly in the flow's `process` list, and not last.

    correlation: The group's key. By default `vars.groupId`, or with a window one key for all.
    completionSize: The group is complete with this many messages. By default `vars.groupSize`. If it cuts a
        split into several groups and there is no timeout, the last closes when the split is spent.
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
