"""`onDeadLetter: hold`: a group's later messages follow a dead letter, and return only in their order.

    hold#<queue, group>   line      `next` is the number for the next to join, `head` that of the first,
                                    and `left` SQS's id of the message that last moved the head
                          id#<id>   a message's `number`, and its `order` among the dead letters

SQS hands out one message of a group at a time, so these items have one writer.
"""

from __future__ import annotations

from flowless.runtime.errors import INTERMITTENT, FlowError
from flowless.runtime.queues.limits import HOLDS, OVERTAKE
from flowless.runtime.state.table import key_text, table_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from flowless.runtime.queues.delivery import Delivery

_TICK = 0.001


class Hold:
    """One delivery's place in its group's line."""

    def __init__(self, delivery: Delivery) -> None:
        self._delivery = delivery
        self._host = delivery.invocation.host
        self._table = table_of(self._host)
        self._group = delivery.record["attributes"]["MessageGroupId"]
        partition = HOLDS + key_text(delivery.queue["name"], self._group)
        self._line_key, self._own_key = (partition, "line"), (partition, f"id#{delivery.id}")
        self._line = self._table.get(self._line_key) or {"head": 0, "next": 0, "order": 0}
        if self._line.pop("left", None) == delivery.record["messageId"]:
            # It was not acknowledged after it had left, so it is the first again.
            self._line["head"] -= 1
        self._is_held = self._line["head"] < self._line["next"]
        own = self._table.get(self._own_key) if self._is_held else None
        # A place before the head is left over from an earlier hold.
        self._own = own if own and own["number"] >= self._line["head"] else None

    def check(self) -> None:
        """Raises FlowError, a final one, unless it is this message's turn."""
        if not self._is_held or (self._own and self._own["number"] == self._line["head"]):
            return
        if OVERTAKE in (self._delivery.record.get("messageAttributes") or {}):
            if self._own:
                self._write_line(head=self._own["number"])
            return
        text = f'held: an earlier message of group "{self._group}" is a dead letter; redrive them together'
        error = FlowError(text, kind=INTERMITTENT)
        error.attempts = 1
        raise error

    def join(self) -> float:
        """For a message that is about to be a dead letter. Gives its order."""
        now, line = self._host.clock.time(), self._line
        own = self._own or {"number": line["next"], "order": max(now, line["order"] + _TICK)}
        self._table.put(self._own_key, own)
        self._write_line(next=max(own["number"] + 1, line["next"]), order=max(own["order"], line["order"]))
        return float(own["order"])

    def leave(self) -> None:
        """For a message that has been dealt with."""
        if self._own:
            self._write_line(head=self._own["number"] + 1, left=self._delivery.record["messageId"])

    def forget(self) -> None:
        """For a message that is recorded as done. Until then it keeps its place, however old it is."""
        if self._own:
            self._table.delete(self._own_key)

    def _write_line(self, **changes: float | str) -> None:
        self._line = {**self._line, **changes}
        self._table.put(self._line_key, self._line)
