"""Where each paged run stands, in one item. A schedule's ticks share one, and any other message has its own.

run              the event id that began the run; after a reset, that is in `reset`
message, vars    the message that began it, and its variables after the last whole page
cursor, pages    the next page's cursor as JSON, and how many pages are done
via              the message that is to finish the run
owner, until     the lease: every write names its owner, so one who lost it changes nothing
wake             while the message waits, when it is due; otherwise the same as `until`
stamp            new with every write
finished         the last page is done
restart          that of the message's `Progress`, so that one redrive from the start begins the run anew once
oneOff           the item is one message's
ids              how its sends' ids are derived; absent if flowless 0.2 began the run

Messages with a `key` take turns, by an item for that key: see `paging_keys`.
"""

from __future__ import annotations

from time import time

from flowless.plugin.state import DAY, Table, key_of, key_text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from flowless.plugin.aws import Aws
    from flowless.plugin.state import Item, Key

KEPT = 400 * DAY
"""How long the time of the last success is kept: a yearly run still finds it."""


def partition_of(flow: str) -> str:
    return f"cursor#{key_text(flow)}"


def cursor_key(block: tuple[str, str], name: str) -> Key:
    return partition_of(block[0]), f"key#{key_text(block[1], name)}"


def read_cursors(aws: Aws, table: str, flow: str, now: float) -> list[dict[str, Any]]:
    """For operators. The state is running, waiting, interrupted or idle; times are Unix seconds.

    A run that is one message's own is listed only until it ends. The cursor itself may hold a token, so it
    is never given.
    """
    items = Table(aws, table).query(partition_of(flow), "key#")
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


def reset_cursors(aws: Aws, table: str, flow: str, key: str | None = None) -> int:
    """End the flow's unfinished runs, or one key's, so that the next starts afresh. Gives their count."""
    items = Table(aws, table)
    unfinished = [
        item
        for item in items.query(partition_of(flow), "key#")
        if "cursor" in item and key in (None, item["key"])
    ]
    for item in unfinished:
        expiry = ", #expires = :expires" if item.get("oneOff") else ""
        items.update(
            key_of(item), f"SET #reset = :run{expiry} {FORGET}", run=item["run"], expires=int(time() + KEPT)
        )
    return len(unfinished)


FORGET = "REMOVE #run, #message, #vars, #cursor, #pages, #seen, #notes, #owner, #via, #until, #wake, #stamp"


def _state(item: Item, now: float) -> str:
    if "cursor" not in item:
        return "idle"
    if item["until"] <= now:
        return "interrupted"
    return "running" if item["wake"] == item["until"] else "waiting"
