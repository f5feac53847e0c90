"""Compares JSON values, and shows how they differ."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from typing import Any

from flowless.runtime.values import dumps, to_json

_MOST_SHOWN = 12
_ABSENT = object()

Path = tuple[str | int, ...]


def same(expected: Any, actual: Any) -> bool:
    # Python's own comparison would take true for 1.
    return bool(expected == actual) and next(_differences(expected, actual, ()), None) is None


def brief(value: Any, most: int = 160) -> str:
    text = dumps(value, ensure_ascii=False, sort_keys=True)
    return text if len(text) <= most else f"{text[:most]}… ({len(text):,} characters)"


def difference(what: str, expected: Any, actual: Any) -> tuple[Path, str, str]:
    """The path to the first difference, a summary, and a diff with a line for each value that differs."""
    found = list(islice(_differences(expected, actual, ()), _MOST_SHOWN + 1))
    lines = []
    for path, wanted, got in found[:_MOST_SHOWN]:
        for sign, value in zip("-+", _from_where_they_part(wanted, got), strict=True):
            if value is not _ABSENT:
                lines.append(f"{sign} {what}{''.join(map(_step, path))}: {brief(value)}")
    lines += ["and more"] * (len(found) > _MOST_SHOWN)
    return found[0][0], f"{what} differs (- expected, + actual)", "\n".join(lines)


def _differences(expected: Any, actual: Any, path: Path) -> Iterator[tuple[Path, Any, Any]]:
    if isinstance(expected, dict) and isinstance(actual, dict):
        for key in {**expected, **actual}:
            yield from _differences(expected.get(key, _ABSENT), actual.get(key, _ABSENT), (*path, key))
    elif isinstance(expected, list) and isinstance(actual, list):
        for index in range(max(len(expected), len(actual))):
            wanted, got = (values[index] if index < len(values) else _ABSENT for values in (expected, actual))
            yield from _differences(wanted, got, (*path, index))
    elif expected != actual or isinstance(expected, bool) != isinstance(actual, bool):
        yield path, expected, actual


def _from_where_they_part(expected: Any, actual: Any) -> tuple[Any, Any]:
    """Two long texts may differ only past the part that is shown."""
    if isinstance(expected, str) and isinstance(actual, str):
        pairs = enumerate(zip(expected, actual, strict=False))
        shared = next((index for index, (a, b) in pairs if a != b), min(len(expected), len(actual)))
        if shared > 100:
            return f"…{expected[shared - 40 :]}", f"…{actual[shared - 40 :]}"
    return expected, actual


def _step(step: str | int) -> str:
    return f".{step}" if isinstance(step, str) and step.isidentifier() else f"[{to_json(step)}]"
