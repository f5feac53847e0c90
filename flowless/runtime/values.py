"""JSON values to and from text. Integers stay exact; NaN and infinity are errors."""

from __future__ import annotations

import json

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def _refuse_constant(name: str) -> Any:
    raise ValueError(f"{name} is not valid JSON")


_decode = json.JSONDecoder(parse_constant=_refuse_constant).decode
_encode = json.JSONEncoder(separators=(",", ":"), allow_nan=False, ensure_ascii=False, sort_keys=True).encode


def from_json(text: str) -> Any:
    """Parse JSON text. Raises ValueError."""
    return _decode(text)


def to_json(value: Any) -> str:
    """Compact JSON with sorted keys. Raises ValueError."""
    return _encode(value)


def to_text(value: Any) -> str:
    """A string as it is, and any other value as JSON."""
    return value if type(value) is str else to_json(value)
