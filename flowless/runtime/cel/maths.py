"""The `math.` functions."""

from __future__ import annotations

import math
import operator

from flowless.runtime.cel.arithmetic import fit
from flowless.runtime.cel.kinds import MAX_INT, MAX_UINT, Uint, no_overload
from flowless.runtime.cel.ops import expect
from flowless.runtime.errors import EvaluationError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

is_nan, is_infinite, is_finite = math.isnan, math.isinf, math.isfinite

_NUMBERS = {int, float, Uint}
_BITWISE = {"bitAnd": operator.and_, "bitOr": operator.or_, "bitXor": operator.xor}


def _extreme(values: Any, choose: Callable[[list[Any]], Any], function: str) -> Any:
    if type(values) is not list:
        return values
    if not values:
        raise EvaluationError(f"{function}(): the list is empty")
    kinds = set(map(type, values))
    if not kinds <= _NUMBERS:
        for value in values:
            expect(value, "int|double|uint", f"each value of {function}()")
    return math.nan if float in kinds and any(map(operator.ne, values, values)) else choose(values)


def greatest(values: Any) -> Any:
    return _extreme(values, max, "math.greatest")


def least(values: Any) -> Any:
    return _extreme(values, min, "math.least")


def _round_half_away(value: float) -> int:
    fraction, whole = math.modf(value)
    return int(whole) + (fraction >= 0.5) - (fraction <= -0.5)


_ROUNDINGS: dict[str, Callable[[float], int]] = {
    "ceil": math.ceil,
    "floor": math.floor,
    "round": _round_half_away,
    "trunc": math.trunc,
}


def rounded(value: float, how: str) -> float:
    return math.copysign(_ROUNDINGS[how](value), value) if math.isfinite(value) else value


def absolute(value: Any, from_data: bool) -> Any:
    return abs(value) if from_data else fit(abs(value), type(value), "math.abs()")


def sign(value: Any) -> Any:
    kind = float if isinstance(value, float) else type(value)
    return kind((value > 0) - (value < 0)) if value == value else value


def square_root(value: float) -> float:
    return math.nan if value < 0 else math.sqrt(value)


def bitwise(left: int, right: int, function: str) -> int:
    if type(left) is not type(right):
        raise no_overload(f"math.{function}", left, right)
    return type(left)(_BITWISE[function](left, right))


def _wrapped(bits: int, kind: type[int]) -> int:
    bits &= MAX_UINT
    return bits - 2**64 if kind is int and bits > MAX_INT else kind(bits)


def _distance(bits: int, function: str) -> int:
    if bits < 0:
        raise EvaluationError(f"{function}(): the offset must not be negative, but is {bits}")
    return min(bits, 64)


def bit_not(value: int) -> int:
    return _wrapped(~value, type(value))


def shift_left(value: int, bits: int) -> int:
    return _wrapped(value << _distance(bits, "math.bitShiftLeft"), type(value))


def shift_right(value: int, bits: int) -> int:
    return _wrapped((value & MAX_UINT) >> _distance(bits, "math.bitShiftRight"), type(value))
