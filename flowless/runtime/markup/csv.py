"""Data in CSV. A cell that holds some is quoted if it needs to be, and is never a formula."""

from __future__ import annotations

import re

from flowless.runtime.markup.pieces import DATA, GROUP, Piece, Unwritable, as_one_value, text_piece
from flowless.runtime.values import to_text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any

_DELIMITERS = ",;\t|"
_FORMULA = re.compile(r"[\t\r]|\s*[-+=@]")
_NUMBER = re.compile(r"[-+]?[0-9]+([.,][0-9]+)*([eE][-+]?[0-9]+)?")


def write_csv(pieces: list[Piece]) -> str:
    writer = _Writer(_delimiter(pieces))
    writer.add(pieces)
    writer.end_cell("")
    return "".join(writer.written)


def write_rows(value: list[Any] | dict[str, Any], delimiter: str) -> str:
    """Maps go under a header of all their keys, and lists as they are. Null is an empty cell."""
    rows = value if isinstance(value, list) else [value]
    if rows and all(type(row) is dict for row in rows):
        names = list({name: None for row in rows for name in row})
        rows = [names, *([row.get(name) for name in names] for row in rows)]
    elif not all(type(row) is list for row in rows):
        raise Unwritable("CSV is written from a list of maps, or a list of lists")
    writer = _Writer(delimiter)
    for row in rows:
        for number, cell in enumerate(row, 1):
            writer.add([text_piece("" if cell is None else to_text(cell), DATA)])
            writer.end_cell("\r\n" if number == len(row) else delimiter)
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
        # A spreadsheet may split at another delimiter than the file's.
        self._needs_quotes = re.compile(f'["\r\n,;\t{delimiter}]')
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
            if self._starts_with_data and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell):
                cell = f"'{cell}"
            if self._is_quoted:
                cell = f'"{cell}"'
            # Readers skip a blank line, so a row of one empty cell needs quotes too.
            elif self._needs_quotes.search(cell) or (not cell and self._starts_row and ends_row):
                cell = '"' + cell.replace('"', '""') + '"'
        self.written += (cell, end)
        self._starts_row = ends_row
        self._start_cell()
