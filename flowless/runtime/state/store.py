"""JSON values by key: the object store and the cache.

A large value is an object with a name of its own, which its item lists in `blobs` from before the
upload until after the removal. So a reader never sees half a write, and whatever a crash leaves
behind is removed by the key's next write or delete. An upload may become the value only while it
is also in `uploads`, which every finished write empties before it removes the other objects.
"""

from __future__ import annotations

from os import urandom

from flowless.runtime.errors import INTERMITTENT, FlowError
from flowless.runtime.queues.envelope import byte_size
from flowless.runtime.queues.objects import bucket_of
from flowless.runtime.state import blobs
from flowless.runtime.state.table import digest, key_text, table_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from flowless.compiler.site import Site
    from flowless.runtime.host import Host
    from flowless.runtime.state.table import Item, Key

MISSING: Any = object()
OBJECTS, VOLATILE, CACHE = "object", "volatile", "cache"

_INLINE = 350_000
_TRIES = 10
_IS_EMPTY = "attribute_not_exists(#value) AND attribute_not_exists(#blob)"
_CACHED_BLOB_DAYS = 30
"""DynamoDB removes an expired item without telling anyone, so the bucket has to expire its object."""
_ACCESS = {
    "read": (("GetItem",), ("GetObject", "ListBucket")),
    "write": (("GetItem", "UpdateItem"), ("PutObject", "DeleteObject")),
    "delete": (("DeleteItem", "UpdateItem"), ("DeleteObject",)),
}


def space_of(volatile: bool) -> str:
    return VOLATILE if volatile else OBJECTS


def plan_access(site: Site, space: str, *verbs: str) -> None:
    for verb in verbs:
        on_table, on_bucket = _ACCESS[verb]
        site.needs.state.use_table(f"{space}#", *on_table)
        days = _CACHED_BLOB_DAYS if space == CACHE else None
        site.needs.state.use_bucket(f"{space}/", *on_bucket, expiry_days=days)


class Store:
    """One of the separate spaces of keys. The last writer wins."""

    def __init__(self, host: Host, space: str) -> None:
        self._host = host
        self._space = space

    def read(self, name: str) -> Any:
        """The value, or MISSING."""
        return self._read(name)[0]

    def write(self, name: str, value: Any, ttl: float = 0) -> None:
        self._write(name, value, ttl)

    def update(self, name: str, change: Callable[[Any], Any], ttl: float = 0) -> None:
        """Write `change(value)`, which is asked again if another writer came between. It can get MISSING."""
        for _ in range(_TRIES):
            value, item = self._read(name)
            held = next((place for place in ("value", "blob") if place in item), None)
            is_as_read = f"#{held} = :read" if held else _IS_EMPTY
            if self._write(name, change(value), ttl, is_as_read, item.get(held or "")):
                return
        raise FlowError("the value kept changing while it was written", kind=INTERMITTENT)

    def delete(self, name: str) -> None:
        table, key = table_of(self._host), self._key(name)
        if not table.delete(key, "attribute_not_exists(#blobs)"):
            self._sweep(key, table.update(key, "REMOVE #value, #blob, #uploads", "attribute_exists(#pk)"))
            table.delete(key, "attribute_not_exists(#blobs) AND attribute_not_exists(#value)")

    def _read(self, name: str) -> tuple[Any, Item]:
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

    def _write(self, name: str, value: Any, ttl: float, condition: str = "", read: str | None = None) -> bool:
        """Gives whether it became the value."""
        host, key, text = self._host, self._key(name), blobs.write_json(value)
        table = table_of(host)
        until = host.clock.time() + ttl
        values: dict[str, Any] = {"until": until, "expires": int(until) + 1, "read": read}
        kept, removed = (", #until = :until, #expires = :expires", "") if ttl else ("", ", #until, #expires")
        if byte_size(text) <= _INLINE:
            change = f"SET #v = :v, #value = :text{kept} REMOVE #blob, #uploads{removed}"
            # The SDK's repeat of a call that did succeed finds its own text.
            item = table.update(
                key, change, condition and f"{condition} OR #value = :text", text=text, **values
            )
            self._sweep(key, item)
            return item is not None
        blob = f"{self._space}/{digest(name)}/{urandom(16).hex()}"
        table.update(key, "SET #v = :v ADD #blobs :new, #uploads :new", new={blob})
        bucket_of(host).put(blob, text)
        change = f"SET #blob = :blob{kept} REMOVE #value, #uploads{removed}"
        is_wanted = "contains(#uploads, :blob)" + (condition and f" AND {condition}")
        item = table.update(key, change, is_wanted, blob=blob, **values)
        if item is None:
            # A later write has won, or this is the SDK's repeat of a call that did succeed.
            item = table.get(key) or {}
            item["blobs"] = item.get("blobs", set()) | {blob}
        self._sweep(key, item)
        return item.get("blob") == blob

    def _sweep(self, key: Key, item: Item | None) -> None:
        if item and (unused := item.get("blobs", set()) - item.get("uploads", set()) - {item.get("blob")}):
            for blob in unused:
                bucket_of(self._host).delete(blob)
            table_of(self._host).update(key, "DELETE #blobs :unused", "attribute_exists(#pk)", unused=unused)

    def _key(self, name: str) -> Key:
        return f"{self._space}#{key_text(name)}", "value"
