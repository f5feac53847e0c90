from __future__ import annotations

from os import urandom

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
from flowless.runtime.state import blobs
from flowless.runtime.state.grouping import place_in_group
from flowless.runtime.state.groups import ADDED, REPEATED, Groups, plan_groups
from flowless.runtime.state.parking import LONGEST_WAIT, Parking, plan_something_follows
from flowless.runtime.state.table import Conflict
from flowless.runtime.state.windows import Window, window_of, window_vars
from flowless.runtime.values import to_text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Annotated, Any, Literal

    from flowless.runtime.state.table import Item

_LATE, _OVERFLOW = "late", "overflow"
_ANY_NUMBER = 10**12
_TRIES = 60


def plan(site: Site) -> None:
    settings = site.settings
    site.needs.state.park(site, settings.store_key and f"aggregate:{settings.store_key}")
    plan_something_follows(site)
    plan_groups(site)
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
    completion_timeout: Annotated[Duration, Setting(most=LONGEST_WAIT)] = Duration(0),  # noqa: B008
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
    completionTimeout: The group closes after this time with what it has.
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

    class Arrival:
        """A message on its way into a group."""

        def __init__(self, message: Message) -> None:
            self.message = message
            self.invocation = message.run.invocation
            self.id = message.derive_id(place.flow, identity)
            self.key = _key_of(message, correlation, window)
            self.size = _size_of(message, completion_size, window)
            if not (self.size or completion_timeout or completion_expression or window):
                wanted = "completionSize, completionTimeout, completionExpression or window"
                raise FlowError(f"aggregate: the message has no vars.groupSize, so the block needs {wanted}")
            self.bounds = window_of(window, message) if window else ()
            element = (
                None if window or self.key != message.vars.get("groupId") else place_in_group(message.vars)
            )
            self.rank = element and element[0]
            # A smaller size cuts a split into several groups, and then no element is a straggler.
            self.span = element[1] if element and (self.size or element[1]) >= element[1] else None
            self.partition = groups.partition(to_text(self.key), *map(str, self.bounds or (self.span,)))

        def try_to_join(self) -> str | None:
            """Gives None if another writer came between the read and the write."""
            now = host.clock.time()
            head = groups.latest(self.partition, bool(self.span), self.invocation)
            closes = self.bounds[1] / 1e9 + window.allowed_lateness if window and self.bounds else None
            if head and "reason" in head and (self.span or head["reason"] == "window"):
                return _LATE
            if closes is not None and closes <= now:
                return _LATE
            if head and "reason" not in head and not self.span and head.get("deadline", now + 1) <= now:
                groups.close(head, "timeout", self.invocation)
                return None
            if head is None or "reason" in head:
                head = groups.start(self.partition, head, span=self.span, window=closes and True)
            changes = self._changes(head, now, closes)
            opens = not head["count"] and not changes["reason"]
            if opens and (oldest := groups.oldest_if_full(max_groups, self.partition)):
                if on_overflow != "complete" or groups.has_seen(self.id, self.invocation):
                    return _OVERFLOW
                if not groups.close(oldest, "overflow", self.invocation):
                    return None
            if expression:
                changes["acc"] = groups.stow(changes["acc"])
            # Messages that only add to the count need not wait for each other.
            size = changes["size"] or _ANY_NUMBER
            leeway = 0 if expression or completion_expression else size - 2 - head["count"]
            outcome = groups.add(head, changes, self._part(head), leeway, self.invocation)
            return outcome if outcome in (ADDED, REPEATED) else None

        def _changes(self, head: Item, now: float, closes: float | None) -> Item:
            size, count = self.size or head.get("size"), head["count"] + 1
            age = round((now - head["opened"]) * 1000)
            group = {"key": self.key, "count": count, "size": size, "ageMs": age, "acc": None}
            if expression:
                group["acc"] = blobs.unstow(host, head["acc"]) if "acc" in head else None
                group["acc"] = expression(self.message, group)
            elif "acc" in head:
                raise FlowError("aggregate: this group began as a fold; set another storeKey to start anew")
            reason = None
            if count >= min(size or _ANY_NUMBER, self.span or _ANY_NUMBER):
                reason = "size"
            elif completion_expression and completion_expression(self.message, group):
                reason = "expression"
            if completion_timeout and (count == 1 or timeout_from == "last"):
                closes = now + completion_timeout
            return {"size": size, "reason": reason, "deadline": closes, "acc": group["acc"]}

        def _part(self, head: Item) -> Item:
            part: Item = {"index": self.rank} if self.span else {"id": self.id, "rank": self.rank}
            if not expression:
                part["body"] = groups.stow(self.message.body)
            if not head["count"]:
                first = parking.freeze(self.message, with_body=False)
                first["vars"].update(window_vars(*self.bounds) if self.bounds else {}, aggregateKey=self.key)
                part["message"] = groups.stow(first)
            return part

    def join(arrival: Arrival) -> str:
        for tries in range(_TRIES):
            try:
                outcome = arrival.try_to_join()
            except (Conflict, blobs.MissingBlob):
                outcome = None
            if outcome:
                return outcome
            # A random wait that grows, so that writers who collided drift apart.
            wait = min(0.01 * 2**tries, 0.5) * urandom(1)[0] / 255
            arrival.message.run.sleep(wait, arrival.message.lane)
        raise Conflict

    def run(message: Message) -> Halt:
        arrival = Arrival(message)
        outcome = join(arrival)
        if outcome != ADDED and not arrival.span and groups.has_seen(arrival.id, arrival.invocation):
            outcome = REPEATED
        if outcome == _OVERFLOW and on_overflow == "fail":
            raise FlowError(
                f"aggregate: {max_groups:,} groups are open, which is maxGroups", kind=INTERMITTENT
            )
        if outcome in (_LATE, _OVERFLOW):
            why = "its group has closed" if outcome == _LATE else "too many groups are open"
            parking.log("warn", f"message dropped: {why}", message, dropped=groups.count(outcome))
            return DROP
        if outcome == REPEATED:
            parking.log("info", "the group has this message already", message)
        return parking.park(message, build_response)

    return run


def _key_of(message: Message, correlation: Expr | None, window: Window | None) -> Any:
    if window and not correlation:
        return ""
    key = correlation(message) if correlation else message.vars.get("groupId")
    if key is None or key == "":
        missing = "the key is empty" if correlation else "it is not set, and the message has no vars.groupId"
        raise FlowError(f"aggregate correlation: {missing}")
    return key


def _size_of(message: Message, completion_size: Expr | None, window: Window | None) -> int | None:
    size = completion_size(message) if completion_size else None if window else message.vars.get("groupSize")
    if size is not None and (type(size) not in (int, float) or size % 1 or not 1 <= size < _ANY_NUMBER):
        raise FlowError(
            f"aggregate completionSize: must be a whole number above 0, but is {to_text(size)[:60]}"
        )
    return size and int(size)
