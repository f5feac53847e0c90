"""The slots behind `throttle`: no stretch of one interval, wherever it starts, has more than `limit`.

A few seats are taken in rotation, and each rests after use. One item for each key, `throttle#<key>`, holds
two rows of them, as the microsecond at which each is free. One write takes a row's first and puts it last.

    t0, t1, …   the turns of the line, which say when each waiting message should come back
    g0, g1, …   the gate. It alone keeps the limit, however late a waiting message returns
"""

from __future__ import annotations

from flowless.plugin.state import DAY, key_text, table_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from flowless.plugin import Host
    from flowless.plugin.state import Item

SLOTS = "throttle#"
_MICROS = 10**6
_MOST_SEATS = 30
"""The item stays under 1 KB, which is one write unit."""
_TURN, _GATE = "t", "g"
_NEVER = 1e12


class Slots:
    def __init__(self, host: Host, key: str, limit: int, interval: float) -> None:
        self._host = host
        self._key = (SLOTS + key_text(key), "-")
        self._seats = next(seats for seats in range(_MOST_SEATS, 0, -1) if limit % seats == 0)
        self._rest = -(-round(interval * _MICROS) * self._seats // limit)

    def pass_at_once(self) -> bool:
        """Take a slot now, unless the line has booked them all."""
        return self._take_free((_TURN, _GATE), self._host.clock.time()) is not None

    def join_line(self, longest_wait: float | None) -> float | None:
        """The time of a turn, or None if that would be past the longest wait."""
        now = self._host.clock.time()
        return self._take(_TURN, now, _NEVER if longest_wait is None else now + longest_wait)

    def rejoin_line(self, earliest: float) -> float:
        return self._take(_TURN, earliest, _NEVER) or earliest

    def pass_within(self, seconds: float) -> float | None:
        """For a message whose turn has come: when it passes, or None if that cannot be so soon."""
        now = self._host.clock.time()
        return self._take(_GATE, now, now + seconds)

    def gate_opens(self) -> float:
        return self._first_free(_GATE)

    def line_opens(self) -> float:
        return self._first_free(_TURN)

    def _first_free(self, row: str) -> float:
        # A write that changes nothing, so that the block needs only the one right.
        item = self._update([], "") or {}
        return float(item.get(f"{row}0", 0) / _MICROS)

    def _take(self, row: str, first: float, last: float) -> float | None:
        if self._take_free((row,), first) is not None:
            return first
        changes = self._rotation(row, f"#{row}0 + :rest")
        item = self._update(changes, f"#{row}0 <= :last", last=round(last * _MICROS))
        return None if item is None else (item[f"{row}{self._seats - 1}"] - self._rest) / _MICROS

    def _take_free(self, rows: tuple[str, ...], moment: float) -> Item | None:
        changes = [change for row in rows for change in self._rotation(row, ":rested")]
        are_free = " AND ".join(f"(attribute_not_exists(#{row}0) OR #{row}0 <= :at)" for row in rows)
        at = round(moment * _MICROS)
        return self._update(changes, are_free, at=at, rested=at + self._rest)

    def _rotation(self, row: str, free_at: str) -> list[str]:
        """DynamoDB reads each right-hand side from the item as it was."""
        last = self._seats - 1
        moves = [f"#{row}{seat} = if_not_exists(#{row}{seat + 1}, :zero)" for seat in range(last)]
        return [*moves, f"#{row}{last} = {free_at}"]

    def _update(self, changes: list[str], condition: str, **values: int) -> Item | None:
        # While a line lasts, its messages write to the item at least once in each rest.
        kept = int(self._host.clock.time() + 2 * self._rest / _MICROS) + DAY
        change = ", ".join(["SET #v = :v, #expires = :kept", *changes])
        return table_of(self._host).update(
            self._key, change, condition, kept=kept, rest=self._rest, zero=0, **values
        )
