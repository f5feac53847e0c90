"""Data in CSV. A cell that holds some is quoted if it needs to be, and is never a formula."""

from __future__ import annotations

import re

from flowless.runtime.formats.csv_writing import QUOTED_FOR, as_plain_text
from flowless.runtime.markup.pieces import GROUP, Piece, as_one_value

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

_DELIMITERS = ",;\t|"


def write_csv(pieces: list[Piece]) -> str:
    writer = _Writer(_delimiter(pieces))
    writer.add(pieces)
    writer.end_cell("")
    return "".join(writer.written)


def _delimiter(pieces: list[Piece]) -> str:
    """The one that the author uses most, in the first line that has any."""

    def own(pieces: list[Piece]) -> Iterable[str]:
        for piece in pieces:
            if piece.kind == GROUP and "csv" in piece.markup_in:
                yield from own(piece.value)
            elif piece.is_markup:
                yield piece.text

    line = re.search(rf"[{_DELIMITERS}].*", re.sub(r'"[^"]*"', "", "".join(own(pieces))))
    return max(_DELIMITERS, key=line[0].count) if line else ","


class _Writer:
    def __init__(self, delimiter: str) -> None:
        self.written: list[str] = []
        self._ends = (delimiter, "\r", "\n")
        self._marks = re.compile(f'(["\r\n{delimiter}])')
        self._needs_quotes = re.compile(f"[{QUOTED_FOR}{delimiter}]")
        self._starts_row = True
        self._start_cell()

    def _start_cell(self) -> None:
        self._cell = ""
        self._is_quoted = self._in_quotes = self._has_data = self._starts_with_data = False

    def add(self, pieces: Iterable[Piece]) -> None:
        for piece in pieces:
            if piece.kind == GROUP:
                self.add(
                    piece.value if "csv" in piece.markup_in and not self._in_quotes else as_one_value(piece)
                )
            elif piece.is_markup:
                for token in filter(None, self._marks.split(piece.text)):
                    self._add_markup(token)
            else:
                if piece.text and not self._cell.removeprefix('"' * self._is_quoted).strip():
                    self._starts_with_data = True
                self._has_data = True
                self._cell += piece.text.replace('"', '""') if self._is_quoted else piece.text

    def _add_markup(self, token: str) -> None:
        if token in self._ends and not self._in_quotes:
            self.end_cell(token)
            return
        if token == '"' and (self._is_quoted or not (self._cell or self._has_data)):
            self._is_quoted, self._in_quotes = True, not self._in_quotes
        self._cell += token

    def end_cell(self, end: str) -> None:
        cell, ends_row = self._cell, end != self._ends[0]
        if self._has_data:
            if self._is_quoted:
                cell = cell[1:].removesuffix('"')
            if self._starts_with_data:
                cell = as_plain_text(cell)
            if self._is_quoted:
                cell = f'"{cell}"'
            # Readers skip a blank line, so a row of one empty cell needs quotes too.
            elif self._needs_quotes.search(cell) or (not cell and self._starts_row and ends_row):
                cell = '"' + cell.replace('"', '""') + '"'
        self.written += (cell, end)
        self._starts_row = ends_row
        self._start_cell()
