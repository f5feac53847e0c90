"""Raw content on its way from and to another system."""

from __future__ import annotations

from flowless.runtime.content import find, media_type, to_bytes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from flowless.runtime.content import Content
    from flowless.runtime.message import Message


def as_text(content: Content) -> str | None:
    """None if it is binary."""
    try:
        return to_bytes(content).decode() if content.get("encoding") == "base64" else content["rawData"]
    except UnicodeDecodeError:
        return None


def outgoing(message: Message, value: Any) -> tuple[bytes, str] | None:
    """The bytes to send for a result that is content, and their type if they have one."""
    found = find(message, value)
    if isinstance(found, dict):
        return to_bytes(found), media_type(found)
    return None if found is None else (found, "")


def bytes_or_value(message: Message, value: Any) -> Any:
    """For a receiver that takes no type."""
    sent = outgoing(message, value)
    return sent[0] if sent else value
