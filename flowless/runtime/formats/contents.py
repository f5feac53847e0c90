"""A whole file as a body, and a body as a file."""

from __future__ import annotations

import codecs
import json
import os

from flowless.runtime import content
from flowless.runtime.errors import FlowError
from flowless.runtime.payloads import from_text
from flowless.runtime.values import from_json

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MAX_WHOLE_BYTES = 33_554_432
JSON = "application/json"

# The mimetypes module reads the machine's own lists, so a laptop and Lambda would disagree.
_TEXT_TYPES = {
    **{ending: f"text/{ending}" for ending in ("css", "csv", "html")},
    **{ending: f"application/{ending}" for ending in ("json", "xml", "yaml")},
    **dict.fromkeys(("jsonl", "ndjson"), "application/x-ndjson"),
    **dict.fromkeys(("log", "txt"), "text/plain"),
    **{ending: f"application/{ending}+xml" for ending in ("atom", "rss", "xhtml")},
    "htm": "text/html",
    "md": "text/markdown",
    "svg": "image/svg+xml",
    "tsv": "text/tab-separated-values",
    "yml": "application/yaml",
}
_BINARY_TYPES = {
    **{ending: f"image/{ending}" for ending in ("gif", "jpeg", "png", "webp")},
    **{ending: f"application/{ending}" for ending in ("pdf", "zip")},
    "gz": "application/gzip",
    "jpg": "image/jpeg",
}
_MARKED = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}


def content_type_of(path: str) -> str:
    """Empty if its name does not say."""
    ending = os.path.splitext(path)[1][1:].lower()
    return _TEXT_TYPES.get(ending) or _BINARY_TYPES.get(ending, "")


def encoding_of(start: bytes, charset: str) -> tuple[str, int]:
    """A text file's codec, and the length of its byte order mark, which outranks `charset`."""
    for mark, codec in _MARKED.items():
        if start.startswith(mark):
            return codec, len(mark)
    if charset and not codecs.lookup(charset).name.startswith("utf"):
        return charset, 0
    return json.detect_encoding(start), 0


def undecodable(place: str, codec: str) -> FlowError:
    advice = 'save the file as UTF-8, or set "charset" (Excel on Windows often means windows-1252)'
    return FlowError(f"{place}: the text is not {codec.upper()}; {advice}")


def check_size(path: str, size: int, limit: int) -> None:
    if size > limit:
        raise FlowError(f'"{path}" has {size:,} bytes, and maxBytes is {limit:,}')


def decode(path: str, data: bytes, charset: str) -> str:
    codec, skipped = encoding_of(data[:4], charset)
    try:
        return data[skipped:].decode(codec)
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise undecodable(f"{path}:{line}", codec) from None


def whole_body(path: str, data: bytes, charset: str) -> tuple[Any, bool]:
    """The body for a file, and whether it is raw content."""
    content_type = content_type_of(path)
    if content_type == JSON:
        try:
            return from_json(decode(path, data, charset)), False
        except ValueError as error:
            raise FlowError(f"{path} is not JSON: {error}") from None
    if content_type in _TEXT_TYPES.values() or (charset and not content_type):
        codec, has_mark = encoding_of(data[:4], charset)
        encoding = codec + content.WITH_BOM if has_mark else codec
        return from_text(content_type or "text/plain", decode(path, data, charset), data, encoding), True
    if not content_type and b"\0" not in data:
        try:
            return {"contentType": "text/plain", "rawData": data.decode()}, True
        except UnicodeDecodeError:
            pass
    return content.from_bytes(content_type or content.BINARY, data), True
