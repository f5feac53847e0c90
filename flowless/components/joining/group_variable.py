"""`vars.group`, which is how Octo shows a group to the expressions of an `aggregate`."""

from __future__ import annotations

from flowless.plugin import SECOND
from flowless.plugin.content import Timestamp

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from flowless.plugin import Message
    from flowless.plugin.state import Item


def with_group(message: Message, group: dict[str, Any], head: Item, now: float) -> Message:
    """A copy that has the variable, unless the message has its own of that name.

    `head` has the group's `arrived` and `last`, either before the arriving message or with it.
    """
    last = head.get("last") or head["opened"]
    shown = {
        **group,
        "count": head["arrived"],
        "size": group["size"] or -1,
        "firstAt": _text_of(head["opened"]),
        "lastAt": _text_of(max(last, head["opened"])),
        "idleMs": max(round((now - last) * 1000), 0),
    }
    copy = message.copy()
    copy.vars.setdefault("group", shown)
    return copy


def _text_of(seconds: float) -> str:
    return str(Timestamp(round(seconds * 1000) * SECOND // 1000))
