"""Atomic updates of the object store, each of which takes effect once.

One transaction replaces the value, if it is still as it was read, and writes a receipt under the update's id.
Whatever repeats the update finds the receipt, which is the item `<space>#<id>`, `update`. It has the new
value as `result` if the block has `as`.
"""

from __future__ import annotations

from flowless.plugin import seconds_for
from flowless.plugin.concurrency import one_at_a_time
from flowless.plugin.limits import REMEMBERED
from flowless.plugin.state import MISSING, Store, attempts_within, blobs, kept_changing, table_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from flowless.plugin import Host, Message, Place
    from flowless.plugin.state import Key


class Updater:
    def __init__(self, host: Host, place: Place, space: str, ttl: float, keeps_result: bool) -> None:
        self._host = host
        self._place = place
        self._space = space
        self._store = Store(host, space)
        self._ttl = ttl
        self._keeps_result = keeps_result

    def update(self, message: Message, name: str, change: Callable[[Any], Any]) -> Any:
        """`change` gets the value, or None. With `keeps_result`, a repeat gives what the first time gave."""
        id, progress = message.derive_id(message.path, *self._place.key, name), message.run.progress
        key = (f"{self._space}#{id}", "update")
        # Receipts expire, and a dead letter keeps this record for as long as it lasts.
        if id in progress.sent:
            if recorded := progress.sent[id]:
                return recorded["result"]
            receipt = self._keeps_result and table_of(self._host).get(key)
            return self._earlier_result(name, receipt.get("result") if receipt else None)
        with one_at_a_time(message, self._space, name):
            result = self._update_once(message, key, name, change)
        progress.sent[id] = None
        if self._keeps_result:
            progress.record(id, {"result": result}, len(blobs.write_json(result)))
        return result

    def _update_once(self, message: Message, key: Key, name: str, change: Callable[[Any], Any]) -> Any:
        table = table_of(self._host)
        for _ in attempts_within(seconds_for(message)):
            # This raises if the branch was cancelled during the pause.
            seconds_for(message)
            if receipt := table.get(key):
                return self._earlier_result(name, receipt.get("result"))
            current, item = self._store.read_with_item(name)
            value = change(None if current is MISSING else current)
            result = self._store_value(name, value)
            receipt = {"result": result, "expires": int(self._host.clock.time()) + REMEMBERED}
            write_receipt = table.putting(key, receipt, "attribute_not_exists(#pk)")
            if self._store.replace(name, item, value, self._ttl, write_receipt):
                return value
            blobs.discard(self._host, result or "")
        raise kept_changing()

    def _store_value(self, name: str, value: Any) -> str | None:
        if not self._keeps_result:
            return None
        # DynamoDB removes a receipt days late, and its object must outlast it.
        return blobs.store(self._host, value, self._store.new_blob_name(name, 2 * REMEMBERED))

    def _earlier_result(self, name: str, result: str | None) -> Any:
        if not self._keeps_result:
            return None
        # There is none if the receipt has expired, or the block was given its variable afterwards.
        value = blobs.load(self._host, result) if result else self._store.read(name)
        return None if value is MISSING else value
