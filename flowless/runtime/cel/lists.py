"""List and set functions."""

from __future__ import annotations

from itertools import chain

from flowless.runtime.cel.kinds import NONE, BoolKey, Boxed, Optional, brief, kind_of
from flowless.runtime.cel.ops import expect
from flowless.runtime.errors import EvaluationError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Hashable
    from typing import Any

MAX_RANGE = 1_000_000

_NUMBERS = {"int", "uint", "double"}
_SORTABLE = {"string", "bytes", "bool", "timestamp", "duration"}


def identity(value: Any) -> Hashable:
    """A hashable stand-in that is equal exactly where CEL's values are, so that sets take linear time."""
    kind = type(value)
    if kind is str or kind is int:
        return value  # type: ignore[no-any-return]
    if kind is list:
        return tuple(map(identity, value))
    if kind is dict:
        return frozenset(zip(value, map(identity, value.values()), strict=True))
    if kind is Optional:
        return Optional(() if value is NONE else (identity(value.value),))
    return BoolKey(value) if kind is bool else value if value == value else object()


def distinct(items: list[Any]) -> list[Any]:
    first_seen: dict[Hashable, Any] = {}
    for item in items:
        first_seen.setdefault(identity(item), item)
    return list(first_seen.values())


def contains_all(whole: list[Any], part: list[Any]) -> bool:
    return set(map(identity, whole)).issuperset(map(identity, part))


def equivalent(left: list[Any], right: list[Any]) -> bool:
    return set(map(identity, left)) == set(map(identity, right))


def intersects(left: list[Any], right: list[Any]) -> bool:
    return not set(map(identity, left)).isdisjoint(map(identity, right))


def flatten(items: list[Any], depth: int = 1) -> list[Any]:
    if depth < 0:
        raise EvaluationError(f"flatten(): the depth must not be negative, but is {depth}")
    while depth and list in map(type, items):
        items = list(chain.from_iterable([item if type(item) is list else (item,) for item in items]))
        depth -= 1
    return items


def slice_of(items: list[Any], start: int, end: int) -> list[Any]:
    if not 0 <= start <= end <= len(items):
        raise EvaluationError(f"slice(): cannot take {start} to {end} from a list of {len(items)}")
    return items[start:end]


def _sort_keys(keys: list[Any], function: str) -> list[Any]:
    """The keys as values that Python orders as CEL does."""
    kinds = {kind_of(key) for key in dict(zip(map(type, keys), keys, strict=True)).values()}
    if not (kinds <= _NUMBERS or (len(kinds) == 1 and kinds <= _SORTABLE)):
        raise EvaluationError(f"no such overload: {function}() cannot order {' and '.join(sorted(kinds))}")
    return [key.value for key in keys] if keys and isinstance(keys[0], Boxed) else keys


def sort(items: list[Any]) -> list[Any]:
    if _sort_keys(items, "sort") is items:
        return sorted(items)
    return sorted(items, key=lambda item: item.value)


def sort_by(items: list[Any], key: Callable[[Any], Any]) -> list[Any]:
    keys = _sort_keys([key(item) for item in items], "sortBy")
    return [items[index] for index in sorted(range(len(items)), key=keys.__getitem__)]


def range_of(count: int) -> list[int]:
    if not 0 <= count <= MAX_RANGE:
        raise EvaluationError(
            f"lists.range(): the size must be from 0 to the limit of {MAX_RANGE:,}, not {count}"
        )
    return list(range(count))


def select_parts(items: list[Any], indexes: list[Any]) -> list[Any]:
    """A negative index counts from the end, and one that is out of range is skipped."""
    whole = (expect(index, "int", "an index of selectParts()", True) for index in indexes)
    return [items[index] for index in whole if -len(items) <= index < len(items)]


def chunk(items: list[Any], size: int) -> list[list[Any]]:
    if size < 1:
        raise EvaluationError(f"chunk(): the size must be at least 1, not {size}")
    return [items[start : start + size] for start in range(0, len(items), size)]


def merge(maps: list[dict[Any, Any]]) -> dict[Any, Any]:
    merged: dict[Any, Any] = {}
    for entries in maps:
        for key, value in entries.items():
            if key in merged:
                raise EvaluationError(f"transformMapEntry(): repeated map key: {brief(key)}")
            merged[key] = value
    return merged
