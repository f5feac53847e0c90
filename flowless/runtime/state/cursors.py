"""Where each paged run stands: one item for each key of a `paginate` block.

run              the event id that began the run; absent after a reset
message, vars    the message that began it, and its variables after the last whole page
cursor, pages    the next page's cursor as JSON, and how many pages are done
owner, until     the lease: every write names its owner, so one who lost it changes nothing
wake             when a note from this owner may take the lease over
via              the note or event by which the owner came, so that its retries are let in
stamp            new with every write
finished         the last page is done
oneOff           the key is the event id of one message
"""

from __future__ import annotations

from flowless.runtime.state.blobs import read_json
from flowless.runtime.state.table import DAY, Table, key_of, key_text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from flowless.runtime.aws.clients import Aws
    from flowless.runtime.state.table import Item, Key

KEPT = 400 * DAY
"""How long the time of the last success is kept: a yearly run still finds it."""


def partition_of(flow: str) -> str:
    return f"cursor#{key_text(flow)}"


def cursor_key(flow: str, identity: str, key: str) -> Key:
    return partition_of(flow), f"key#{key_text(identity, key)}"


def read_cursors(aws: Aws, table: str, flow: str, now: float) -> list[dict[str, Any]]:
    """For operators. The state is running, waiting, interrupted or idle; times are Unix seconds.

    A run that is one message's own is listed only until it ends.
    """
    return [
        {
            "block": item["block"],
            "key": item["key"],
            "state": _state(item, now),
            "pages": item.get("pages", 0),
            "cursor": read_json(item["cursor"]) if "cursor" in item else None,
            "started": item.get("started"),
            "lastSuccess": item.get("lastSuccess"),
        }
        for item in Table(aws, table).query(partition_of(flow), "key#")
        if "cursor" in item or not item.get("oneOff")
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
        items.update(key_of(item), FORGET)
    return len(unfinished)


FORGET = "REMOVE #run, #message, #vars, #cursor, #pages, #seen, #notes, #owner, #via, #until, #wake, #stamp"


def _state(item: Item, now: float) -> str:
    if "cursor" not in item:
        return "idle"
    if item["until"] <= now:
        return "interrupted"
    return "running" if item["wake"] == item["until"] else "waiting"
