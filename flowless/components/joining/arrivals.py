"""A message on its way into one of an `aggregate` block's groups."""

from __future__ import annotations

from flowless.components.joining.grouping import place_in_group
from flowless.components.joining.groups import ADDED, OVERTAKEN, REPEATED, TAKEN
from flowless.components.joining.shared_writes import LONGEST_BODY, Element
from flowless.components.joining.windows import window_of, window_vars
from flowless.plugin import FlowError, Settings, exponential, jittered, to_text
from flowless.plugin.concurrency import one_at_a_time
from flowless.plugin.state import Conflict, blobs

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any

    from flowless.components.joining.groups import Groups
    from flowless.components.joining.windows import Window
    from flowless.plugin import Condition, Expr, Message
    from flowless.plugin.state import Item

LATE, OVERFLOW = "late", "overflow"
CLASH = "clash"
"""Two different messages say that they are the same element of a split."""

_ANY_NUMBER = 10**12
_TRIES = 30
_LONGEST_PAUSE = 1.5


class Rules(Settings):
    correlation: Expr | None
    size: Expr | None
    timeout: float
    is_timed_from_last: bool
    is_complete: Condition | None
    window: Window | None
    fold: Expr | None
    max_groups: int
    makes_room: bool
    starts: Sequence[int]
    is_size_constant: bool
    size_reads_group: bool
    """Whether the size can be worked out only once the group has been read."""
    reads_bodies: bool
    """Whether an expression reads `acc` where that is the list of the bodies."""
    with_group: Callable[[Message, dict[str, Any], Item, float], Message] | None


