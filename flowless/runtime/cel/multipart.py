"""CEL's functions for `multipart/form-data`, whose parts are as `http.form_parts` reads them."""

from __future__ import annotations

import re

from flowless.runtime.cel.convert import to_bytes
from flowless.runtime.cel.encoders import base64_decode
from flowless.runtime.cel.kinds import brief
from flowless.runtime.cel.ops import expect
from flowless.runtime.cel.results import json_value
from flowless.runtime.content import media_type
from flowless.runtime.content import to_bytes as content_bytes
from flowless.runtime.errors import EvaluationError
from flowless.runtime.http.form_parts import decode_parts, decode_with, make_part
from flowless.runtime.values import to_text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

DEFAULT_BOUNDARY = "flowless-7f3c9a1e5b2d4068"

_OWN_HEADERS = ("content-disposition", "content-type", "content-transfer-encoding", "content-length")
# As browsers write names, so that none can end its header.
_NAME_ESCAPES = str.maketrans({'"': "%22", "\r": "%0D", "\n": "%0A", "\\": "\\\\"})


def _is_raw_content(value: Any) -> bool:
    return type(value) is dict and type(value.get("rawData")) is type(value.get("contentType")) is str


def _content(part: dict[str, Any]) -> bytes:
    data = part.get("data", "")
    if type(data) is bytes:
        return data
    if _is_raw_content(data):
        return content_bytes(data)
    text = to_text(json_value(data))
    return base64_decode(text) if part.get("encoding") == "base64" else text.encode()


def _as_part(name: str, value: Any) -> dict[str, Any]:
    """A part from a scalar, or from a map with `data` and any other fields of a part."""
    if type(value) is not dict or _is_raw_content(value):
        value = {"data": value}
    elif "data" not in value:
        raise EvaluationError(f'multipart: the part "{brief(name)}" has no data; for a map, use toJson()')
    if _is_raw_content(value["data"]):
        value = {"contentType": media_type(value["data"]), **value}
    filename, content_type = (
        expect(value.get(key, ""), "string", f"the {key} of a part") for key in ("filename", "contentType")
    )
    headers = json_value(expect(value.get("headers", {}), "map", "the headers of a part"))
    return make_part(name, _content(value), filename, content_type, headers)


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
    return decode_with(data, first_line[1].removesuffix(b"--") if is_empty else first_line[1])


def multipart_text(parts: dict[str, Any], boundary: str = DEFAULT_BOUNDARY) -> str:
    return encode_parts(parts, boundary, as_text=True).decode()
