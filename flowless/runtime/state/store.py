"""JSON values by key: the object store and the cache.

A large value is an object with a name of its own, which its item lists in `blobs` from before the
upload until after the removal. So a reader never sees half a write, and whatever a crash leaves
behind is removed by the key's next write or delete. An upload may become the value only while it
is also in `uploads`, which every finished write empties before it removes the other objects.
"""

from __future__ import annotations

from os import urandom

from flowless.runtime.errors import INTERMITTENT, FlowError
from flowless.runtime.state import blobs
from flowless.runtime.state.table import digest, key_text, table_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from flowless.compiler.site import Site
    from flowless.runtime.host import Host
    from flowless.runtime.state.table import Item, Key

MISSING: Any = object()
OBJECTS, VOLATILE, CACHE = "object", "volatile", "cache"

_INLINE = 350_000
_READ_TRIES = 5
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
        host, key, gone = self._host, self._key(name), None
        for _ in range(_READ_TRIES):
            item = table_of(host).get(key) or {}
            if "until" in item and item["until"] <= host.clock.time():
                return MISSING
            if "blob" not in item:
                return blobs.read_json(item["value"]) if "value" in item else MISSING
            if item["blob"] == gone:
                raise blobs.MissingBlob(f"the stored value {gone} is no longer in the service's bucket")
            if (text := blobs.get_blob(host, item["blob"])) is not None:
                return blobs.read_json(text)
            # A writer replaced it between the two reads.
            gone = item["blob"]
        raise FlowError("the value kept changing while it was read", kind=INTERMITTENT)

    def write(self, name: str, value: Any, ttl: float = 0) -> None:
        host, key, text = self._host, self._key(name), blobs.write_json(value)
        table = table_of(host)
        until = host.clock.time() + ttl
        times: dict[str, Any] = {"until": until, "expires": int(until) + 1}
        kept, removed = (", #until = :until, #expires = :expires", "") if ttl else ("", ", #until, #expires")
        if blobs.fits(text, _INLINE):
            change = f"SET #v = :v, #value = :text{kept} REMOVE #blob, #uploads{removed}"
            self._sweep(key, table.update(key, change, text=text, **times))
            return
        blob = f"{self._space}/{digest(name)}/{urandom(16).hex()}"
        table.update(key, "SET #v = :v ADD #blobs :new, #uploads :new", new={blob})
        blobs.put_blob(host, blob, text)
        change = f"SET #blob = :blob{kept} REMOVE #value, #uploads{removed}"
        item = table.update(key, change, "contains(#uploads, :blob)", blob=blob, **times)
        if item is None:
            # A later write has won, or this is the SDK's repeat of a call that did succeed.
            item = table.get(key) or {}
            item["blobs"] = item.get("blobs", set()) | {blob}
        self._sweep(key, item)

    def delete(self, name: str) -> None:
        table, key = table_of(self._host), self._key(name)
        if not table.delete(key, "attribute_not_exists(#blobs)"):
            self._sweep(key, table.update(key, "REMOVE #value, #blob, #uploads", "attribute_exists(#pk)"))
            table.delete(key, "attribute_not_exists(#blobs) AND attribute_not_exists(#value)")

    def _sweep(self, key: Key, item: Item | None) -> None:
        if item and (unused := item.get("blobs", set()) - item.get("uploads", set()) - {item.get("blob")}):
            for blob in unused:
                blobs.delete_blob(self._host, blob)
            table_of(self._host).update(key, "DELETE #blobs :unused", "attribute_exists(#pk)", unused=unused)

    def _key(self, name: str) -> Key:
        return f"{self._space}#{key_text(name)}", "value"
