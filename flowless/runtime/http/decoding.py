"""The body of another service's answer, as a flow's body."""

from __future__ import annotations

import json

from flowless.runtime import content
from flowless.runtime.errors import FlowError
from flowless.runtime.formats.charsets import LENIENT, charset_of, declared_charset, encoding_of, text_content
from flowless.runtime.values import from_json

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from flowless.runtime.formats.reading import Decoder

_JSON_LINES = ("ndjson", "jsonl", "jsonlines", "json-lines")


class Malformed(ValueError):
    """A body that is not what its label says."""

    def __init__(self, reason: str, is_cut_short: bool = False) -> None:
        super().__init__(reason)
        self.is_cut_short = is_cut_short


def decode_body(content_type: str, data: bytes, strict: bool) -> tuple[Any, bool]:
    """The body, and whether it is raw content. If `strict`, a false label of JSON raises Malformed."""
    label = content_type.lower().partition(";")[0]
    subtype = label.strip().rpartition("/")[2].rpartition("+")[2].removeprefix("x-")
    charset = charset_of(content_type)
    if subtype == "json" or subtype in _JSON_LINES:
        try:
            return _labelled(data, charset, subtype in _JSON_LINES), False
        except Malformed:
            if strict:
                raise
    if not data or (not label and data.isspace()):
        return None, False
    try:
        raw = text_content("", content_type, data, charset or declared_charset(data) or "utf-8")
    except FlowError:
        return content.from_bytes(content_type, data), True
    if (text := raw["rawData"]).lstrip(" \t\r\n").startswith(("{", "[")):
        try:
            return from_json(text), False
        except ValueError:
            pass
    return raw, True


def decode_with(decoder: Decoder, content_type: str, data: bytes) -> tuple[Any, bool]:
    """For a block that has a `format`. An empty answer is null, unless the format can read it."""
    try:
        return decoder(data, content_type)
    except FlowError as error:
        if not data:
            return None, False
        raise Malformed(error.text, error.text.endswith("it is cut short")) from None


def _labelled(data: bytes, charset: str, is_lines: bool) -> Any:
    label = "JSON lines" if is_lines else "JSON"
    codec, skipped = encoding_of(data, charset)
    try:
        text = data[skipped:].decode(codec, LENIENT)
    except UnicodeError as error:
        is_cut_short = getattr(error, "end", 0) == len(data) - skipped
        raise Malformed(f"it is labelled {label}, but is not {codec.upper()}", is_cut_short) from None
    if not is_lines:
        return _parse(text, f"it is labelled {label}, but", True) if text and not text.isspace() else None
    lines = text.split("\n")
    return [
        _parse(line, f"it is labelled {label}, but line {number}", number == len(lines))
        for number, line in enumerate(lines, 1)
        if line.strip()
    ]


def _parse(text: str, subject: str, is_last: bool) -> Any:
    try:
        return from_json(text)
    except json.JSONDecodeError as error:
        # What is left is nothing, or the start of one string, word, number or escape.
        rest = error.doc[error.pos :].strip()
        is_token = len(rest) < 6 and not any(mark in rest for mark in ']},"<')
        if is_last and error.msg != "Extra data" and (is_token or error.msg.startswith("Unterminated")):
            raise Malformed(f"{subject} is cut short", True) from None
        raise Malformed(f"{subject} is not JSON: {error}") from None
    except ValueError as error:
        raise Malformed(f"{subject} cannot be read: {error}") from None
