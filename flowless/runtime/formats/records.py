"""Reads a text file record by record, from its start or from where an earlier reader stopped."""

from __future__ import annotations

import csv
import io
import re
from collections import Counter
from itertools import islice

from flowless.runtime.errors import FlowError
from flowless.runtime.formats import csv_rows
from flowless.runtime.formats.contents import encoding_of, undecodable
from flowless.runtime.values import from_json

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any

    Read = Callable[[int, int], bytes]
    """Gives so many of the file's bytes, from an offset."""

CHUNK_BYTES = 1 << 20
MAX_RECORD_CHARS = 4 << 20

_DELIMITERS = ",;\t|"
_SAMPLE_ROWS = 20
_SHORT_TAIL = 10_000
_NOT_TEXT = {b"PK\x03\x04": "a workbook or a zip", b"\xd0\xcf\x11\xe0": "a workbook", b"\x1f\x8b": "gzipped"}
_BLANK = " \t\r\n\x1a\ufeff\xa0"


class Unreadable:
    """Stands for a record that makes no sense, in a file that can be read on."""

    def __init__(self, reason: str, text: str) -> None:
        self.reason = reason
        self.text = text


class Layout:
    """How files are written, as the user states it."""

    def __init__(
        self,
        format: str,
        charset: str,
        skip_lines: int,
        delimiter: str,
        columns: list[str] | None,
        totals_row: str = "fail",
    ) -> None:
        self.format = format
        self.charset = charset
        self.skip_lines = skip_lines
        self.delimiter = delimiter
        self.columns = columns
        self.totals_row = totals_row


class _Bytes(io.RawIOBase):
    """Each chunk is a request of its own, since S3 drops a connection that a slow flow leaves idle."""

    def __init__(self, read: Read, size: int, offset: int) -> None:
        self._read = read
        self._size = size
        self._offset = offset
        self._chunk = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not self._chunk and self._offset < self._size:
            self._chunk = memoryview(self._read(self._offset, min(CHUNK_BYTES, self._size - self._offset)))
            self._offset += len(self._chunk)
        taken, self._chunk = self._chunk[: len(buffer)], self._chunk[len(buffer) :]
        buffer[: len(taken)] = taken
        return len(taken)