class Arrival:
    def __init__(self, message: Message, rules: Rules, groups: Groups) -> None:
        self._message = message
        self._rules = rules
        self._groups = groups
        self._invocation = message.run.invocation
        self._id = message.derive_id(*groups.place.key)
        self.is_gap = bool(message.run.ending)
        """Whether it only stands for an element that has ended on its way."""
        self._is_own = message.run.start in rules.starts
        """Whether it comes straight from a split in this flow, which gives each index to one message."""
        self._is_alone = False
        self._key = _key_of(message, rules)
        stated = 0 if rules.size_reads_group else _size_of(message, rules)
        self._size = size = stated or None
        self._awaits_size = stated is not None or bool(rules.size)
        """Whether this message or a later one may give the group its size."""
        if stated is None and not (rules.timeout or rules.is_complete or rules.window):
            wanted = "completionSize, completionTimeout, completionExpression or window"
            raise FlowError(f"aggregate: the message has no vars.groupSize, so the block needs {wanted}")
        self._bounds: tuple[int, ...] = ()
        self._window_closes: float | None = None
        self._index: int | None = None
        self._span: int | None = None
        """The size of its split, if the group is that whole split."""
        self._split_size = 0
        if rules.window:
            self._choose_window(rules.window)
        elif self._key == message.vars.get("groupId") and (element := place_in_group(message.vars)):
            self._index = element[0]
            if rules.size_reads_group:
                # The group may close before its split is spent, and the other elements must start another.
                return
            self._split_size = element[1]
            # Another size makes groups that are not the split, and then no element is a straggler.
            if size is None or size == self._split_size or (size > self._split_size and self._is_own):
                self._span = self._split_size

    @property
    def _partition(self) -> str:
        alone = (LATE, self._id) if self._is_alone else ()
        return self._groups.partition(to_text(self._key), *map(str, self._bounds or (self._span,)), *alone)

    @property
    def _is_cut(self) -> bool:
        """Whether its split is cut into groups, of which only the end of the split can close the last."""
        is_smaller = not self._span and (self._size or 0) < self._split_size
        return is_smaller and not (self._rules.timeout or self._is_alone)

    @property
    def _is_tracked(self) -> bool:
        """Whether its id is recorded. That is not needed where only a copy can find its group closed."""
        return not (self._span and self._is_own) or bool(self._rules.timeout or self._rules.is_complete)

    def join_alone(self) -> str:
        self._is_alone, self._span, self._window_closes = True, None, None
        return self.join()

    def join(self) -> str:
        """Gives ADDED, REPEATED, LATE, CLASH or OVERFLOW."""
        element = self._as_element()
        with self._groups.shared.waiting(element):
            return self._join(element)

    @property
    def _only_counts(self) -> bool:
        """Whether the group's count is all that it changes, unless it is the first or the last."""
        return not (self._is_tracked or self._rules.fold or self.is_gap)

    def _as_element(self) -> Element | None:
        if not (self._only_counts and self._span and self._index is not None):
            return None
        if len(body := blobs.write_json(self._message.body)) > LONGEST_BODY:
            return None
        return Element(self._invocation, self._partition, self._index, self._span, body)

    def _join(self, element: Element | None) -> str:
        clock = self._invocation.host.clock
        for tries in range(1, _TRIES + 1):
            began = clock.time()
            try:
                with one_at_a_time(self._message, self._partition):
                    outcome = ADDED if element and self._groups.shared.add(element) else self._try()
                if outcome not in (ADDED, OVERTAKEN) and self._was_added_before():
                    return REPEATED
                if outcome != OVERTAKEN:
                    return outcome
            except (Conflict, blobs.MissingBlob):
                pass
            # Writers who collided drift apart only if they wait for longer than a try takes.
            longest = exponential(tries, max(clock.time() - began, 0.005), _LONGEST_PAUSE)
            self._message.run.sleep(jittered(longest), self._message.lane)
        raise Conflict

    def _choose_window(self, window: Window) -> None:
        self._bounds = window_of(window, self._message)
        self._window_closes = self._bounds[1] / 1e9 + window.allowed_lateness

    def _late(self, head: Item | None) -> str:
        window = self._rules.window
        if self._span and head and head["reason"] == "size":
            return CLASH if head.get("tracked") and not self._is_own else REPEATED
        if window is None or window.timestamp:
            return LATE
        # Its window has ended while it was being stored, so it arrives in the next.
        self._choose_window(window)
        return OVERTAKEN

    def _was_added_before(self) -> bool:
        return self._is_tracked and self._groups.has_seen(self._id, self._invocation)

    def _try(self) -> str:
        groups, rules, invocation = self._groups, self._rules, self._invocation
        head = groups.latest(self._partition, bool(self._span), invocation)
        now = invocation.host.clock.time()
        if self._window_closes is not None and self._window_closes <= now:
            return self._late(head)
        if head is None and self._finds_whole_split():
            return OVERTAKEN
        if head is None or "reason" in head:
            if head and (self._span or head["reason"] == "window"):
                return self._late(head)
            facts: Item = {"window": bool(rules.window) or None, "tracked": bool(self._span) or None}
            if self._is_cut:
                facts.update(before=self._before(head) + head["count"] if head else 0, of=self._split_size)
            head = groups.start(self._partition, head, span=self._span, **facts)
        elif not self._span and head.get("deadline", now + 1) <= now:
            # Its timer is late.
            groups.close(head, "timeout", invocation)
            return OVERTAKEN
        changes = self._changes(head, now)
        opens = not head["count"] and not changes["reason"]
        if (
            opens
            and rules.max_groups
            and (oldest := groups.oldest_if_full(rules.max_groups, self._partition))
        ):
            if not rules.makes_room or self._was_added_before():
                return OVERFLOW
            if not groups.close(oldest, "overflow", invocation):
                return OVERTAKEN
        if rules.fold:
            changes["acc"] = groups.store(head, changes["acc"])
        # Messages that only add to the count, and cannot be the last, need not wait for each other.
        lacks_size = self._awaits_size and not self._span and "size" not in head
        needs_order = rules.fold or rules.is_complete or lacks_size or "gaps" in changes
        limit = self._limit(head, changes["size"])
        leeway = 0 if needs_order else limit - 2 - head["count"]
        outcome = groups.add(head, changes, self._part(head), leeway, invocation)
        if outcome == ADDED and self._only_counts:
            groups.shared.remember(head["pk"], limit if changes["reason"] else head["count"] + 1)
        if outcome == TAKEN:
            return CLASH if not self._is_own and groups.has_other(head, self._index) else REPEATED
        return outcome

    def _finds_whole_split(self) -> bool:
        """Join the group that its split has open, if an earlier deploy made it that whole split."""
        if self._span or self._is_alone or not 0 < self._split_size < (self._size or 0):
            return False
        partition = self._groups.partition(to_text(self._key), str(self._split_size))
        head = self._groups.latest(partition, True, self._invocation)
        self._span = self._split_size if head and "reason" not in head else None
        return bool(self._span)

    def _before(self, head: Item) -> int:
        """How many of the split's elements are in its earlier groups."""
        return int(head.get("before", head["generation"] * (self._size or 0)))

    def _limit(self, head: Item, size: int | None) -> int:
        if self._is_alone:
            return 1
        limit = self._span or size or _ANY_NUMBER
        if self._is_cut and (left := self._split_size - self._before(head)) > 0:
            return min(limit + head.get("gaps", 0) + self.is_gap, left)
        return limit

    def _changes(self, head: Item, now: float) -> Item:
        rules, message = self._rules, self._message
        if head["count"] and ("acc" in head) != bool(rules.fold):
            raise FlowError(
                "aggregate: this group began under another strategy; a new storeKey starts afresh"
            )
        # A group keeps the first size that it is given, but an edit of a constant one takes effect at once.
        size = (self._size if rules.is_size_constant else None) or head.get("size") or self._size
        count = head["count"] + 1
        age = max(round((now - head["opened"]) * 1000), 0)
        group = {"key": self._key, "count": count, "size": size, "ageMs": age, "acc": None}
        before: Item = {"arrived": head.get("arrived", head["count"])}
        after = before if self.is_gap else {"arrived": before["arrived"] + 1, "last": now}

        def showing(moment: Item) -> Message:
            return rules.with_group(message, group, head | moment, now) if rules.with_group else message

        if rules.fold:
            group["acc"] = blobs.load(message.host, head["acc"]) if "acc" in head else None
            if not self.is_gap:
                group["acc"] = rules.fold(showing(before), group.copy())
        elif rules.reads_bodies and not self.is_gap:
            group["acc"] = self._groups.bodies_with(head, message.body, self._index)
        if rules.size_reads_group and not size:
            group["size"] = size = _size_of(showing(after), rules) or None
        reason = None
        if count >= self._limit(head, size):
            reason = LATE if self._is_alone else "size"
        elif rules.is_complete and not self.is_gap and rules.is_complete(showing(after), group):
            reason = "expression"
        restarts = rules.timeout and (count == 1 or rules.is_timed_from_last)
        deadline = now + rules.timeout if restarts else self._window_closes
        changes = {"size": size, "reason": reason, "deadline": deadline}
        if rules.fold:
            changes["acc"] = group["acc"]
        if rules.with_group:
            changes.update(after)
        if self.is_gap and self._is_cut:
            changes["gaps"] = head.get("gaps", 0) + 1
        if self._gives_variables(head):
            changes["bare"] = self.is_gap
        return changes

    def _gives_variables(self, head: Item) -> bool:
        """The first gap's do only until an element arrives, which has those that the later blocks expect."""
        return not head["count"] or (head.get("bare", False) and not self.is_gap)

    def _part(self, head: Item) -> Item:
        groups = self._groups
        part: Item = {"index" if self._span else "rank": self._index}
        if self._is_tracked:
            part["id"] = self._id
        if self.is_gap:
            part["gap"] = True
        elif not self._rules.fold:
            part["body"] = groups.store(head, self._message.body)
        if self._gives_variables(head):
            first = groups.first_of(self._message)
            first["vars"].update(window_vars(*self._bounds) if self._bounds else {}, aggregateKey=self._key)
            part["message"] = groups.store(head, first)
        return part


def _key_of(message: Message, rules: Rules) -> Any:
    if rules.correlation:
        key, lack = rules.correlation(message), "the key is empty"
    elif rules.window:
        return ""
    else:
        key, lack = message.vars.get("groupId"), "it is not set, and the message has no vars.groupId"
    if key is None or key == "":
        raise FlowError(f"aggregate correlation: {lack}")
    return key


def _size_of(message: Message, rules: Rules) -> int | None:
    """0 stands for a size that a later message will tell."""
    size = rules.size(message) if rules.size else None if rules.window else message.vars.get("groupSize")
    if size is None:
        return None
    if type(size) not in (int, float) or size % 1 or size >= _ANY_NUMBER:
        shown = to_text(size)[:60]
        raise FlowError(f"aggregate completionSize: must be a whole number, but is {shown}")
    return max(int(size), 0)
