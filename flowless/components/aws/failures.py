"""Failures that AWS reports inside a response with the status 200."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import Any

from flowless.components.aws.values import from_sdk
from flowless.plugin import INTERMITTENT, LOGICAL, FlowError, to_json

_CODE = re.compile(r"(?i)(error|failure|delivery|return|status)?(code|type|reason|status)|error(details?)?")
_BLAMES_SENDER = re.compile(
    r"(?i)invalid|validation|malformed|mismatch|missing|not.?found|not.?exist|no.?such|already|duplicate"
    r"|denied|forbidden|authorized|conditional|rejected|not.?verified|permanent|opt.?out"
)


def raise_reported_failure(operation: str, checks: Iterable[Any], response: dict[str, Any]) -> None:
    """The checks are those that the block's plan found for the operation."""
    for path, successes, is_final in checks:
        found = _values_at(path.split("."), response, None)
        failed = [
            (value, owner) for value, owner in found if (value not in successes if successes else value)
        ]
        if failed:
            entries = [entry for value, owner in failed for entry in _entries(value, owner, response)]
            example = to_json(from_sdk(response.get("Payload") or entries[0], 0))[:200]
            raise FlowError(
                f"{operation} answered with {path.replace('.*', '[]')}: {example}; "
                "to go on, set failOnError: false",
                kind=LOGICAL if is_final or all(map(_blames_sender, entries)) else INTERMITTENT,
            )


def _values_at(path: list[str], value: Any, owner: Any) -> Iterator[tuple[Any, Any]]:
    """Each comes with the structure that holds it."""
    if not path:
        yield value, owner
    elif path[0] == "*":
        for entry in value.values() if isinstance(value, dict) else value:
            yield from _values_at(path[1:], entry, value)
    elif path[0] in value:
        yield from _values_at(path[1:], value[path[0]], value)


def _entries(value: Any, owner: dict[str, Any], response: dict[str, Any]) -> list[Any]:
    """What the response says of each failure."""
    if isinstance(value, list):
        return value
    if isinstance(value, dict):
        is_by_id = owner is response and all(isinstance(each, dict) for each in value.values())
        return [{"id": id, **each} for id, each in value.items()] if is_by_id else [value]
    if type(value) is int and owner is response:
        # Beside a count, the failed entries stand among the others.
        listed = [entry for each in response.values() if isinstance(each, list) for entry in each]
        return [entry for entry in listed if _codes(entry)] or [value]
    if owner is response:
        return [{name: response[name] for name in ("error", "cause") if name in response} or value]
    return [owner]


def _codes(entry: Any) -> list[str]:
    codes = []
    for name, value in entry.items() if isinstance(entry, dict) else ():
        if _CODE.fullmatch(name):
            codes += [value] if isinstance(value, str) else _codes(value)
    return codes


def _blames_sender(entry: Any) -> bool:
    if isinstance(entry, dict) and "SenderFault" in entry:
        return bool(entry["SenderFault"])
    return any(map(_BLAMES_SENDER.search, _codes(entry)))
