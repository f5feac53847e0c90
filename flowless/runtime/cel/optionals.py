"""Optional values."""

from __future__ import annotations

from flowless.runtime.cel.kinds import NONE, Optional, kind_of
from flowless.runtime.cel.ops import expect
from flowless.runtime.errors import EvaluationError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


def none() -> Optional:
    return NONE


def of_non_zero(value: Any) -> Optional:
    content = value.value if kind_of(value) in ("duration", "timestamp") else value
    return Optional(value) if content else NONE


def has_value(optional: Optional) -> bool:
    return optional is not NONE


def value_of(optional: Optional) -> Any:
    if optional is NONE:
        raise EvaluationError("value() of an empty optional")
    return optional.value


def or_value(optional: Optional, default: Callable[[], Any]) -> Any:
    return default() if optional is NONE else optional.value


def or_else(optional: Optional, other: Callable[[], Optional]) -> Optional:
    return other() if optional is NONE else optional


def flat_map(optional: Optional, transform: Callable[[Any], Optional]) -> Optional:
    return NONE if optional is NONE else transform(optional.value)


def present(optional: Optional) -> list[Any]:
    """What `?item` adds to a list."""
    return [] if optional is NONE else [optional.value]


def present_entry(key: Any, optional: Optional) -> list[tuple[Any, Any]]:
    """What `?key: value` adds to a map."""
    return [] if optional is NONE else [(key, optional.value)]


def unwrap(optionals: list[Any]) -> list[Any]:
    return [expect(item, "optional", "an item of unwrap()").value for item in optionals if item is not NONE]


def first(items: list[Any]) -> Optional:
    return Optional(items[0]) if items else NONE


def last(items: list[Any]) -> Optional:
    return Optional(items[-1]) if items else NONE
