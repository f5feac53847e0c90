"""JSON values to and from those of the AWS SDK."""

from __future__ import annotations

from base64 import b64decode, b64encode
from datetime import datetime
from typing import Any

from flowless.plugin import FlowError, Message
from flowless.plugin.content import as_text, bytes_or_value, find, finite, json_value, text_of, timestamp_text


def to_sdk(value: Any, shape: Any, message: Message | None = None) -> Any:
    """Whatever does not fit its shape is left for the SDK to refuse, by name."""
    kind = shape.type_name if shape else ""
    if kind == "structure" and isinstance(value, dict) and not shape.is_document_type:
        members = shape.members
        return {
            key: to_sdk(item, members.get(key), message) for key, item in value.items() if item is not None
        }
    if kind == "list" and isinstance(value, list):
        return [to_sdk(item, shape.member, message) for item in value]
    if kind == "map" and isinstance(value, dict):
        return {key: to_sdk(item, shape.value, message) for key, item in value.items()}
    if kind == "blob":
        return _blob(bytes_or_value(message, value) if message else value)
    if (
        kind == "string"
        and message
        and isinstance(value, dict)
        and isinstance(found := find(message, value), dict)
    ):
        # Such as the body of an SQS message. Binary content is left for the SDK to refuse.
        return value if (text := as_text(found)) is None else text
    if kind in ("integer", "long") and isinstance(value, float) and value.is_integer():
        return int(value)
    return json_value(value) if isinstance(value, bytes | dict | list) else value


def _blob(value: Any) -> bytes:
    if isinstance(value, dict) and value.keys() == {"base64"}:
        try:
            value = value["base64"]
            return value if isinstance(value, bytes) else b64decode(value, validate=True)
        except (TypeError, ValueError):
            raise FlowError('the "base64" of a blob is not base64 text') from None
    return value if isinstance(value, bytes) else text_of(value).encode()


def from_sdk(value: Any, max_stream_bytes: int) -> Any:
    if isinstance(value, dict):
        return {key: from_sdk(item, max_stream_bytes) for key, item in value.items()}
    if isinstance(value, list):
        return [from_sdk(item, max_stream_bytes) for item in value]
    if isinstance(value, datetime):
        return timestamp_text(value)
    if isinstance(value, float):
        return finite(value)
    if hasattr(value, "read"):
        value = _read(value, max_stream_bytes)
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError:
            return {"base64": b64encode(value).decode()}
    return value


def _read(stream: Any, limit: int) -> bytes:
    data = bytearray()
    try:
        # Only a read at the end makes the SDK check the length and the checksum.
        while chunk := stream.read(1 << 20):
            data += chunk
            if len(data) > limit:
                raise FlowError(f"the response is larger than maxResponseBytes, {limit:,}")
    finally:
        stream.close()
    return bytes(data)
