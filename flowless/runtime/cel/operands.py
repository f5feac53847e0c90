"""Adds to an expression's error which of its operands was wrong. It names them, and never quotes a value."""

from __future__ import annotations

import re

from flowless.runtime.cel.kinds import brief, kind_of
from flowless.runtime.errors import EvaluationError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_NUMBER = "a number"
_WORDS = {
    **dict.fromkeys(("int", "uint", "double"), _NUMBER),
    "string": "text",
    "null": "null",
    "bytes": "bytes",
    "optional": "an optional",
}


def named(helper: Callable[..., Any], names: tuple[str, ...], *operands: Any) -> Any:
    """The helper's result. `names` has the path of each operand that has one."""
    try:
        return helper(*operands)
    except EvaluationError as error:
        text, mark, hint = error.text.partition("; did you mean")
        raise EvaluationError(f"{text}; {_explain(text, names, operands)}{mark}{hint}") from None


def _describe_type(kind: str) -> str:
    return _WORDS.get(kind, f"a {kind}")


def _explain(text: str, names: tuple[str, ...], operands: tuple[Any, ...]) -> str:
    kinds = [_describe_type(kind_of(operand)) for operand in operands]
    first, described = (
        names[0],
        [f"{name} is {kind}" for name, kind in zip(names, kinds, strict=True) if name],
    )
    if text.startswith("no such key") and first:
        if type(operands[0]) is not dict:
            return f"{described[0]}, not a map"
        return f"{first} has no key {names[1]}" if names[1] else f'{first} has no "{brief(operands[1])}"'
    if not text.startswith("no such overload"):
        return f"it was given {' and '.join(filter(None, names))}"
    if first and (wanted := re.search(r"must be (.+), not \w+$", text)):
        return (
            f"{described[0]}, not {' or '.join(dict.fromkeys(map(_describe_type, wanted[1].split(' or '))))}"
        )
    if re.fullmatch(r"no such overload: \w+ [-+*/%<>=]+ \w+", text) and kinds[0] != kinds[1]:
        # Of two that are named, the one that is no number is the likelier mistake.
        wrong = int(not first or (bool(names[1]) and kinds[0] == _NUMBER))
        other = f" as {names[1 - wrong]} is" if names[1 - wrong] else ""
        return f"{names[wrong]} is {kinds[wrong]}, not {kinds[1 - wrong]}{other}"
    return " and ".join(described)
