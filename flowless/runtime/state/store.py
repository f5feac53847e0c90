"""JSON values by key: the object store, the cache, and the state of plugins.

An item's key starts with its space, such as `object#`, `volatile#` or `cache#`, and the space's objects
are in the bucket's folder of that name.

A large value is an object with a name of its own, which its item lists in `blobs` from before the
upload until after the removal. So a reader never sees half a write, and whatever a crash leaves
behind is removed by the key's next write or delete. An upload may become the value only while it
is also in `uploads`, which every finished write empties before it removes the other objects.

DynamoDB removes an expired item without telling anyone, so the bucket has to expire its object. The name of
such an object starts with a lifetime, for which the bucket has a rule.
"""

from __future__ import annotations

from contextlib import suppress
from os import urandom

from flowless.runtime.backoff import attempts_within
from flowless.runtime.errors import INTERMITTENT, FlowError
from flowless.runtime.queues.envelope import byte_size
from flowless.runtime.queues.objects import bucket_of
from flowless.runtime.state import blobs
from flowless.runtime.state.table import DAY, Conflict, digest, key_text, table_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, TypeVar

    from flowless.runtime.host import Host
    from flowless.runtime.state.table import Item, Key, Write

    Result = TypeVar("Result")

MISSING: Any = object()
OBJECTS, VOLATILE, CACHE = "object", "volatile", "cache"
LONGEST_TTL = 3650 * DAY

_INLINE = 350_000
_TRIES = 10
_CONTENDED_SECONDS = 10
LIFETIMES = [2**power for power in range(13)]
"""In days. They do not depend on any `ttl`, so that an edit never takes a stored object's rule away."""


def space_of(volatile: bool) -> str:
    return VOLATILE if volatile else OBJECTS


def folder_of(space: str, days: int) -> str:
    return f"{space}/{days}d/" if days else f"{space}/"


def kept_changing() -> FlowError:
    return FlowError("other runs kept changing the value until the time was up", kind=INTERMITTENT)


