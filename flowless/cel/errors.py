"""The error for an expression that cannot be compiled."""

from __future__ import annotations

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
