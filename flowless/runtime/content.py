"""Raw content: bytes with a media type, which a body or a variable holds as `{contentType, rawData}`.

`rawData` is the text where there is one. `encoding` says how it gives the bytes back, if not as UTF-8.
"""

from __future__ import annotations

from _blake2 import blake2b
from binascii import a2b_base64, b2a_base64

from flowless.runtime.message import CONTENT_VARIABLES

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from flowless.runtime.message import Message

    Content = dict[str, Any]

BINARY = "application/octet-stream"
WITH_BOM = "-sig"
"""Ends the `encoding` of text that came with a byte order mark, as in Python's `utf-8-sig`."""


def from_bytes(content_type: str, data: bytes) -> Content:
    return {"contentType": content_type, "rawData": to_base64(data), "encoding": "base64"}


def to_bytes(content: Content) -> bytes:
    text: str = content["rawData"]
    encoding = content.get("encoding", "utf-8")
    if encoding == "base64" or "original" in content:
        return a2b_base64(content.get("original", text))
    if encoding.endswith(WITH_BOM):
        text = f"\ufeff{text}"
    return text.encode(encoding.removesuffix(WITH_BOM), "replace")


def as_base64(content: Content) -> str:
    return content["rawData"] if content.get("encoding") == "base64" else to_base64(to_bytes(content))


def media_type(content: Content) -> str:
    """The type to send it with, which names a charset that the bytes do not show."""
    given: str = content["contentType"] or BINARY
    encoding = content.get("encoding", "base64")
    if encoding == "base64" or encoding.endswith(WITH_BOM) or "charset=" in given.lower():
        return given
    return f"{given}; charset={encoding}"


def find(message: Message, value: Any) -> Content | bytes | None:
    """The raw content or the bytes that an expression's result stands for, if any.

    Its shape alone proves nothing, since a caller's JSON can have any shape.
    """
    kind = type(value)
    if kind is bytes or (kind is dict and message.raw and value == message.body):
        return value  # type: ignore[no-any-return]
    for name, digest in message.vars.get(CONTENT_VARIABLES, {}).items():
        if name in message.vars and message.vars[name] is value and _digest(value) == digest:
            return a2b_base64(value) if isinstance(value, str) else value
    return None


def hold(message: Message, name: str, content: Content | bytes) -> None:
    """Set a variable, and record what it holds in a hidden one, which queues and waits carry along."""
    value = message.vars[name] = to_base64(content) if isinstance(content, bytes) else content
    message.vars[CONTENT_VARIABLES] = {**message.vars.get(CONTENT_VARIABLES, {}), name: _digest(value)}


def _digest(value: Any) -> str:
    """Any block can set the variable again, so the record holds only for this very value."""
    parts = (
        [value.get(key) for key in ("contentType", "encoding", "rawData")] if type(value) is dict else [value]
    )
    if any(type(part) not in (str, type(None)) for part in parts):
        return ""
    text = "\0".join(part or "" for part in parts)
    return blake2b(text.encode(errors="replace"), digest_size=8, salt=bytes([len(parts)])).hexdigest()


def to_base64(data: bytes) -> str:
    return b2a_base64(data, newline=False).decode()
