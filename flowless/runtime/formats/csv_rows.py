"""Reads CSV, with its delimiter and header found as a person would find them."""

from __future__ import annotations

import csv
import re
from collections import Counter
from itertools import islice

from flowless.runtime.errors import FlowError
from flowless.runtime.formats import headers
from flowless.runtime.formats.lines import BLANK, Lines
from flowless.runtime.formats.records import MAX_RECORD_CHARS, Unreadable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from flowless.runtime.formats.inputs import Input
    from flowless.runtime.formats.records import Layout

_DELIMITERS = ",;\t|"
_OFTEN_UNQUOTED = "\t|"
_SHORT_TAIL = 10_000
_NO_QUOTING = 'if quotes are ordinary characters in this file, set "quoting" to false'
_MAY_NOT_BE_DATA = frozenset(["", *BLANK, *headers.TOTALS_STARTS])
"""A row that starts otherwise is neither blank nor a row of totals."""


class CsvRows(Lines):
    def __init__(self, file: Input, layout: Layout) -> None:
        super().__init__(file, layout)
        csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_CHARS))
        hint = re.fullmatch(r'"?sep=(.)"?\s*', self._next_line())
        if hint:
            next(self.numbered())
        self._delimiter = layout.delimiter or (hint[1] if hint else self._detect_delimiter())
        self._spaced = False
        self._header: list[str] = []
        self._names = layout.columns or []
        if not self._names:
            self._read_header()

    def __iter__(self) -> Iterator[tuple[int, Any]]:
        names, header = self._names, self._header
        width = len(names) if all(names) else -1
        checks_quotes = self.layout.quoting is None and self._delimiter in _OFTEN_UNQUOTED
        for line, cells in self._rows(self._delimiter, self._spaced):
            if isinstance(cells, Unreadable):
                yield line, cells
                continue
            if checks_quotes and self.line > line:
                self._check_quotes(line, cells)
            if len(cells) == width and cells[0][:1] not in _MAY_NOT_BE_DATA and cells != header:
                yield line, dict(zip(names, cells))  # noqa: B905
            elif (record := self._unusual(cells)) is not None:
                yield line, record

    def _unusual(self, cells: list[str]) -> dict[str, str] | Unreadable | None:
        names, totals = self._names, self.layout.totals_row
        # Exports repeat the header on each page, or when they are joined.
        if _is_blank(cells) or cells == self._header:
            return None
        if totals != "keep" and headers.is_totals(cells, self._has_only_blanks_left):
            return Unreadable(headers.TOTALS, self._delimiter.join(cells)) if totals == "fail" else None
        if len(cells) == len(names) and all(names):
            return dict(zip(names, cells, strict=True))
        if any(names[len(cells) :]) or not _is_blank(cells[len(names) :]):
            needed = max((index for index, name in enumerate(names, 1) if name), default=0)
            reason = f"the row has {len(cells)} cells, and there are {needed} columns"
            return Unreadable(reason, self._delimiter.join(cells))
        pairs = enumerate(zip(names, cells, strict=False), 1)
        return {name or f"column{at}": cell for at, (name, cell) in pairs if name or cell}

    def _check_quotes(self, line: int, cells: list[str]) -> None:
        """Without quoting, a cell that starts with a quote would swallow the rows up to the next quote."""
        each = len(self._names) - 1
        if each and self._delimiter.join(cells).count(self._delimiter) == each * (self.line - line + 1):
            reason = f"a quote joins lines {line} to {self.line}, each of which looks like a whole row"
            raise self.fault(line, f"{reason}; {_NO_QUOTING}, and else to true")

    def _rows(self, delimiter: str, spaced: bool) -> Iterator[tuple[int, list[str] | Unreadable]]:
        quoting: Any = csv.QUOTE_NONE if self.layout.quoting is False else csv.QUOTE_MINIMAL
        reader = csv.reader(
            self.texts(), delimiter=delimiter, skipinitialspace=spaced, quoting=quoting, strict=True
        )
        before = self.line
        while True:
            try:
                for cells in reader:
                    line, self.line = self.line + 1, before + reader.line_num
                    yield line, cells
                return
            except UnicodeError:
                raise self.undecodable(before + reader.line_num + 1) from None
            except csv.Error as error:
                line = self.line + 1
                if before + reader.line_num > line or "expected after" not in str(error):
                    reason = f"a quote that opens in this row is never closed; {_NO_QUOTING}"
                    raise self.fault(line, reason) from None
                self.line = line
                start = self._ends[line - 1 - self._lines_before]
                text = self.file.read(start, self.offset - start).decode(self.codec, "replace")
                reason = f'text follows a closing quote; write a quote as "", or {_NO_QUOTING}'
                yield line, Unreadable(reason, text)

    def _filled_rows(self, delimiter: str) -> Iterator[tuple[int, list[str] | Unreadable]]:
        rows = self._rows(delimiter, spaced=True)
        return (row for row in rows if isinstance(row[1], Unreadable) or not _is_blank(row[1]))

    def _next_line(self) -> str:
        place = self.offset, self.line
        _, text = next(self.numbered(), (0, ""))
        self.seek(*place)
        return text

    def _peek(self, delimiter: str) -> list[tuple[int, list[str]]]:
        """The next rows, as far as they make sense with this delimiter."""
        place, rows = (self.offset, self.line), []
        try:
            for line, cells in islice(self._filled_rows(delimiter), headers.SAMPLE_ROWS):
                if isinstance(cells, Unreadable):
                    break
                rows.append((line, cells))
        except FlowError as error:
            # The reader meets a mistake again when it gets there. A failed request is none.
            if not error.text.startswith(f"{self.file.name}:"):
                raise
        self.seek(*place)
        return rows

    def _read_header(self) -> None:
        sample, start = self._peek(self._delimiter), self.offset
        line, cells = next(self._filled_rows(self._delimiter), (0, []))
        if isinstance(cells, Unreadable):
            raise self.fault(line, cells.reason)
        text = self.file.read(start, self.offset - start).decode(self.codec, "replace")
        last_line = re.split("[\r\n]", text.rstrip("\r\n"))[-1]
        self._spaced = 0 < last_line.count(f"{self._delimiter} ") >= len(cells) - 1
        self._header = cells
        self._names = [cell.strip(BLANK) for cell in cells]
        if problem := headers.header_problem(self._names, sample[1:]):
            raise self.fault(line, problem)

    def _detect_delimiter(self) -> str:
        """The one that splits the most of the first rows into the same number of cells."""
        scores = {}
        for delimiter in _DELIMITERS:
            widths = [len(cells) for _, cells in self._peek(delimiter)]
            width, rows = max(Counter(widths).items(), key=lambda pair: pair[::-1], default=(0, 0))
            if widths and widths[0] > 1:
                scores[delimiter] = widths.count(widths[0])
            elif width > 1 and rows > len(widths) / 2 and delimiter != ",":
                # The first rows may be a title, whose commas would otherwise decide.
                scores[delimiter] = rows
        best = [delimiter for delimiter, score in scores.items() if score == max(scores.values())]
        if len(best) > 1:
            choices = " or ".join(map(repr, best))
            raise self.fault(self.line + 1, f'the cells may be split by {choices}; set "delimiter"')
        return best[0] if best else ","

    def _has_only_blanks_left(self) -> bool:
        tail = self.file.read(self.offset, _SHORT_TAIL + 1)
        blanks = f'{BLANK}{self._delimiter}"'
        return len(tail) <= _SHORT_TAIL and not tail.decode(self.codec, "replace").strip(blanks)


def _is_blank(cells: list[str]) -> bool:
    return not "".join(cells).strip(BLANK)
