"""The CEL values that have no Python built-in, and the names of all kinds of value."""

from __future__ import annotations

from flowless.runtime.errors import EvaluationError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MIN_INT = -(2**63)
MAX_INT = 2**63 - 1
MAX_UINT = 2**64 - 1
MAX_LENGTH = 2**26
"""The longest text or list that one operation may build from smaller ones."""


class Uint(int):
    __slots__ = ()
    kind = "uint"


class Boxed:
    """A value that equals only one of its own class with the same content."""

    __slots__ = ("value",)
    kind = ""
    ordered = False

    def __init__(self, value: Any) -> None:
        self.value = value

    def __eq__(self, other: Any) -> bool:
        return type(other) is type(self) and self.value == other.value

    def __hash__(self) -> int:
        return hash(self.value)

    def __str__(self) -> str:
        return str(self.value)

    __repr__ = __str__


class Type(Boxed):
    __slots__ = ()
    kind = "type"


class BoolKey(Boxed):
    """A bool as the key of a map, where Python would confuse it with 0 or 1."""

    __slots__ = ()
    kind = "bool"

    def __str__(self) -> str:
        return "true" if self.value else "false"


class Optional(Boxed):
    """Holds a value, unless it is `NONE` itself."""

    __slots__ = ()
    kind = "optional"


NONE = Optional(None)

_KINDS = {
    type(None): "null",
    bool: "bool",
    int: "int",
    float: "double",
    str: "string",
    bytes: "bytes",
    list: "list",
    dict: "map",
}
TYPE_NAMES = {
    "null": "null_type",
    "optional": "optional_type",
    "timestamp": "google.protobuf.Timestamp",
    "duration": "google.protobuf.Duration",
    "ip": "net.IP",
    "cidr": "net.CIDR",
}


def kind_of(value: Any) -> str:
    return _KINDS.get(type(value)) or getattr(value, "kind", type(value).__name__)


def type_of(value: Any, from_data: bool) -> Type:
    kind = "double" if from_data and type(value) is int else kind_of(value)
    return Type(TYPE_NAMES.get(kind, kind))


def no_overload(operation: str, *values: Any) -> EvaluationError:
    kinds = [kind_of(value) for value in values]
    if len(kinds) == 2 and (operation == "in" or not operation[0].isalpha()):
        return EvaluationError(f"no such overload: {kinds[0]} {operation} {kinds[1]}")
    return EvaluationError(f"no such overload: {operation}({', '.join(kinds)})")


def brief(value: Any) -> str:
    """A value as an error quotes it: data can be megabytes long."""
    text = str(value).lower() if type(value) is bool else str(value)
    return text if len(text) <= 100 else text[:100] + "…"


def check_length(length: int, operation: str) -> None:
    if length > MAX_LENGTH:
        raise EvaluationError(f"{operation}: the result would be longer than the limit of {MAX_LENGTH:,}")
