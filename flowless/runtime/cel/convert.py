"""Conversions between scalar kinds."""

from __future__ import annotations

import math
import re

from flowless.runtime.cel.kinds import MAX_INT, MAX_UINT, MIN_INT, Boxed, Uint, brief, kind_of, no_overload
from flowless.runtime.cel.results import double_text
from flowless.runtime.errors import EvaluationError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_DECIMAL = r"[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
_NOT_FINITE = r"(?i)[-+]?(?:inf|infinity|nan)"
_BOOLS = dict.fromkeys(("1", "t", "T", "true", "True", "TRUE"), True) | dict.fromkeys(
    ("0", "f", "F", "false", "False", "FALSE"), False
)


def cannot_convert(text: str, kind: str, hint: str = "") -> EvaluationError:
    return EvaluationError(f'cannot convert "{brief(text)}" to {kind}{hint and ": "}{hint}')


def _whole(value: Any, kind: str, lowest: int, highest: int) -> int:
    if type(value) is str:
        # Python's int() would also take spaces, underscores and the digits of other scripts.
        digits = value[1:] if value.startswith(("-", "+") if lowest else "+") else value
        if not (digits.isascii() and digits.isdigit()):
            raise cannot_convert(value, kind)
        value = int(value) if len(digits) < 1000 else math.inf
    if lowest <= value <= highest and not (type(value) is float and value == MIN_INT):
        return int(value)
    raise EvaluationError(f"{kind}(): {brief(value)} is out of range")


def to_int(value: Any) -> int:
    # The cells of a file are text, and any 18 digits are in range.
    if type(value) is str and value.isdigit() and value.isascii() and len(value) < 19:
        return int(value)
    if isinstance(value, Boxed):
        return value.value // 10**9  # type: ignore[no-any-return]
    return _whole(value, "int", MIN_INT, MAX_INT)


def to_uint(value: Any) -> Uint:
    return Uint(_whole(value, "uint", 0, MAX_UINT))


def to_double(value: Any) -> float:
    if type(value) is not str:
        return float(value)
    if value.replace(".", "", 1).isdigit() and value.isascii() and len(value) < 300:
        return float(value)
    if (re.fullmatch(_DECIMAL, value) and math.isfinite(float(value))) or re.fullmatch(_NOT_FINITE, value):
        return float(value)
    raise cannot_convert(value, "double")


def to_string(value: Any) -> str:
    kind = type(value)
    if kind is float:
        return double_text(value)
    if kind is bool:
        return "true" if value else "false"
    if kind is not bytes:
        return str(value)
    try:
        return str(value, "utf-8")
    except UnicodeDecodeError as error:
        raise EvaluationError(f"string(): invalid UTF-8 at byte {error.start}") from None


def to_bytes(value: str | bytes) -> bytes:
    return value.encode() if isinstance(value, str) else value


def to_bool(value: str | bool) -> bool:
    if isinstance(value, bool):
        return value
    if value not in _BOOLS:
        raise cannot_convert(value, "bool")
    return _BOOLS[value]


def any_to_string(value: Any) -> str:
    """`string()` of a value whose kind has not been checked."""
    if kind_of(value) in ("null", "list", "map", "optional", "type"):
        raise no_overload("string", value)
    return to_string(value)
