"""One invocation's hold on a paged run. `cursors` describes the item."""

from __future__ import annotations

from os import urandom

from flowless.components.paging import cursors
from flowless.plugin import INTERMITTENT, QUERY, FlowError
from flowless.plugin.delivery import byte_size
from flowless.plugin.limits import PARKED_MESSAGES, REMEMBERED, WAITING
from flowless.plugin.state import Lease, blobs, digest, lease_end, setting, table_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from flowless.plugin import Message, Place
    from flowless.plugin.state import Item

TAKEN, UNDER_WAY, MOVED_ON, LEASED = "taken", "under way", "moved on", "leased"

_LONGEST_CURSOR = 50_000
GRACE = 900
"""Seconds for which a waiting run keeps its lease and its key after it is due."""
_RECENT = 32


class LeaseLost(Exception):
    """Another run has taken over, or the cursor was reset."""


class PagingLease(Lease):
    def __init__(self, message: Message, place: Place, name: str, via: str) -> None:
        super().__init__(table_of(message.host), cursors.cursor_key(place.key, name))
        self._host = message.host
        self._message = message
        self._place = place
        self._via = via
        self.item: Item = {}

    def take(self, run: str | None, begin: Callable[[], Item]) -> str:
        """`run` is the one that the message has begun or joined, if any, and empty if it does not know which.

        Gives TAKEN, UNDER_WAY, MOVED_ON, or LEASED by an earlier attempt of this message.
        """
        message, now = self._message, self._host.clock.time()
        item = self.item = self.table.get(self.key) or {}
        # flowless 0.2 handed a run on by making its successor the owner.
        is_mine, is_leased = self._via in (item.get("via"), item.get("owner")), item.get("until", 0) > now
        # After a redrive from the start, the saved message would undo a fix in the blocks before this one.
        restart = message.run.progress.restart
        began_it = is_mine and item.get("run") == message.run.event_id
        begins_anew = began_it and run is None and restart not in ("", item.get("restart"))
        if is_mine and "finished" in item and not begins_anew:
            return TAKEN
        if not is_mine:
            is_known = item.get("run") == (self._via if run is None else run)
            if (is_known or run is not None) and not (is_known and "cursor" in item and not is_leased):
                return MOVED_ON
            if is_leased:
                return UNDER_WAY
        elif is_leased and item["wake"] == item["until"]:
            return LEASED
        until = lease_end(message.run.deadline)
        changes = {"owner": self.owner, "via": self._via, "until": until, "wake": until, "restart": restart}
        if begins_anew or "cursor" not in item:
            changes.update(self._beginning(begin(), now))
        if not self._lasts(changes.get("oneOff", item.get("oneOff"))):
            changes["expires"] = int(now + REMEMBERED)
        if "cursor" not in changes:
            changes.update(self._renewed("expires" not in changes))
        is_as_read = "#stamp = :read" if "stamp" in item else "attribute_not_exists(#stamp)"
        if not self._update(
            {"finished": None, "expires": None, **changes}, is_as_read, read=item.get("stamp")
        ):
            raise FlowError("paginate: another run took this key at the same moment", kind=INTERMITTENT)
        for name in ("message", "vars") if begins_anew else ():
            blobs.discard(self._host, item.get(name, ""))
        return TAKEN

    def restore(self, keep: list[str]) -> None:
        """Make the message that of the run, as it stood after the last whole page, apart from `keep`."""
        message, run, item = self._message, self._message.run, self.item
        if "message" in item:
            frozen = blobs.load(self._host, item["message"])
            message.body, message.raw, message.correlation_id = (
                frozen["body"],
                frozen["raw"],
                frozen["correlationID"],
            )
        private = (*message.private, *(QUERY if message.private_query else ()))
        own = {name: message.vars[name] for name in (*private, *keep) if name in message.vars}
        message.vars = {**blobs.load(self._host, item["vars"]), **own}
        if item["run"] != run.event_id:
            # A page that is repeated, by whichever tick, must repeat the ids of its sends.
            for each in (message, run.message):
                each.event_id = item["run"] if each.event_id == run.event_id else each.event_id
            run.context.arrived_as, run.event_id = run.context.arrived_as or run.event_id, item["run"]
            run.context.ids = item.get("ids", 1)

    def resume_scroll(self, pause: str | None) -> None:
        """Go back to the first page, unless this is the first return from the last wait."""
        item = self.item
        if pause and item.get("pause") == pause:
            self._own({"pause": None})
        elif item["pages"]:
            first = blobs.load(self._host, item["message"]).get("vars")
            vars = item["vars"] if first is None else self._store_value(first, self._lasts(item["oneOff"]))
            self._own({"cursor": "null", "pages": 0, "seen": _mark("null"), "vars": vars, "pause": None})
            if vars != item["vars"]:
                blobs.discard(self._host, item["vars"])

    def advance(self, cursor: Any, may_repeat: bool) -> None:
        """Record a whole page, and the cursor of the next. Raises LeaseLost."""
        item, text = self.item, _cursor_text(cursor)
        seen = item["seen"].split()
        if _mark(text) in seen and not may_repeat:
            raise FlowError(
                "the next cursor has been used before in this run; "
                'if the API gives each page the same one, set "scroll"'
            )
        # Recent cursors catch a short cycle at once, and those of pages 1, 2, 4, 8… a long one in time.
        anchors = item["pages"].bit_length() + 1
        seen = [*seen[:anchors], *seen[anchors:][-_RECENT:], _mark(text)]
        if not (item["pages"] + 1) & item["pages"]:
            seen.insert(anchors, _mark(text))
        vars = self._store_value(self._message.stored_vars(), self._lasts(item["oneOff"]))
        pages = item["pages"] + 1
        self._own({"cursor": text, "pages": pages, "seen": " ".join(seen), "vars": vars, "notes": None})
        blobs.discard(self._host, item["vars"])

    def end(self, pages: int | None) -> None:
        """Finish after so many pages, or with None forget the run."""
        message, now = self._message, self._host.clock.time()
        item = self.item or self.table.get(self.key) or {}
        if "cursor" not in item:
            return
        changes: Item = {"expires": self._expiry() if item["oneOff"] else int(now + cursors.KEPT)}
        removed = cursors.FORGET.removeprefix("REMOVE ")
        if pages is not None:
            # An enclosing `retry` can come back to the block, which then goes on with these.
            vars = blobs.store(self._host, message.stored_vars(), PARKED_MESSAGES + urandom(16).hex())
            changes.update(finished=True, lastSuccess=now, pages=pages, vars=vars, until=0, owner="")
            removed = "#cursor, #seen, #notes" + ", #message" * blobs.is_in_bucket(item["message"])
        change = f"{setting(changes)} REMOVE {removed}"
        if self.table.update(self.key, change, "#via = :me", me=self._via, **changes):
            for name in ("message", "vars"):
                blobs.discard(self._host, item[name])

    def release(self) -> None:
        """Keep the cursor for a retry, a redrive or the next tick."""
        expiry = {} if self._lasts(self.item["oneOff"]) else {"expires": self._expiry()}
        self._own({"owner": "", "until": 0, **expiry})

    def let_expire(self) -> None:
        """For a released cursor whose message has got past its failure."""
        if self.item["oneOff"]:
            is_released = "#via = :me AND #until = :zero"
            self.table.update(
                self.key, "SET #expires = :expires", is_released, me=self._via, zero=0, expires=self._expiry()
            )

    def hold(self, until: float, pause: str | None) -> None:
        """Keep the lease while the message waits."""
        changes = {"wake": until, "until": until + GRACE, "expires": None, "pause": pause}
        self._own({**changes, **self._renewed(True)})

    def _lasts(self, is_one_off: object) -> bool:
        """Nobody is sure to come back to a caller's or a batch's run, so its item and objects must expire."""
        return self._message.run.transport.retries or not is_one_off

    def _renewed(self, lasts: bool) -> Item:
        """New copies of those objects that would expire before the item."""
        return {
            name: self._store_value(blobs.load(self._host, self.item[name]), lasts)
            for name in ("message", "vars")
            if self.item.get(name, "").startswith(f"@{PARKED_MESSAGES}")
        }

    def _expiry(self) -> int:
        """Inside a `retry`, a dead letter can come back to pages that it had left behind."""
        is_retried = self._message.run.transport.retries and "attempt" in self._message.path
        return int(self._host.clock.time() + (cursors.KEPT if is_retried else REMEMBERED))

    def _beginning(self, facts: Item, now: float) -> Item:
        message, text = self._message, _cursor_text(facts["cursor"])
        lasts = self._lasts(facts["oneOff"])
        frozen = {"body": message.body, "raw": message.raw, "correlationID": message.correlation_id}
        if facts.pop("scroll"):
            frozen["vars"] = message.stored_vars()
        return {
            **facts,
            "block": self._place.label,
            "flow": self._host.flow.name,
            "run": message.run.event_id,
            "ids": message.run.context.ids,
            "started": now,
            "message": self._store_value(frozen, lasts),
            "vars": self._store_value(message.stored_vars(), lasts),
            "cursor": text,
            "pages": 0,
            "seen": _mark(text),
        }

    def _store_value(self, value: Any, lasts: bool) -> str:
        prefix = f"{WAITING}paging/" if lasts else PARKED_MESSAGES
        return blobs.store(self._host, value, prefix + urandom(16).hex())

    def _own(self, changes: Item) -> None:
        if not self._update(changes):
            raise LeaseLost

    def _update(self, changes: Item, or_else: str = "", **values: Any) -> bool:
        # The SDK's repeat of a call that did succeed knows its own write by the stamp.
        or_else = " OR ".join(filter(None, (or_else, "#stamp = :stamp")))
        item = self.update({**changes, "stamp": urandom(8).hex()}, or_else, **values)
        self.item = item or self.item
        return item is not None


def _cursor_text(cursor: Any) -> str:
    text = blobs.write_json(cursor, in_order=False)
    if byte_size(text) > _LONGEST_CURSOR:
        raise FlowError(f"a cursor may have {_LONGEST_CURSOR:,} bytes, and this one has more")
    return text


def _mark(cursor_text: str) -> str:
    return digest(cursor_text)[:14]
