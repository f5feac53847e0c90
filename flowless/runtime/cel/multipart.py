"""`multipart/form-data`, as a map of name to part. A repeated name holds a list of parts."""

from __future__ import annotations

import re
from email.message import Message
from email.parser import HeaderParser
from email.utils import collapse_rfc2231_value

from flowless.runtime.cel.convert import to_bytes
from flowless.runtime.cel.encoders import base64_decode, base64_encode
from flowless.runtime.cel.kinds import brief
from flowless.runtime.cel.ops import expect
from flowless.runtime.cel.results import json_value
from flowless.runtime.errors import EvaluationError
from flowless.runtime.values import to_text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

DEFAULT_BOUNDARY = "flowless-7f3c9a1e5b2d4068"
MAX_PARTS = 10_000
MAX_HEADER_BYTES = 16_384

_OWN_HEADERS = ("content-disposition", "content-type", "content-transfer-encoding", "content-length")
# As browsers write names, so that none can end its header.
_NAME_ESCAPES = str.maketrans({'"': "%22", "\r": "%0D", "\n": "%0A", "\\": "\\\\"})


def _part(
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
        "data": base64_encode(data) if text is None else text,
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
    return _decode(data, boundary.encode())


def _decode(data: bytes, boundary: bytes) -> dict[str, Any]:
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
        content = base64_decode(content.decode(errors="replace"))
    named = {key.title(): value for key, value in headers.items()}
    return _part(name, content, filename, headers.get("content-type", ""), named)


def _content(part: dict[str, Any]) -> bytes:
    data = part.get("data", "")
    if type(data) is bytes:
        return data
    text = to_text(json_value(data))
    return base64_decode(text) if part.get("encoding") == "base64" else text.encode()


def _as_part(name: str, value: Any) -> dict[str, Any]:
    """A part from a scalar, or from a map with `data` and any other fields of a part."""
    if type(value) is not dict:
        value = {"data": value}
    elif "data" not in value:
        raise EvaluationError(f'multipart: the part "{brief(name)}" has no data; for a map, use toJson()')
    filename, content_type = (
        expect(value.get(key, ""), "string", f"the {key} of a part") for key in ("filename", "contentType")
    )
    headers = json_value(expect(value.get("headers", {}), "map", "the headers of a part"))
    return _part(name, _content(value), filename, content_type, headers)


def _each(value: Any) -> list[Any]:
    return value if type(value) is list else [value]


def encode_parts(parts: dict[str, Any], boundary: str, *, as_text: bool = False) -> bytes:
    """Encode a body. With `as_text`, a part that is not UTF-8 is sent in base64. Raises EvaluationError."""
    if not re.fullmatch(r"[\w'()+,./:=? -]{0,69}[\w'()+,./:=?-]", boundary, re.ASCII):
        raise EvaluationError(f'multipart: "{brief(boundary)}" cannot be a boundary')
    delimiter = f"--{boundary}".encode()
    pieces = []
    for name, value in parts.items():
        for item in _each(value):
            section = _encode_part(_as_part(str(name), item), as_text)
            if b"\n" + delimiter in section:
                raise EvaluationError(f'multipart: the part "{brief(name)}" holds the boundary; give another')
            pieces += [delimiter, b"\r\n", section, b"\r\n"]
    return b"".join([*pieces, delimiter, b"--\r\n"])


def _encode_part(part: dict[str, Any], as_text: bool) -> bytes:
    disposition = f'form-data; name="{part["name"].translate(_NAME_ESCAPES)}"'
    if part["filename"]:
        disposition += f'; filename="{part["filename"].translate(_NAME_ESCAPES)}"'
    headers = {"Content-Disposition": disposition}
    if part["contentType"] or part["filename"]:
        headers["Content-Type"] = part["contentType"] or "application/octet-stream"
    headers |= {
        key: to_text(value) for key, value in part["headers"].items() if key.lower() not in _OWN_HEADERS
    }
    content = _content(part)
    if as_text and content.decode(errors="replace").encode() != content:
        headers["Content-Transfer-Encoding"] = "base64"
        content = part["data"].encode()
    for key, value in headers.items():
        if not re.fullmatch(r"[!-9;-~]+", key) or "\r" in value or "\n" in value:
            raise EvaluationError(f'multipart: the header "{brief(key)}" has a line break or an invalid name')
    return "".join(f"{key}: {value}\r\n" for key, value in headers.items()).encode() + b"\r\n" + content


def no_parts() -> dict[str, Any]:
    return {}


def add_part(parts: dict[str, Any], name: str, value: Any) -> dict[str, Any]:
    parts = json_value(parts)
    added = [*_each(parts.get(name, [])), *(_as_part(name, item) for item in _each(value))]
    return {**parts, name: added[0] if len(added) == 1 else added}


def parse_multipart(body: Any, content_type: str = "") -> dict[str, Any]:
    """Takes raw content, or the text or bytes of a body, whose first line then gives the boundary."""
    if type(body) is dict:
        if type(body.get("parts")) is dict:
            return json_value(body["parts"])  # type: ignore[no-any-return]
        content_type = content_type or expect(
            body.get("contentType"), "string", "contentType in fromMultipart()"
        )
        body = expect(body.get("rawData"), "string|bytes", "rawData in fromMultipart()")
    data = to_bytes(body)
    if content_type:
        return decode_parts(data, content_type)
    if not (first_line := re.match(rb"--([^\r\n]{1,72})\r?\n", data)):
        raise EvaluationError("multipart: the text does not start with a boundary")
    is_empty = first_line.end() == len(data)
    return _decode(data, first_line[1].removesuffix(b"--") if is_empty else first_line[1])


def multipart_text(parts: dict[str, Any], boundary: str = DEFAULT_BOUNDARY) -> str:
    return encode_parts(parts, boundary, as_text=True).decode()
