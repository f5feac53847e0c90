"""What is known of a value before it exists."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from enum import IntEnum
from typing import NamedTuple

NUMERIC = frozenset({"int", "uint", "double", "number"})


class Json(IntEnum):
    """How close a value is to plain JSON, which decides what converting a result must look at."""

    UNKNOWN = 0
    BUT_FOR_A_DOUBLE = 1
    """JSON, unless the value itself is a double, which may be whole or infinite."""
    PLAIN = 2


class Type(NamedTuple):
    kind: str
    """A kind of run-time value, `dyn` for any, or `number` for an int or double computed from data."""
    json: Json = Json.UNKNOWN
    from_data: bool = False
    """Whether numbers in it may come from data, and so follow the rules for those."""
    item: Type | None = None
    key: Type | None = None
    fields: Mapping[str, Type] | None = None

    def may_be(self, *kinds: str) -> bool:
        if self.kind == "number":
            return "int" in kinds or "double" in kinds
        return self.kind == "dyn" or self.kind in kinds

    def content(self) -> Type:
        """The type of an item, of a map's value, or of what an optional holds."""
        return self.item or Type("dyn", Json.PLAIN if self.json else Json.UNKNOWN, self.from_data)

    def keys(self) -> Type:
        return self.key or (STRING if self.json else DYN)


DYN = Type("dyn")
DATA = Type("dyn", Json.PLAIN, from_data=True)
NUMBER = Type("number", Json.BUT_FOR_A_DOUBLE, from_data=True)
NULL, BOOL, INT, STRING = (Type(kind, Json.PLAIN) for kind in ("null", "bool", "int", "string"))
DOUBLE = Type("double", Json.BUT_FOR_A_DOUBLE)
_SCALARS = {scalar.kind: scalar for scalar in (NULL, BOOL, INT, STRING, DOUBLE, NUMBER)}


def of_kind(kind: str) -> Type:
    return _SCALARS.get(kind) or Type(kind)


def list_of(item: Type) -> Type:
    return Type("list", Json.PLAIN if item.json is Json.PLAIN else Json.UNKNOWN, item.from_data, item)


def map_of(key: Type, item: Type, fields: Mapping[str, Type] | None = None) -> Type:
    plain = key.kind == "string" and item.json is Json.PLAIN
    return Type("map", Json.PLAIN if plain else Json.UNKNOWN, item.from_data, item, key, fields)


def optional_of(item: Type) -> Type:
    return Type("optional", Json.UNKNOWN, item.from_data, item)


def either(alternatives: Iterable[Type]) -> Type:
    """The type of a value that is one of the alternatives."""
    first, *rest = known = list(alternatives) or [NOTHING]
    if all(other == first for other in rest):
        return first
    if NOTHING in known:
        return either(other for other in known if other != NOTHING)
    json = min(other.json for other in known)
    from_data = any(other.from_data for other in known)
    if any(other.kind != first.kind for other in rest) or first.kind == "dyn":
        return Type("dyn", json, from_data)
    if all(other.item is None for other in known):
        return Type(first.kind, json, from_data)
    key = either(other.keys() for other in known) if first.kind == "map" else None
    return Type(first.kind, json, from_data, either(other.content() for other in known), key)


NOTHING = Type("dyn", Json.PLAIN, fields={})
"""The type of the items of an empty list, and of an expression that always fails."""
