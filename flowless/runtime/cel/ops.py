"""Selection, comparison, logic and iteration, with CEL's rules where Python's differ."""

from __future__ import annotations

from flowless.runtime.cel.kinds import (
    NONE,
    BoolKey,
    Boxed,
    Optional,
    Uint,
    brief,
    kind_of,
    no_overload,
)
from flowless.runtime.errors import EvaluationError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any, NoReturn

_INTEGERS = (int, Uint)
_ORDERED = (int, float, Uint, str, bytes, bool)
_ABSENT = object()

_MOST_KEYS_COMPARED = 64


def fail(text: str) -> NoReturn:
    raise EvaluationError(text)


def failure(error: Exception, context: str) -> EvaluationError:
    """The error to report for anything that an expression raised."""
    if isinstance(error, RecursionError):
        text = "the value is nested too deeply"
    elif isinstance(error, OverflowError):
        text = "number out of range"
    else:
        text = str(error) or type(error).__name__
    return EvaluationError(f"{context}: {text}" if context else text)


def same(value: Any) -> Any:
    return value


def expect(value: Any, kinds: str, role: str, from_data: bool = False) -> Any:
    """The value, if it is one of the `|`-separated kinds. A number from data serves as int or double."""
    kind = kind_of(value)
    accepted = kinds.split("|")
    if kind in accepted:
        return value
    if from_data and kind == "int" and "double" in accepted:
        return float(value)
    if from_data and kind == "double" and "int" in accepted and value.is_integer():
        return int(value)
    raise EvaluationError(f"no such overload: {role} must be {' or '.join(accepted)}, not {kind}")


def _find(container: Any, key: Any) -> Any:
    kind = type(key)
    if type(container) is dict:
        if kind is str or kind in _INTEGERS or isinstance(key, float):
            return container.get(key, _ABSENT)
        if kind is bool:
            return container.get(BoolKey(key), _ABSENT)
        raise EvaluationError(f"no such overload: a map cannot have a key that is {kind_of(key)}")
    if type(container) is list and (kind in _INTEGERS or isinstance(key, float)):
        if isinstance(key, float) and not key.is_integer():
            raise EvaluationError(f"a list index must be a whole number, not {key}")
        return container[int(key)] if 0 <= key < len(container) else _ABSENT
    if kind is str:
        raise EvaluationError(f"no such key: {brief(key)} (looked up in {kind_of(container)}, not in a map)")
    raise EvaluationError(f"no such overload: {kind_of(container)}[{kind_of(key)}]")


def select(container: Any, key: Any) -> Any:
    if type(container) is Optional:
        return select_optional(container, key)
    found = _find(container, key)
    if found is not _ABSENT:
        return found
    if type(container) is list:
        raise EvaluationError(f"index out of range: {key} in a list of {len(container)}")
    folded = str(key).lower()
    # A loop can absorb this error for each of its items, so a large map is not searched.
    others = container if len(container) <= _MOST_KEYS_COMPARED else ()
    alike = next((other for other in others if type(other) is str and other.lower() == folded), None)
    raise EvaluationError(
        f"no such key: {brief(key)}" + (f'; did you mean "{brief(alike)}"?' if alike else "")
    )


def select_optional(container: Any, key: Any) -> Optional:
    if type(container) is Optional:
        return NONE if container is NONE else select_optional(container.value, key)
    found = _find(container, key)
    return NONE if found is _ABSENT else Optional(found)


def has(container: Any, key: str) -> bool:
    return select_optional(container, key) is not NONE


def optional_field(container: Any, key: str) -> Optional:
    """Empty, and not an error, where the container is no map."""
    if type(container) is Optional and container is not NONE:
        container = container.value
    return Optional(container[key]) if type(container) is dict and key in container else NONE


def has_field(container: Any, key: str) -> bool:
    return optional_field(container, key) is not NONE


def _are_numbers(left: Any, right: Any) -> bool:
    return (type(left) in _INTEGERS or isinstance(left, float)) and (
        type(right) in _INTEGERS or isinstance(right, float)
    )


def equal(left: Any, right: Any, from_data: bool = True) -> bool:
    kind = type(left)
    if kind is not type(right):
        if not _are_numbers(left, right):
            return False
        if not from_data:
            left, right = _common_type(left, right)
    elif kind is list:
        return len(left) == len(right) and all(map(equal, left, right, [from_data] * len(left)))
    elif kind is dict:
        return len(left) == len(right) and all(
            equal(value, right.get(key, _ABSENT), from_data) for key, value in left.items()
        )
    elif kind is Optional:
        return (left is NONE) == (right is NONE) and equal(left.value, right.value, from_data)
    return left == right  # type: ignore[no-any-return]


def _common_type(left: Any, right: Any) -> tuple[Any, Any]:
    """CEL compares an int with a double as two doubles. Numbers from data skip this, to stay exact."""
    return (float(left), float(right)) if float in (type(left), type(right)) else (left, right)


def compare(left: Any, right: Any, operator: str, from_data: bool) -> bool:
    kind = type(left)
    if kind is type(right) and kind in _ORDERED:
        pass
    elif _are_numbers(left, right):
        if not from_data:
            left, right = _common_type(left, right)
    elif kind is type(right) and isinstance(left, Boxed) and left.ordered:
        left, right = left.value, right.value
    else:
        raise no_overload(operator, left, right)
    if operator[0] == ">":
        left, right = right, left
    return left <= right if operator[-1] == "=" else left < right  # type: ignore[no-any-return]


def is_in(item: Any, container: Any) -> bool:
    if type(container) is dict:
        return _find(container, item) is not _ABSENT
    if type(container) is not list:
        raise no_overload("in", item, container)
    if type(item) is str or (type(item) is int and item not in (0, 1)):
        return item in container
    return any(equal(item, other) for other in container)


def decide(decisive: bool, tests: Iterable[Callable[[], bool]]) -> bool:
    """`||` and `exists` for True, `&&` and `all` for False: one decisive test outweighs any error."""
    first_error = None
    for test in tests:
        try:
            if test() is decisive:
                return decisive
        except Exception as error:
            first_error = first_error or error
    if first_error:
        raise first_error
    return not decisive


def once(compute: Callable[[], Any]) -> Callable[[], Any]:
    """The value of a `cel.bind`, whose error counts only where the value is used."""
    try:
        value = compute()
    except Exception as error:
        text = failure(error, "").text
        return lambda: fail(text)
    return lambda: value


def elements(container: Any, macro: str) -> list[Any]:
    """What a macro with one variable visits: the items of a list, or the keys of a map."""
    if type(container) is list:
        return container
    keys = expect(container, "list|map", f"the target of {macro}()")
    return [key.value if type(key) is BoolKey else key for key in keys]


def entries(container: Any, macro: str) -> Iterable[tuple[Any, Any]]:
    """What a macro with two variables visits."""
    if type(container) is list:
        return enumerate(container)
    return zip(elements(container, macro), container.values(), strict=True)


def make_map(pairs: Iterable[tuple[Any, Any]], from_data: bool = False) -> dict[Any, Any]:
    result = {}
    for key, value in pairs:
        if type(key) is not str and type(key) is not BoolKey:
            key = expect(key, "string|int|uint|bool", "a map key", from_data)
            if type(key) is bool:
                key = BoolKey(key)
        if key in result:
            raise EvaluationError(f"repeated map key: {brief(key)}")
        result[key] = value
    return result
