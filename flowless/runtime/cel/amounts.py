"""Decimal numbers: read as people write them, and added up without a double's rounding."""

from __future__ import annotations

import re
from decimal import Context, Decimal
from functools import reduce

from flowless.runtime.cel.kinds import brief
from flowless.runtime.cel.ops import expect
from flowless.runtime.errors import EvaluationError
from flowless.runtime.values import from_json

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_ADDING = Context(prec=100, traps=[])
# The last group has three digits, so that "1,5" with the wrong mark is an error and not 15.
_NUMBER = (
    r"(?P<whole>\d*|(?!0)\d{1,3}(?P<gap>[%s \xa0\u2009\u202f'’])(?:\d{2,3}(?P=gap))*\d{3})"
    r"(?:[%s](?P<fraction>\d*))?(?P<exponent>[eE][-+]?\d{1,4})?"
)
_SIGNED = re.compile(r"[-−](.+)|(.+)[-−]|\((.+)\)")


def number_pattern(decimal_mark: str) -> re.Pattern[str]:
    if decimal_mark not in (".", ","):
        raise EvaluationError(f'parseNumber(): the decimal mark is "." or ",", not "{brief(decimal_mark)}"')
    return re.compile(_NUMBER % ("," if decimal_mark == "." else ".", decimal_mark))


def parse_number(text: Any, decimal_mark: str) -> Any:
    """A number passes as it is, since a spreadsheet's column may hold both kinds."""
    pattern = number_pattern(decimal_mark)
    if type(text) is not str:
        return text
    negative = _SIGNED.fullmatch(text.strip())
    match = pattern.fullmatch("".join(negative.groups("")) if negative else text.strip().removeprefix("+"))
    if not match or not (match["whole"] or match["fraction"]):
        raise EvaluationError(
            f'parseNumber(): "{brief(text)}" is no number with the decimal mark "{decimal_mark}"'
        )
    whole = match["whole"].replace(match["gap"] or " ", "")
    digits = f"{'-' if negative else ''}{whole}.{match['fraction'] or ''}{match['exponent'] or ''}"
    return _from_decimal(Decimal(digits), "parseNumber")


def total(numbers: list[Any]) -> Any:
    kinds = set(map(type, numbers))
    if kinds <= {int}:
        return sum(numbers)
    for number in numbers if not kinds <= {int, float} else ():
        expect(number, "int|double|uint", "each item of sum()")
    result = reduce(_ADDING.add, map(Decimal, map(repr, numbers)))
    return _from_decimal(result.normalize(_ADDING), "sum") if result.is_finite() else float(result)


def _from_decimal(number: Decimal, function: str) -> Any:
    try:
        return from_json(format(number, "f") if 0 <= number.adjusted() < _ADDING.prec else str(number))
    except ValueError:
        raise EvaluationError(f"{function}(): the number is out of range") from None
