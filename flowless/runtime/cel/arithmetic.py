"""The operators `+ - * / %`. With `from_data`, ints and doubles mix, and ints do not overflow."""

from __future__ import annotations

import math

from flowless.runtime.cel.kinds import (
    MAX_INT,
    MAX_UINT,
    MIN_INT,
    Uint,
    check_length,
    kind_of,
    no_overload,
)
from flowless.runtime.errors import EvaluationError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_INTEGERS = (int, Uint)
_MAX_DOUBLE_BITS = 1024


def _are_numbers(left: Any, right: Any, from_data: bool) -> bool:
    if not (type(left) in _INTEGERS or isinstance(left, float)):
        return False
    if from_data:
        return type(right) in _INTEGERS or isinstance(right, float)
    return type(right) is type(left) or kind_of(right) == kind_of(left)


def fit(result: Any, kind: type, operation: str) -> Any:
    """The result as a value of the operands' kind, if that can hold it."""
    if (kind is int and MIN_INT <= result <= MAX_INT) or issubclass(kind, float):
        return result
    if kind is Uint and 0 <= result <= MAX_UINT:
        return Uint(result)
    raise EvaluationError(f"integer overflow in {operation}")


def add(left: Any, right: Any, from_data: bool) -> Any:
    kind = type(left)
    if _are_numbers(left, right, from_data):
        return left + right if from_data else fit(left + right, kind, "+")
    if kind is type(right) and kind in (str, list, bytes):
        check_length(len(left) + len(right), "+")
        return left + right
    if kind_of(right) == "duration" and kind_of(left) in ("timestamp", "duration"):
        return kind(left.value + right.value)
    if kind_of(left) == "duration" and kind_of(right) == "timestamp":
        return type(right)(left.value + right.value)
    raise no_overload("+", left, right)


def add_all(terms: list[Any], from_data: list[bool]) -> Any:
    total, total_from_data = terms[0], from_data[0]
    for term, term_from_data in zip(terms[1:], from_data[1:], strict=True):
        total_from_data = total_from_data or term_from_data
        total = add(total, term, total_from_data)
    return total


def subtract(left: Any, right: Any, from_data: bool) -> Any:
    if _are_numbers(left, right, from_data):
        return left - right if from_data else fit(left - right, type(left), "-")
    if kind_of(left) == "timestamp" == kind_of(right):
        return left.since(right)
    if kind_of(right) == "duration" and kind_of(left) in ("timestamp", "duration"):
        return type(left)(left.value - right.value)
    raise no_overload("-", left, right)


def multiply(left: Any, right: Any, from_data: bool) -> Any:
    if not _are_numbers(left, right, from_data):
        raise no_overload("*", left, right)
    product = left * right
    if not from_data:
        return fit(product, type(left), "*")
    if type(product) is int and product.bit_length() > _MAX_DOUBLE_BITS:
        raise EvaluationError("number out of range in *")
    return product


def divide(left: Any, right: Any, from_data: bool) -> Any:
    if not _are_numbers(left, right, from_data):
        raise no_overload("/", left, right)
    if from_data or isinstance(left, float):
        return left / right if right else left * math.copysign(math.inf, right)
    if not right:
        raise EvaluationError("division by zero")
    quotient = abs(left) // abs(right)
    return fit(quotient if (left < 0) == (right < 0) else -quotient, type(left), "/")


def modulo(left: Any, right: Any, from_data: bool) -> Any:
    if from_data:
        left, right = (
            int(side) if isinstance(side, float) and side.is_integer() else side for side in (left, right)
        )
    if not _are_numbers(left, right, from_data) or "double" in (kind_of(left), kind_of(right)):
        raise no_overload("%", left, right)
    if not right:
        raise EvaluationError("modulus by zero")
    if not from_data and left == MIN_INT and right == -1:
        raise EvaluationError("integer overflow in %")
    remainder = abs(left) % abs(right) * (-1 if left < 0 else 1)
    return remainder if from_data else type(left)(remainder)


def negate(value: Any, from_data: bool) -> Any:
    if type(value) is int or isinstance(value, float):
        return -value if from_data else fit(-value, type(value), "-")
    if kind_of(value) == "duration":
        return type(value)(-value.value)
    raise no_overload("-", value)
