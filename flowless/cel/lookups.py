"""Moves a search's list out of the macros that do not change it, so that the search can use an index."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

from flowless.cel.code import Code
from flowless.cel.emitter import Value

if TYPE_CHECKING:
    from flowless.cel.translator import Translator


class OpenLoop(NamedTuple):
    """A macro whose body is being translated."""

    outer: Mapping[str, Value]
    """The variables that were bound before it."""
    indexes: list[Code]
    """Assignments to make before it starts."""


def reads(code: Code, variable: Value) -> bool:
    return bool(re.search(rf"\b{variable.code.text.removesuffix('()')}\b", code.text))


def search(translator: Translator, index: str, contents: Code, wanted: Value) -> Code | None:
    """Code that finds a value in an index of that class. None if the contents change with every pass."""
    for loop in translator.open_loops:
        inner = [value for name, value in translator.bound.items() if loop.outer.get(name) is not value]
        if not any(reads(contents, value) for value in inner):
            local = translator.local()
            loop.indexes.append(translator.form(f"(A := rt.lookups.{index}())", local))
            # It is filled on first use, since a loop that never searches must not fail on the list.
            return translator.form("(A if A.filled else A.fill(B)).find(C)", local, contents, wanted)
    return None