class Records:
    """Raises FlowError for what keeps the rest of the file from being read."""

    def __init__(self, path: str, read: Read, size: int, layout: Layout) -> None:
        self._path = path
        self._layout = layout
        self._size = size
        first = read(0, min(CHUNK_BYTES, size)) if size else b""
        self._read: Read = lambda start, length: first[start:] if start < len(first) else read(start, length)
        for mark, what in _NOT_TEXT.items():
            if first.startswith(mark):
                raise FlowError(f"{path} is {what}, not text; save it as plain {layout.format}")
        self._codec, self.offset = encoding_of(first[:4], layout.charset)
        """Of the first byte after the last record given."""
        self.line = 0
        """How many lines lie before `offset`."""
        self._last_line = ""
        for _ in islice(self._lines(), layout.skip_lines):
            pass
        if layout.format == "csv":
            self._read_header()
        self.header_lines = self.line

    def __iter__(self) -> Iterator[tuple[int, Any]]:
        """Each record, with the line on which it starts. Set `offset` and `line` first, to resume."""
        if self._layout.format == "csv":
            return self._objects()
        texts = ((self.line, text) for text in self._lines() if text.strip(_BLANK))
        if self._layout.format == "jsonl":
            return ((line, self._parse(text)) for line, text in texts)
        return ((line, text.rstrip("\r\n")) for line, text in texts)

    def _lines(self) -> Iterator[str]:
        codec = self._codec
        # Bad bytes are let through to their line, where measuring it finds them.
        errors = "surrogatepass" if codec.startswith(("utf-16", "utf-32")) else "surrogateescape"
        raw = io.BufferedReader(_Bytes(self._read, self._size, self.offset))
        readline = io.TextIOWrapper(raw, codec, errors, newline="").readline
        try:
            while text := readline(MAX_RECORD_CHARS):
                if len(text) == MAX_RECORD_CHARS:
                    raise self._fault(self.line + 1, f"the line has {MAX_RECORD_CHARS:,} characters or more")
                self.offset += len(text.encode(codec))
                self.line += 1
                self._last_line = text
                yield text
        except UnicodeError:
            raise undecodable(f"{self._path}:{self.line + 1}", codec) from None

    def _fault(self, line: int, reason: str) -> FlowError:
        return FlowError(f"{self._path}:{line}: {reason}")

    def _parse(self, text: str) -> Any:
        text = text.strip(_BLANK)
        if text in ("[", "{", "[{"):
            raise self._fault(self.line, "this JSON spans lines, and JSON Lines has one value on each")
        try:
            return from_json(text)
        except ValueError as error:
            return Unreadable(f"the line is not JSON: {getattr(error, 'msg', error)}", text)

    def _rows(self, delimiter: str, spaced: bool = False) -> Iterator[tuple[int, list[str] | Unreadable]]:
        """Those that are not blank."""
        csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_CHARS))
        reader = csv.reader(self._lines(), delimiter=delimiter, skipinitialspace=spaced, strict=True)
        while True:
            line = self.line + 1
            try:
                cells = next(reader, None)
            except csv.Error as error:
                if self.line > line or "expected after" not in str(error):
                    raise self._fault(line, "a quote that opens in this row is never closed") from None
                yield line, Unreadable('text follows a closing quote; write a quote as ""', self._last_line)
                continue
            if cells is None:
                return
            if "".join(cells).strip(_BLANK):
                yield line, cells

    def _peek(self, delimiter: str) -> list[tuple[int, list[str]]]:
        """The next rows, as far as they make sense with this delimiter."""
        place, rows = (self.offset, self.line), []
        try:
            for line, cells in islice(self._rows(delimiter, spaced=True), _SAMPLE_ROWS):
                if isinstance(cells, Unreadable):
                    break
                rows.append((line, cells))
        except FlowError as error:
            # The reader meets a mistake again when it gets there. A failed request is none.
            if not error.text.startswith(f"{self._path}:"):
                raise
        self.offset, self.line = place
        return rows

    def _read_header(self) -> None:
        place = self.offset, self.line
        hint = re.fullmatch(r'"?sep=(.)"?\s*', next(self._lines(), ""))
        if hint is None:
            self.offset, self.line = place
        self._delimiter = self._layout.delimiter or (hint[1] if hint else self._detect_delimiter())
        self._spaced = False
        self._header: list[str] = []
        self._names = self._layout.columns or []
        if self._names:
            return
        sample = self._peek(self._delimiter)
        line, cells = next(self._rows(self._delimiter, spaced=True), (0, []))
        if isinstance(cells, Unreadable):
            raise self._fault(line, cells.reason)
        self._spaced = 0 < self._last_line.count(f"{self._delimiter} ") >= len(cells) - 1
        self._header = cells
        self._names = [cell.strip(_BLANK) for cell in cells]
        if doubt := csv_rows.doubt_about_header(self._names, sample[1:]):
            raise self._fault(line, doubt)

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
            raise self._fault(self.line + 1, f'the cells may be split by {choices}; set "delimiter"')
        return best[0] if best else ","

    def _is_at_end(self) -> bool:
        """Whether no more than blank rows are left."""
        left = self._size - self.offset
        if left > _SHORT_TAIL:
            return False
        tail = self._read(self.offset, left) if left else b""
        return not tail.decode(self._codec, "replace").strip(f'{_BLANK}{self._delimiter}"')

    def _objects(self) -> Iterator[tuple[int, Any]]:
        names, header, totals = self._names, self._header, self._layout.totals_row
        width, all_named = len(names), all(names)
        needed = max((index for index, name in enumerate(names, 1) if name), default=0)
        for line, cells in self._rows(self._delimiter, self._spaced):
            if isinstance(cells, Unreadable):
                yield line, cells
            elif cells == header:
                # Exports repeat it on each page, or when they are joined.
                continue
            elif totals != "keep" and csv_rows.is_totals(cells, self._is_at_end):
                if totals == "fail":
                    yield line, Unreadable(csv_rows.TOTALS, self._delimiter.join(cells))
            elif len(cells) == width and all_named:
                yield line, dict(zip(names, cells, strict=True))
            elif len(cells) < needed or "".join(cells[width:]).strip(_BLANK):
                reason = f"the row has {len(cells)} cells, and there are {needed} columns"
                yield line, Unreadable(reason, self._delimiter.join(cells))
            else:
                pairs = enumerate(zip(names, cells, strict=False), 1)
                yield line, {name or f"column{at}": cell for at, (name, cell) in pairs if name or cell}
