"""JSON, base64, hex, HTML and random ids."""

from __future__ import annotations

import os

from flowless.runtime.cel.kinds import brief, kind_of
from flowless.runtime.cel.results import json_value
from flowless.runtime.errors import EvaluationError
from flowless.runtime.values import from_json, to_json, to_text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def json_text(value: Any) -> str:
    return to_json(json_value(value))


def parse_json(text: str | bytes) -> Any:
    try:
        return from_json(text if isinstance(text, str) else text.decode())
    except ValueError as error:
        raise EvaluationError(f"fromJson(): {error}") from None


def base64_encode(data: bytes) -> str:
    return json_value(data)  # type: ignore[no-any-return]


def base64_decode(text: str) -> bytes:
    """Padding is optional, and line breaks are skipped."""
    from binascii import a2b_base64

    text = text.replace("\r", "").replace("\n", "")
    try:
        return a2b_base64(text if text.endswith("=") else text + "=" * (-len(text) % 4), strict_mode=True)
    except ValueError as error:
        raise EvaluationError(f"base64.decode(): invalid base64: {error}") from None


def hex_encode(value: str | bytes) -> str:
    return (value.encode() if isinstance(value, str) else value).hex()


def html_escape(value: Any) -> str:
    from html import escape

    return escape(to_text(json_value(value)))


def random_uuid() -> str:
    """Version 4. Importing the uuid module would take much of a cold start."""
    digits = os.urandom(16).hex()
    variant = "89ab"[int(digits[16], 16) & 3]
    return f"{digits[:8]}-{digits[8:12]}-4{digits[13:16]}-{variant}{digits[17:20]}-{digits[20:]}"


def field_text(value: Any, key: str, function: str) -> str:
    """A JSON scalar as the value of a field in a flat format."""
    if type(value) in (list, dict):
        raise EvaluationError(
            f'{function}(): "{brief(key)}" holds a {kind_of(value)}; encode it with toJson()'
        )
    return "" if value is None else to_text(value)
