"""CEL values as JSON values."""

from __future__ import annotations

from flowless.runtime.cel.kinds import NONE, Boxed, Optional, Uint, brief, kind_of
from flowless.runtime.errors import EvaluationError
from flowless.runtime.values import EXPONENT_FORM_FROM, is_exact

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def json_number(value: Any) -> Any:
    """Convert a value that is JSON already, unless it is a computed double."""
    if type(value) is not float:
        return value
    if value.is_integer():
        return int(value) if -EXPONENT_FORM_FROM < value < EXPONENT_FORM_FROM else value
    # Only infinity and NaN do not give zero. Importing math would lengthen every cold start.
    if value * 0 != 0:
        raise EvaluationError(f"the result is {double_text(value)}, which JSON cannot hold")
    return value


def double_text(value: float) -> str:
    """The shortest digits that give the double back, with no exponent from 1e-6 up to 1e21."""
    if value * 0 != 0:
        return "NaN" if value != value else "Infinity" if value > 0 else "-Infinity"
    text = repr(value)
    if "e" in text and 1e-6 <= abs(value) < EXPONENT_FORM_FROM:
        from decimal import Decimal

        return format(Decimal(text), "f")
    return text.removesuffix(".0")


def json_keys(mapping: dict[Any, Any]) -> dict[str, Any]:
    result = {str(key): value for key, value in mapping.items()}
    if len(result) < len(mapping):
        clash = next(key for key in mapping if type(key) is not str and str(key) in mapping)
        raise EvaluationError(f"repeated map key once keys are text: {brief(clash)}")
    return result


def json_value(value: Any) -> Any:
    kind = type(value)
    if kind is str or kind is int or kind is bool or value is None:
        return value
    if kind is float:
        return json_number(value)
    if kind is list:
        return [json_value(item) for item in value]
    if kind is dict:
        return {key: json_value(item) for key, item in json_keys(value).items()}
    if is_exact(value):
        return value
    if kind is Uint:
        return int(value)
    if kind is bytes:
        from binascii import b2a_base64

        return b2a_base64(value, newline=False).decode()
    if kind is Optional:
        return None if value is NONE else json_value(value.value)
    if isinstance(value, Boxed):
        return str(value)
    raise EvaluationError(f"JSON cannot hold a {kind_of(value)}")


def bytes_or_json(value: Any) -> Any:
    while type(value) is Optional:
        value = value.value
    return value if type(value) is bytes else json_value(value)


def json_with_bytes(value: Any) -> Any:
    while type(value) is Optional:
        value = value.value
    if type(value) is list:
        return [json_with_bytes(item) for item in value]
    if type(value) is dict:
        return {key: json_with_bytes(item) for key, item in json_keys(value).items()}
    return bytes_or_json(value)