class Store:
    """One of the separate spaces of keys. The plan must call `site.use_store` with the same `space`."""

    def __init__(self, host: Host, space: str) -> None:
        self._host = host
        self._space = space

    def read(self, name: str) -> Any:
        """The value, or MISSING."""
        return self.read_with_item(name)[0]

    def write(self, name: str, value: Any, ttl: float = 0) -> None:
        """The last writer wins."""
        if not any(self._write(name, value, ttl) for _ in range(_TRIES)):
            raise kept_changing()

    def update(self, name: str, change: Callable[[Any], Any], ttl: float = 0) -> None:
        """Write `change(value)`, which is asked again if another writer came between. It can get MISSING.

        It can also get its own result, when the SDK repeats a write, so it must be safe to apply twice.
        """
        for _ in attempts_within(_CONTENDED_SECONDS):
            value, item = self.read_with_item(name)
            if self._write(name, change(value), ttl, item):
                return
        raise kept_changing()

    def replace(self, name: str, read: Item, value: Any, ttl: float, also: Write) -> bool:
        """Make this write and the other in one transaction, if the item is still as it was read."""
        return self._write(name, value, ttl, read, also)

    def delete(self, name: str) -> None:
        table, key = table_of(self._host), self._key(name)
        if not _when_free(table.delete, key, "attribute_not_exists(#blobs)"):
            self._sweep(key, self._change(key, "REMOVE #value, #blob, #uploads", "attribute_exists(#pk)"))
            _when_free(table.delete, key, "attribute_not_exists(#blobs) AND attribute_not_exists(#value)")

    def new_blob_name(self, name: str, ttl: float) -> str:
        """For an object that the bucket keeps for longer than `ttl`, or without one for ever."""
        days = next((days for days in LIFETIMES if 0 < ttl < days * DAY), 0)
        return f"{folder_of(self._space, days)}{digest(name)}/{urandom(16).hex()}"

    def read_with_item(self, name: str) -> tuple[Any, Item]:
        host, key, gone = self._host, self._key(name), None
        for _ in range(_TRIES):
            item = table_of(host).get(key) or {}
            if "until" in item and item["until"] <= host.clock.time():
                return MISSING, item
            if "blob" not in item:
                return blobs.read_json(item["value"]) if "value" in item else MISSING, item
            try:
                return blobs.read_blob(host, item["blob"]), item
            except blobs.MissingBlob:
                if item["blob"] == gone:
                    raise
                # A writer may have replaced it between the two reads.
                gone = item["blob"]
        raise FlowError("the value kept changing while it was read", kind=INTERMITTENT)

    def _write(
        self, name: str, value: Any, ttl: float, read: Item | None = None, also: Write | None = None
    ) -> bool:
        """Gives False if it has to be tried again."""
        host, key, text = self._host, self._key(name), blobs.write_json(value)
        until = host.clock.time() + ttl
        tests, values = _is_unchanged(read)
        values.update(until=until, expires=int(until) + 1)
        kept, removed = (", #until = :until, #expires = :expires", "") if ttl else ("", ", #until, #expires")
        if byte_size(text) <= _INLINE:
            blob, values["text"] = "", text
            change = f"SET #v = :v, #value = :text{kept} REMOVE #blob, #uploads{removed}"
        else:
            blob = values["blob"] = self.new_blob_name(name, ttl)
            self._change(key, "SET #v = :v ADD #blobs :new, #uploads :new", new={blob})
            bucket_of(host).put(blob, text)
            change = f"SET #blob = :blob{kept} REMOVE #value, #uploads{removed}"
            tests.append("contains(#uploads, :blob)")
        condition, table, item = " AND ".join(tests), table_of(host), None
        if also is None:
            item = self._change(key, change, condition, **values)
        else:
            with suppress(Conflict):
                if table.transact([also, table.updating(key, change, condition, **values)]) is None:
                    item = (table.get(key) or {}) if blob or "blobs" in (read or ()) else {}
        if item is None and blob:
            return self._withdraw(key, blob, is_plain=read is None)
        self._sweep(key, item)
        return item is not None

    def _withdraw(self, key: Key, blob: str, is_plain: bool) -> bool:
        """Clear up after an upload that was refused as the value. Gives whether the write is done anyway."""
        item = self._change(key, "DELETE #uploads :own", "attribute_exists(#pk)", own={blob}) or {}
        self._sweep(key, {**item, "blobs": item.get("blobs", set()) | {blob}})
        # The SDK's repeat of a call that did succeed is refused too. A plain write may lose to a later one,
        # but not to DynamoDB's removal of the expired item that it was to replace.
        return item.get("blob") == blob or (is_plain and ("value" in item or "blob" in item))

    def _sweep(self, key: Key, item: Item | None) -> None:
        if item and (unused := item.get("blobs", set()) - item.get("uploads", set()) - {item.get("blob")}):
            for blob in unused:
                bucket_of(self._host).delete(blob)
            self._change(key, "DELETE #blobs :unused", "attribute_exists(#pk)", unused=unused)

    def _change(self, key: Key, change: str, condition: str = "", /, **values: Any) -> Item | None:
        return _when_free(table_of(self._host).update, key, change, condition, **values)

    def _key(self, name: str) -> Key:
        return f"{self._space}#{key_text(name)}", "value"


def _is_unchanged(read: Item | None) -> tuple[list[str], dict[str, Any]]:
    """The conditions under which an item holds what was read, and their values.

    A value that was changed and changed back gives the same update. One that had expired and was written
    again does not, so its expiry is compared too.
    """
    if read is None:
        return [], {}
    names = ("value", "blob", "until")
    tests = [
        f"#{each} = :read_{each}" if each in read else f"attribute_not_exists(#{each})" for each in names
    ]
    return tests, {f"read_{each}": read.get(each) for each in names}


def _when_free(write: Callable[..., Result], /, *args: Any, **values: Any) -> Result:
    """DynamoDB refuses a write while the transaction of an update is using the item."""
    for _ in attempts_within(_CONTENDED_SECONDS):
        with suppress(Conflict):
            return write(*args, **values)
    raise Conflict
