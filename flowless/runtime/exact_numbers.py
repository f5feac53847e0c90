"""Numbers with more digits than a double holds. A function imports this when it first meets one."""

from __future__ import annotations

import operator
import os
from decimal import Decimal
from sys import getrefcount

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_SCALARS = frozenset({str, int, float, bool, type(None)})
_TOKEN = object()
"""Each `ExactNumber` refers to it, so its reference count tells whether any exists."""
_UNUSED = getrefcount(_TOKEN)


def _by_digits(compare: Callable[[Any, Any], bool]) -> Any:
    def method(self: ExactNumber, other: Any) -> bool:
        if type(other) is ExactNumber:
            return compare(Decimal(self.text), Decimal(other.text))
        return compare(Decimal(self.text) if isinstance(other, int) else float(self), other)

    return method


class ExactNumber(float):
    """The nearest double, which arithmetic uses, and the JSON `text` that it is written as.

    It is compared by its digits with an integer or another of its kind, so two long ids stay apart.
    """

    __slots__ = ("_token", "text")
    kind = "double"

    def __init__(self, text: str) -> None:
        self.text = text
        self._token = _TOKEN

    __eq__, __ne__ = _by_digits(operator.eq), _by_digits(operator.ne)
    __lt__, __le__ = _by_digits(operator.lt), _by_digits(operator.le)
    __gt__, __ge__ = _by_digits(operator.gt), _by_digits(operator.ge)

    def is_integer(self) -> bool:
        return Decimal(self.text) == int(self)

    def __int__(self) -> int:
        return int(Decimal(self.text))

    def __hash__(self) -> int:
        return hash(int(self) if self.is_integer() else float(self))

    def __repr__(self) -> str:
        return self.text

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return ExactNumber, (self.text,)


def unless_rounded(text: str, value: float) -> float:
    """The value, if it prints as the number that the text stands for. Else an `ExactNumber`."""
    try:
        return value if Decimal(text) == Decimal(repr(value)) else ExactNumber(text)
    except ArithmeticError:
        # Its exponent has 19 digits or more.
        return value


def encode_exactly(encode: Callable[[Any], str], value: Any) -> str:
    """Python's JSON encoder has no hook for floats, so each goes in as a marked string, and is unquoted."""
    if getrefcount(_TOKEN) == _UNUSED:
        return encode(value)
    mark = os.urandom(8).hex()
    wrapped = [value]
    if (marked := _marked(wrapped, mark)) is wrapped:
        return encode(value)
    first, *rest = encode(marked[0]).split(f'"{mark}')
    return "".join([first, *[part.replace('"', "", 1) for part in rest]])


def _marked(container: Any, mark: str) -> Any:
    """The list or map itself, or a copy if it has a number to mark."""
    result = container
    is_map = isinstance(container, dict)
    for key, item in container.items() if is_map else enumerate(container):
        if type(item) in _SCALARS:
            continue
        if type(item) is ExactNumber:
            marked = mark + item.text
        elif not isinstance(item, (dict, list, tuple)) or (marked := _marked(item, mark)) is item:
            continue
        if result is container:
            result = dict(container) if is_map else list(container)
        result[key] = marked
    return result
