"""How a block inside `paginate` asks for a long wait. It imports nothing that only paging needs."""

from __future__ import annotations

from flowless.runtime.engine import PARKED

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from flowless.runtime.engine import Halt
    from flowless.runtime.message import Message

PAGE = "page"
"""In `run.sys` while a page runs: its `notes`, and `wait` once a block has asked for one."""


def page_notes(message: Message) -> dict[str, Any] | None:
    """JSON that is kept over waits until the page is done: a count of attempts, say. None outside a page."""
    page = message.run.sys.get(PAGE)
    return page["notes"] if page else None


def wait_for_page(message: Message, seconds: float) -> Halt:
    """Return this from a step. The run is parked, and the page starts again from its first block."""
    page = message.run.sys[PAGE]
    page["wait"] = max(seconds, page.get("wait", 0))
    return PARKED
