"""Where each paged run stands, in one item. A schedule's ticks share one, and any other message has its own.

run              the event id that began the run; after a reset, that is in `reset`
message, vars    the message that began it, and its variables after the last whole page
cursor, pages    the next page's cursor as JSON, and how many pages are done
via              the message that is to finish the run
owner, until     the lease: every write names its owner, so one who lost it changes nothing
wake             while the message waits, when it is due; otherwise the same as `until`
pause            while a scroll waits, what the waiting message knows it by
stamp            new with every write
finished         the last page is done
restart          that of the message's `Progress`, so that one redrive from the start begins the run anew once
oneOff           the item is one message's
flow             that of the function which began the run
ids              how its sends' ids are derived; absent if flowless 0.2 began the run

Messages with a `key` take turns, by an item for that key: see `paging_keys`.
"""

from __future__ import annotations

from flowless.plugin.state import DAY, key_text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from flowless.plugin.state import Key

KEPT = 400 * DAY
"""How long the time of the last success is kept: a yearly run still finds it."""


def partition_of(flow: str) -> str:
    return f"cursor#{key_text(flow)}"


def cursor_key(block: tuple[str, str], name: str) -> Key:
    return partition_of(block[0]), f"key#{key_text(block[1], name)}"


FORGET = "REMOVE #run, #message, #vars, #cursor, #pages, #seen, #notes, #owner, #via, #until, #wake, #stamp"
