"""`"…".format([…])`."""

from __future__ import annotations

import math
import re
from functools import lru_cache

from flowless.runtime.cel.convert import to_bytes, to_string
from flowless.runtime.cel.ops import expect
from flowless.runtime.cel.results import double_text
from flowless.runtime.errors import EvaluationError
from flowless.runtime.values import is_exact

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MAX_PRECISION = 100

_NUMBERS = "int|uint|double"
_ACCEPTED = {
    "s": f"string|{_NUMBERS}|bool|null|bytes|list|map|timestamp|duration|type",
    "d": _NUMBERS,
    "f": _NUMBERS,
    "e": _NUMBERS,
    "b": "int|uint|bool",
    "o": "int|uint",
    "x": "int|uint|string|bytes",
    "X": "int|uint|string|bytes",
}


@lru_cache(maxsize=256)
def clauses(template: str) -> tuple[list[tuple[str, str, str]], str]:
    """Each clause as (the text before it, its verb, Python's format for it), and the text after the last."""
    found = []
    before, *rest = re.split(r"(?s)%(?:\.([0-9]+))?(.?)", template)
    for precision, verb, after in zip(rest[::3], rest[1::3], rest[2::3], strict=True):
        if verb == "%" and not precision:
            before += f"%{after}"
            continue
        if verb not in _ACCEPTED:
            raise EvaluationError(
                f'format(): unknown clause "%{verb}"; use one of %s %d %f %e %b %o %x %X %%'
            )
        if precision and float(precision) > MAX_PRECISION:
            raise EvaluationError(f"format(): the precision is above the limit of {MAX_PRECISION}")
        found.append((before, verb, f".{precision or 6}{verb}" if verb in "fe" else verb))
        before = after
    return found, before


def _plain(value: Any) -> str:
    kind = type(value)
    if kind is list:
        return f"[{', '.join(map(_plain, value))}]"
    if kind is dict:
        entries = sorted((str(key), _plain(item)) for key, item in value.items())
        return "{" + ", ".join(f"{key}: {item}" for key, item in entries) + "}"
    if kind is bytes:
        return str(value, "utf-8", "replace")
    if kind is float and "e" in repr(value):
        from decimal import Decimal

        return format(Decimal(repr(value)), "f")
    return "null" if value is None else to_string(expect(value, _ACCEPTED["s"], "the value for %s"))


def clause(value: Any, verb: str, specification: str, from_data: bool) -> str:
    if type(value) is str and verb == "s":
        return value
    value = expect(value, _ACCEPTED[verb], f"the value for %{verb} in format()", from_data)
    if verb in "sd":
        return _plain(value)
    if isinstance(value, str | bytes):
        digits = to_bytes(value).hex()
        return digits.upper() if verb == "X" else digits
    if type(value) is float and not math.isfinite(value):
        return double_text(value)
    if verb == "f" and is_exact(value):
        from decimal import Decimal

        value = Decimal(value.text)
    return format(value, specification)


def format_text(template: str, values: list[Any], from_data: bool) -> str:
    found, end = clauses(template)
    if len(values) < len(found):
        raise EvaluationError(f"format(): {len(found)} clauses, but only {len(values)} values")
    filled = zip(found, values, strict=False)
    return (
        "".join([text + clause(value, verb, spec, from_data) for (text, verb, spec), value in filled]) + end
    )
