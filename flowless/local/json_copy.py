"""Copies Python values into and out of flows, so that neither side sees the other's changes."""

from __future__ import annotations

import gc
import math
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any, TypeVar

from flowless.language.problems import UserError
from flowless.runtime.cel.results import json_number
from flowless.runtime.values import MAX_JSON_DEPTH, from_json, is_exact, to_json

MAX_OUTPUT_DEPTH = 450
"""A flow may wrap the deepest input that it accepts."""

Copy = TypeVar("Copy")

_CONTAINERS = frozenset({dict, list})
_PLAIN = frozenset({str, int, bool, type(None)})


class _NotJson(Exception):
    path = ""


def in_key_order(value: Any) -> Any:
    """A flow's value with its keys sorted, as a deployed function writes them. Raises ValueError."""
    return from_json(to_json(value), MAX_OUTPUT_DEPTH)


def with_sorted_data(part: Any) -> Any:
    """A part of an envelope, with the keys of its messages' data sorted. Raises UserError."""
    if isinstance(part, list):
        return [with_sorted_data(item) for item in part]
    if not isinstance(part, dict):
        return part
    try:
        return {
            key: in_key_order(value) if key in ("body", "variables", "vars") else with_sorted_data(value)
            for key, value in part.items()
        }
    except ValueError as error:
        raise UserError(f"cannot print the message: {error}") from None


def own_copy(value: dict[str, Any]) -> dict[str, Any]:
    """A flow's data, which needs no checks, sharing nothing with the flow that could be changed."""
    return _without_collecting(_unshared, value)


def _without_collecting(copy: Callable[..., Copy], *args: Any) -> Copy:
    """A copy makes no garbage, and looking for some would take nearly half of a large one's time."""
    if not gc.isenabled():
        return copy(*args)
    gc.disable()
    try:
        return copy(*args)
    finally:
        gc.enable()


def _unshared(value: dict[str, Any]) -> dict[str, Any]:
    top = value.copy()
    unshared: list[Any] = [top]
    while unshared:
        parent = unshared.pop()
        for key, item in parent.items() if type(parent) is dict else enumerate(parent):
            if type(item) in _CONTAINERS:
                parent[key] = item = item.copy()
                unshared.append(item)
    return top


def json_copy(value: Any, name: str) -> Any:
    """The value as a flow would read it from JSON. Raises ValueError, which names the place."""
    try:
        return _without_collecting(_copy, value, MAX_JSON_DEPTH)
    except _NotJson as error:
        problem = str(error) or f"holds itself, or is nested deeper than the limit of {MAX_JSON_DEPTH}"
        raise ValueError(f"{name}{error.path[:200]} {problem}") from None


def _copy(value: Any, depth: int) -> Any:
    kind = type(value)
    if kind is not dict and kind is not list:
        return _converted(value, depth)
    if not depth:
        raise _NotJson
    copy = value.copy()
    is_dict = kind is dict
    for key, item in value.items() if is_dict else enumerate(value):
        if is_dict and type(key) is not str and not isinstance(key, str):
            raise _NotJson(f"has the key {key!r}, and JSON's keys are strings")
        kind = type(item)
        # A finite fraction needs nothing done, and is too common for a call.
        if kind not in _PLAIN and not (kind is float and item % 1.0 > 0.0):
            try:
                copy[key] = _copy(item, depth - 1)
            except _NotJson as error:
                error.path = f"[{key!r}]{error.path}"
                raise
    return copy


def _converted(value: Any, depth: int) -> Any:
    if is_exact(value):
        return value
    if isinstance(value, Decimal) and value.is_finite():
        try:
            return from_json(str(value))
        except ValueError as error:
            raise _NotJson(f"cannot be JSON: {error}") from None
    if isinstance(value, float):
        if not math.isfinite(value):
            raise _NotJson(f"is {value}, which JSON cannot hold")
        return json_number(float(value))
    if type(value) in _PLAIN:
        return value
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int):
        return int(value)
    if isinstance(value, Mapping):
        return _copy(dict(value), depth)
    if isinstance(value, list | tuple):
        return _copy(list(value), depth)
    raise _NotJson(f"has type {type(value).__name__}, which JSON cannot hold")
