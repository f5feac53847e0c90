"""The counters behind `throttle`. Time is cut into windows of one interval, each with `limit` slots.

One item for each key, `throttle#<key>`, holds two moments in nanoseconds. Taking a slot moves one of
them on by a slot's share of the interval, and the window in which it stood is the slot's.

    turn   the line of messages that wait, which says when each should come back
    gate   the messages that pass. It alone keeps the limit, however late a waiting message returns
"""

from __future__ import annotations

from flowless.runtime.state.table import DAY, Conflict, key_text, table_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from flowless.runtime.host import Host

_NANOS = 10**9


class Slots:
    """Its methods give the time at which a slot's window starts, or None if there is no such slot."""

    def __init__(self, host: Host, key: str, limit: int, interval: float, longest_wait: float) -> None:
        self._host = host
        self._key = (f"throttle#{key_text(key)}", "-")
        self._window = round(interval * _NANOS)
        self._step = -(-self._window // limit)
        self._longest_wait = longest_wait

    def pass_at_once(self) -> float | None:
        """A slot in this window, unless the line has booked them all."""
        start = self._window_now()
        not_booked = " AND (attribute_not_exists(#turn) OR #turn < :end)"
        return self._take("gate", start, start + self._window, not_booked)

    def join_line(self) -> float | None:
        latest = self._host.clock.time_ns() + round(self._longest_wait * _NANOS)
        first, end = self._window_now() + self._window, latest - latest % self._window + self._window
        return self._take("turn", first, end) if first < end else None

    def pass_next(self) -> float:
        """For a message whose turn has come."""
        slot = self._take("gate", self._window_now(), 10**30)
        if slot is None:
            raise Conflict
        return slot

    def _window_now(self) -> int:
        now = self._host.clock.time_ns()
        return now - now % self._window

    def _take(self, counter: str, first: int, end: int, also: str = "") -> float | None:
        """The next slot from `first` and before `end`. Whoever loses the race to catch up moves on."""
        table, name = table_of(self._host), f"#{counter}"
        kept = int(first / _NANOS + self._longest_wait + 2 * self._window / _NANOS) + DAY
        values = {"first": first, "end": end, "step": self._step, "next": first + self._step, "kept": kept}
        change = f"SET #v = :v, #expires = :kept, {name} = "
        move_on = (f"{change}{name} + :step", f"{name} >= :first AND {name} < :end{also}")
        catch_up = (f"{change}:next", f"(attribute_not_exists({name}) OR {name} < :first){also}")
        for update, condition in (move_on, catch_up, move_on):
            if item := table.update(self._key, update, condition, **values):
                moment: int = item[counter] - self._step
                return (moment - moment % self._window) / _NANOS
        return None
