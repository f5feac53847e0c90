"""One invocation's hold on a paged run. `cursors` describes the item."""

from __future__ import annotations

from os import urandom

from flowless.runtime.endings import GOES_ON
from flowless.runtime.errors import INTERMITTENT, FlowError
from flowless.runtime.message import Message
from flowless.runtime.queues.envelope import byte_size
from flowless.runtime.queues.limits import REMEMBERED
from flowless.runtime.state import blobs, cursors
from flowless.runtime.state.parking import BLOBS
from flowless.runtime.state.table import digest, table_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from flowless.runtime.state.parking import Parking
    from flowless.runtime.state.table import Item

MAX_IDLE_HOPS = 1000
"""Waits in a row without a finished page. Lambda's own guard against loops is off for this flow."""
_LONGEST_CURSOR = 50_000
_HANDOVER = 900
"""Seconds for which a parked run keeps its lease after its note is due."""
_RECENT = 32


class LeaseLost(Exception):
    """Another run has taken over, or the cursor was reset."""


class Lease:
    def __init__(self, parking: Parking, message: Message, key: str) -> None:
        self._parking = parking
        self._host = parking.host
        self._message = message
        self._name = key
        self._key = cursors.cursor_key(parking.place.flow, parking.identity, key)
        self._owner = urandom(16).hex()
        self.item: Item = {}

    def take(self, via: str | None, first_cursor: Callable[[], Any]) -> str | None:
        """Take the lease, as a new arrival or by the note of the owner `via`. Otherwise give the reason."""
        message, now = self._message, self._host.clock.time()
        item = self.item = table_of(self._host).get(self._key) or {}
        came_by = via or message.run.event_id
        is_same_run = came_by in (item.get("via"), item.get("run"))
        is_handed_over = via is not None and item.get("owner") == via
        if via and not (is_same_run or is_handed_over):
            message.run.sys[GOES_ON] = "cursor" in item
            return "its run has moved on, or was reset"
        if "finished" in item and is_same_run:
            return None
        if item.get("until", 0) > now and not is_handed_over:
            if is_same_run:
                # If the owner has crashed, this is the retry that would have carried on.
                self._send_note(item["owner"], item["wake"])
                message.run.sys[GOES_ON] = True
            return "a run with this key is under way"
        # The run is interrupted at its deadline, so a lease that outlasts it was left by a crash.
        until = message.run.deadline + 1
        changes = {"owner": self._owner, "via": came_by, "until": until, "wake": until}
        if "cursor" not in item:
            changes.update(self._beginning(first_cursor(), now))
        is_as_read = "#stamp = :read" if "stamp" in item else "attribute_not_exists(#stamp)"
        if not self._update(changes, is_as_read, "#finished, #expires", read=item.get("stamp")):
            raise FlowError("paginate: another run took this key at the same moment", kind=INTERMITTENT)
        return None

    def restore(self) -> None:
        """Make the message that of the run, as it stood after the last whole page."""
        message, host = self._message, self._host
        frozen = blobs.unstow(host, self.item["message"])
        credentials = {name: message.vars[name] for name in message.private if name in message.vars}
        message.body, message.raw = frozen["body"], frozen["raw"]
        message.vars = {**blobs.unstow(host, self.item["vars"]), **credentials}
        message.correlation_id = frozen["correlationID"]
        # A page that is repeated, by whichever note or tick, must repeat the ids of its sends.
        message.event_id = message.run.event_id = self.item["run"]

    def advance(self, cursor: Any) -> None:
        """Record a whole page, and the cursor of the next. Raises LeaseLost."""
        item, text = self.item, _cursor_text(cursor)
        seen = item["seen"].split()
        if _mark(text) in seen:
            raise FlowError(f"the next cursor, {text[:200]}, has been used before in this run")
        # Recent cursors catch a short cycle at once, and those of pages 1, 2, 4, 8… a long one in time.
        anchors = item["pages"].bit_length() + 1
        seen = [*seen[:anchors], *seen[anchors:][-_RECENT:], _mark(text)]
        if not (item["pages"] + 1) & item["pages"]:
            seen.insert(anchors, _mark(text))
        changes = {"cursor": text, "pages": item["pages"] + 1, "seen": " ".join(seen), "vars": self._vars()}
        self._own(changes, "#notes, #idle")

    def finish(self) -> None:
        now = self._host.clock.time()
        kept = REMEMBERED if self._is_one_off() else cursors.KEPT
        changes = {"finished": True, "lastSuccess": now, "expires": int(now + kept)}
        done = {"pages": self.item["pages"] + 1, "vars": self._vars(), "until": 0, "owner": ""}
        self._own({**changes, **done}, "#cursor, #seen, #notes, #idle")

    def abandon(self) -> None:
        change, expires = cursors.FORGET, int(self._host.clock.time() + REMEMBERED)
        if self._is_one_off():
            change = f"SET #expires = :expires {change}"
        table_of(self._host).update(self._key, change, "#owner = :owner", owner=self._owner, expires=expires)

    def release(self) -> None:
        """Keep the cursor for a retry, a redrive or the next run."""
        expiry = {"expires": int(self._host.clock.time() + REMEMBERED)} if self._is_one_off() else {}
        self._own({"owner": "", "until": 0, **expiry}, "#notes, #idle")

    def hand_over(self, wait: float, notes: dict[str, Any]) -> None:
        """Park the run, which keeps its lease meanwhile."""
        idle = self.item.get("idle", 0) + 1
        if idle > MAX_IDLE_HOPS:
            raise FlowError(f"the run has been parked {MAX_IDLE_HOPS:,} times without finishing this page")
        heir, wake = urandom(16).hex(), self._host.clock.time() + wait
        changes = {"owner": heir, "wake": wake, "until": wake + _HANDOVER, "idle": idle}
        self._own({**changes, "notes": blobs.write_json(notes)})
        self._owner = heir
        self._send_note(heir, wake)

    def _is_one_off(self) -> bool:
        """Whether the key is one message's, so that only its copies can ever come back to the item."""
        return bool(self.item["oneOff"])

    def _beginning(self, cursor: Any, now: float) -> Item:
        message, text = self._message, _cursor_text(cursor)
        frozen = {**self._parking.freeze(message), "vars": {}}
        return {
            "block": self._parking.place.label,
            "key": self._name[:1000],
            "run": message.run.event_id,
            "started": now,
            "message": self._stow(frozen),
            "vars": self._vars(),
            "cursor": text,
            "pages": 0,
            "seen": _mark(text),
            "idle": 0,
            "oneOff": message.run.event_id == self._name,
        }

    def _send_note(self, owner: str, due: float) -> None:
        parking, message = self._parking, self._message
        data = {"key": self._name, "via": owner, "eventID": self.item["run"]}
        blank = Message(self._host, correlation_id=message.correlation_id)
        note = parking.come_back(digest(owner), blank, parking.sys_of(message), data, due)
        parking.send([note], message.run.invocation)

    def _vars(self) -> str:
        return self._stow(self._message.visible_vars())

    def _stow(self, value: Any) -> str:
        return blobs.stow(self._host, value, BLOBS + urandom(16).hex())

    def _own(self, changes: Item, removed: str = "") -> None:
        if not self._update(changes, "#owner = :me", removed, me=self._owner):
            raise LeaseLost

    def _update(self, changes: Item, condition: str, removed: str, **values: Any) -> bool:
        changes = {**changes, "stamp": urandom(8).hex()}
        change = "SET #v = :v" + "".join(f", #{name} = :{name}" for name in changes)
        change += f" REMOVE {removed}" if removed else ""
        # The SDK's repeat of a call that did succeed knows its own write by the stamp.
        condition += " OR #stamp = :stamp"
        item = table_of(self._host).update(self._key, change, condition, **changes, **values)
        self.item = item or self.item
        return item is not None


def _cursor_text(cursor: Any) -> str:
    text = blobs.write_json(cursor)
    if byte_size(text) > _LONGEST_CURSOR:
        raise FlowError(f"a cursor may have {_LONGEST_CURSOR:,} bytes, and this one has more")
    return text


def _mark(cursor_text: str) -> str:
    return digest(cursor_text)[:14]
