"""Lets the messages that share a `paginate` key page one after another. The key's item has:

holder, held   the message whose turn it is, and until when
due            when the holder goes on, if it waits
request, left  a caller's request, and the cursor that a repeat of it goes on from
"""

from __future__ import annotations

from flowless.components.paging import cursors
from flowless.components.paging.paging import GRACE
from flowless.plugin import exponential
from flowless.plugin.limits import SHORT
from flowless.plugin.state import Lease, blobs, digest, lease_end, table_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from flowless.plugin import Message, Place
    from flowless.plugin.state import Item

_LONGEST_LOOK = 300
"""Seconds between the looks of a message that waits for its key."""
# flowless 0.2 had its lease in this item, as `until`.
_IS_FREE = " AND ".join(f"(attribute_not_exists(#{end}) OR #{end} <= :now)" for end in ("held", "until"))


class KeyLock:
    def __init__(self, message: Message, place: Place, state: dict[str, Any]) -> None:
        self._message = message
        self._place = place
        self._state = state
        key = cursors.cursor_key(place.key, state["key"])
        self._lease = Lease(table_of(message.host), key, state["via"], "holder")
        self._item: Item = {}

    def take(self) -> None:
        """Waits for the message's turn, and gives the state the `name` of its cursor."""
        message, state, run = self._message, self._state, self._message.run
        # With the credentials, so that no caller goes on from another's run.
        content = [message.body, message.vars]
        request = (
            "" if run.transport.retries else digest(message.path, blobs.write_json(content, in_order=False))
        )
        while True:
            item = self._item = self._lease.table.get(self._lease.key) or {}
            if item.get("run") == run.event_id and state.get("name", state["key"]) == state["key"]:
                # flowless 0.2 began this run, in the key's own item.
                state["name"] = state["key"]
                return
            is_repeat = request and item.get("request") == request
            name = state.get("name") or (item["left"] if is_repeat else state["via"])
            changes = {
                "block": self._place.label,
                "key": message.redact(state["key"])[:1000],
                "request": request,
                "left": name,
            }
            if self._update({**changes, "held": lease_end(run.deadline), "due": 0}, _IS_FREE):
                state["name"] = name
                return
            now, looks = message.host.clock.time(), state.get("looks", 0)
            state["looks"] = looks + 1
            pause = max(exponential(looks, SHORT) + 1, item.get("due", 0) - now)
            message.host.waits.suspend(message, self._place, now + min(pause, _LONGEST_LOOK))

    def hold(self, until: float) -> None:
        """Keep it while the message waits. With 0, the message does not come back."""
        self._update({"held": until and until + GRACE, "due": until, "request": ""})

    def release(self, *, finished: bool = False) -> None:
        success = {"request": "", "lastSuccess": self._message.host.clock.time()} if finished else {}
        self._update({"held": 0, **success})

    def _update(self, changes: Item, or_else: str = "") -> bool:
        now = self._message.host.clock.time()
        changes["holder"] = self._lease.owner
        if "cursor" not in self._item:
            changes["expires"] = int(now + cursors.KEPT)
        return self._lease.update(changes, or_else, now=now) is not None
