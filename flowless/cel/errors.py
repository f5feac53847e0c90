"""The error for an expression that cannot be compiled."""

from __future__ import annotations

from collections.abc import Iterable
from difflib import get_close_matches

_QUOTED_LENGTH = 200


class ExpressionError(Exception):
    """`message` says what is wrong at `offset`, counted in characters from the start of `source`."""

    def __init__(self, message: str, offset: int = 0, source: str = "") -> None:
        super().__init__(message, offset, source)
        self.message = message
        self.offset = offset
        self.source = source

    def __str__(self) -> str:
        shown = self.source if len(self.source) <= _QUOTED_LENGTH else self.source[:_QUOTED_LENGTH] + "…"
        lines = self.source[: self.offset].split("\n")
        line = f"line {len(lines)}, " if "\n" in self.source.strip() else ""
        return f'compile expression "{shown.strip()}": {self.message} ({line}column {len(lines[-1]) + 1})'


def did_you_mean(name: str, known: Iterable[str]) -> str:
    by_folded = {candidate.casefold(): candidate for candidate in known}
    near = get_close_matches(name.casefold(), by_folded, n=1, cutoff=0.65)
    return f'; did you mean "{by_folded[near[0]]}"?' if near else ""
