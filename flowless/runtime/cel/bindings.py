"""Values on their way between a Python caller and an expression."""

from __future__ import annotations

import time
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import Any

from flowless.runtime.cel.dates import EPOCH, to_datetime, to_timestamp
from flowless.runtime.cel.kinds import NONE, BoolKey, Boxed, Optional, Type
from flowless.runtime.cel.ops import select
from flowless.runtime.cel.times import Duration, Timestamp
from flowless.runtime.errors import EvaluationError

TIMES = (datetime, timedelta)

_MICROSECOND = timedelta(microseconds=1)


def _cel_value(value: Any) -> Any:
    if isinstance(value, datetime):
        return Timestamp((value.replace(tzinfo=value.tzinfo or UTC) - EPOCH) // _MICROSECOND * 1000)
    if isinstance(value, timedelta):
        return Duration(value // _MICROSECOND * 1000)
    return value


def current_time(bindings: Mapping[str, Any]) -> Timestamp:
    return to_timestamp(_cel_value(bindings["now"])) if "now" in bindings else Timestamp(time.time_ns())


def resolve(bindings: Mapping[str, Any], *path: str) -> Any:
    """The value of a dotted name: the longest prefix that is bound, then its fields."""
    for length in range(len(path), 0, -1):
        if (name := ".".join(path[:length])) in bindings:
            value = _cel_value(bindings[name])
            for field in path[length:]:
                value = select(value, field)
            return value
    raise EvaluationError(f"no value for {path[0]}")


def python_value(value: Any) -> Any:
    if type(value) is list:
        return [python_value(item) for item in value]
    if type(value) is dict:
        return python_keys({key: python_value(item) for key, item in value.items()})
    if not isinstance(value, Boxed) or isinstance(value, Type):
        return value
    if isinstance(value, Optional):
        return None if value is NONE else python_value(value.value)
    if isinstance(value, Timestamp):
        return to_datetime(value)
    if isinstance(value, Duration):
        return timedelta(microseconds=value.value // 1000)
    return str(value)


def python_keys(mapping: dict[Any, Any]) -> dict[Any, Any]:
    result = {key.value if type(key) is BoolKey else key: value for key, value in mapping.items()}
    if len(result) < len(mapping):
        raise EvaluationError("a Python dict cannot hold both true and 1, or false and 0, as keys")
    return result
