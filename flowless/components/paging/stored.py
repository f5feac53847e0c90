"""Lists, resets and discards the cursors of a running service."""

from __future__ import annotations

from collections.abc import Collection
from time import time
from typing import TYPE_CHECKING, Any

from flowless.components.paging.cursors import FORGET, KEPT, partition_of
from flowless.plugin.edits import BlockOutline, FlowOutline, Risk, StoredState
from flowless.plugin.planning import counted
from flowless.plugin.state import blobs, key_of, key_text

if TYPE_CHECKING:
    from flowless.plugin.edits import Stores
    from flowless.plugin.state import Item


class CursorState(StoredState):
    lost = "the time of its last success"
    waits_in_queue = True
    section = "cursors"

    def held(self, stores: Stores, block: BlockOutline, risk: Risk | None) -> str:
        return counted(runs, "unfinished run") if (runs := len(_unfinished(stores, block))) else ""

    def status(self, stores: Stores, flow: str, blocks: list[BlockOutline]) -> list[dict[str, Any]]:
        if all(block.is_removed for block in blocks):
            return []
        return [{"flow": flow, **cursor} for cursor in read_cursors(stores, blocks[0].key[0], time())]

    def discard(self, stores: Stores, flow: FlowOutline, block: BlockOutline, ids: Collection[str]) -> None:
        for item in _unfinished(stores, block):
            is_theirs = item["run"] in ids and item.get("flow", block.key[0]) in (flow.name, flow.origin)
            # A schedule's next tick goes on with a shared cursor.
            if is_theirs and item.get("oneOff") and _state(item, time()) != "running":
                _reset(stores, item)


def read_cursors(stores: Stores, origin: str, now: float) -> list[dict[str, Any]]:
    """The state is running, waiting, interrupted or idle; times are Unix seconds.

    A run that is one message's own is listed only until it ends. The cursor itself may hold a token, so it
    is never given.
    """
    items = stores.query(partition_of(origin), "key#")
    unfinished = [item for item in items if "cursor" in item]
    by_key = {(item["block"], item["key"]): item for item in items if not item.get("oneOff")}
    idle = by_key.keys() - {(item["block"], item["key"]) for item in unfinished}
    return [
        {
            "block": item["block"],
            "key": item["key"],
            "state": _state(item, now),
            "pages": item.get("pages", 0),
            "started": item.get("started"),
            "lastSuccess": by_key.get((item["block"], item["key"]), {}).get("lastSuccess"),
        }
        for item in [*unfinished, *(by_key[each] for each in sorted(idle))]
    ]


def reset_cursors(stores: Stores, origin: str, key: str | None = None) -> int:
    """End the flow's unfinished runs, or one key's, so that the next starts afresh. Gives their count."""
    items = stores.query(partition_of(origin), "key#")
    return sum(_reset(stores, item) for item in items if "cursor" in item and key in (None, item["key"]))


def _reset(stores: Stores, item: Item) -> bool:
    """False if that run has ended meanwhile."""
    change = f"SET #reset = :run{', #expires = :expires' * item.get('oneOff', False)} {FORGET}"
    run, expires = item["run"], int(time() + KEPT)
    while item.get("run") == run and "cursor" in item:
        # A running page replaces the object of its variables, and the last one is that to delete.
        was, values = item, {"run": run, "expires": expires, "vars": item["vars"]}
        item = stores.items.try_update(key_of(item), change, "#run = :run AND #vars = :vars", **values)
        if item.get("reset") == run and "cursor" not in item:
            for stored in filter(blobs.is_in_bucket, (was.get("message", ""), was["vars"])):
                assert stores.bucket
                stores.bucket.delete(stored[1:])
            return True
    return False


def _unfinished(stores: Stores, block: BlockOutline) -> list[Item]:
    # Without its hash, the start of a sort key is the same for all of a block's cursors.
    prefix = f"key#{key_text(block.key[1], '').rpartition('#')[0]}"
    return [item for item in stores.query(partition_of(block.key[0]), prefix) if "cursor" in item]


def _state(item: Item, now: float) -> str:
    if "cursor" not in item:
        return "idle"
    if item["until"] <= now:
        return "interrupted"
    return "running" if item["wake"] == item["until"] else "waiting"
