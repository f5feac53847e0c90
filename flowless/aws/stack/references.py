"""Finds what a piece of CloudFormation refers to."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

Path = tuple[str | int, ...]


def references(value: Any, path: Path = ()) -> Iterator[tuple[str, Path]]:
    """Each logical id or parameter that a `Ref`, `Fn::GetAtt` or `Fn::Sub` names, with the way to it."""
    if isinstance(value, dict) and len(value) == 1:
        [(function, argument)] = value.items()
        first, *rest = argument if isinstance(argument, list) and argument else [argument]
        if function in ("Ref", "Fn::GetAtt") and isinstance(first, str):
            yield _without_attribute(first), (*path, function)
        elif function == "Fn::Sub" and isinstance(first, str):
            own = rest[0] if rest and isinstance(rest[0], dict) else ()
            for name in map(_without_attribute, re.findall(r"\$\{(?!!)([^}]+)", first)):
                if name not in own:
                    yield name, (*path, function)
    if isinstance(value, dict | list):
        for key, member in value.items() if isinstance(value, dict) else enumerate(value):
            yield from references(member, (*path, key))


def _without_attribute(name: str) -> str:
    """The name of a flow in `Flow::NAME::Queue` may have dots of its own."""
    start, mark, rest = name.rpartition("::")
    return start + mark + rest.partition(".")[0]


def names_in(value: Any) -> set[str]:
    return {name for name, _ in references(value)}
