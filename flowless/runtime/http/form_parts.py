"""Reads `multipart/form-data`, as a map of name to part. A repeated name holds a list of parts."""

from __future__ import annotations

import re
from base64 import b64decode, b64encode
from email.message import Message
from email.parser import HeaderParser
from email.utils import collapse_rfc2231_value

from flowless.runtime.errors import EvaluationError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MAX_PARTS = 10_000
MAX_HEADER_BYTES = 16_384


def make_part(
    name: str, data: bytes, filename: str, content_type: str, headers: dict[str, str]
) -> dict[str, Any]:
    try:
        text = None if filename else data.decode()
    except UnicodeDecodeError:
        text = None
    return {
        "name": name,
        "filename": filename,
        "contentType": content_type,
        "encoding": "base64" if text is None else "text",
        "size": len(data),
        "data": b64encode(data).decode() if text is None else text,
        "headers": headers,
    }


def _parameter(headers: Message, name: str, header: str) -> str:
    value = headers.get_param(name, "", header)
    return collapse_rfc2231_value(value) if isinstance(value, tuple) else value


def decode_parts(data: bytes, content_type: str) -> dict[str, Any]:
    """Decode a body, whose boundary is in its `Content-Type`. Raises EvaluationError."""
    boundary = _parameter(
        HeaderParser().parsestr(f"Content-Type: {content_type}"), "boundary", "content-type"
    )
    if not boundary:
        raise EvaluationError("multipart: the content type names no boundary")
    return decode_with(data, boundary.encode())


def decode_with(data: bytes, boundary: bytes) -> dict[str, Any]:
    newline = b"\n" if b"--%s\n" % boundary in data and b"--%s\r\n" % boundary not in data else b"\r\n"
    delimiter = re.escape(newline + b"--" + boundary) + rb"(?=--|[ \t]*\r?\n)"
    _, *sections = re.split(delimiter, newline + data, maxsplit=MAX_PARTS + 1)
    grouped: dict[str, list[dict[str, Any]]] = {}
    for section in sections:
        if section.startswith(b"--"):
            return {name: parts[0] if len(parts) == 1 else parts for name, parts in grouped.items()}
        if len(sections) > MAX_PARTS and not sections[-1].startswith(b"--"):
            raise EvaluationError(f"multipart: there are more parts than the limit of {MAX_PARTS:,}")
        head, _, content = section.partition(newline * 2)
        part = _decode_part(head, content)
        grouped.setdefault(part["name"], []).append(part)
    raise EvaluationError("multipart: the closing boundary is missing")


def _decode_part(head: bytes, content: bytes) -> dict[str, Any]:
    if len(head) > MAX_HEADER_BYTES:
        raise EvaluationError(
            f"multipart: a part's headers are longer than the limit of {MAX_HEADER_BYTES:,} bytes"
        )
    headers = HeaderParser().parsestr(head.decode(errors="replace").lstrip())
    name, filename = (_parameter(headers, key, "content-disposition") for key in ("name", "filename"))
    if not name:
        raise EvaluationError("multipart: a part has no name")
    if headers.get("content-transfer-encoding", "").lower() == "base64":
        digits = b"".join(content.split()).rstrip(b"=")
        try:
            content = b64decode(digits + b"=" * (-len(digits) % 4), validate=True)
        except ValueError:
            raise EvaluationError("multipart: a part says that it is base64, and is not") from None
    named = {key.title(): value for key, value in headers.items()}
    return make_part(name, content, filename, headers.get("content-type", ""), named)
