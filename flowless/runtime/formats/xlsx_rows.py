"""Reads a sheet of an Excel workbook, row by row.

openpyxl reads the workbook's structure, its styles and each cell. Its own loop over a sheet keeps a part of
every row, and has no limits, so the rows are handed to it from here.
"""

from __future__ import annotations

import re
import warnings
from datetime import date, datetime, time, timedelta
from io import BytesIO
from itertools import chain, islice
from xml.etree.ElementTree import ParseError, TreeBuilder, XMLParser

from openpyxl.reader.excel import ExcelReader
from openpyxl.styles.stylesheet import apply_stylesheet
from openpyxl.worksheet._reader import FORMULA_TAG, VALUE_TAG, WorkSheetParser
from openpyxl.xml.constants import SHARED_STRINGS, SHEET_MAIN_NS

from flowless.runtime.errors import FlowError
from flowless.runtime.formats import archives, headers
from flowless.runtime.formats.inputs import Input, check_size
from flowless.runtime.formats.lines import BLANK
from flowless.runtime.formats.records import MAX_RECORD_CHARS, OLD_OFFICE, ZIP, Records, Unreadable
from flowless.runtime.values import EXPONENT_FORM_FROM, to_text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any
    from xml.etree.ElementTree import Element

    from flowless.runtime.formats.records import Layout

    Row = tuple[int, list[Any] | Unreadable]

_MAX_COLUMNS = 16_384
_MAX_TAGS = 300_000
"""In a row, or in a part that is read whole. Excel allows 65,490 styles."""
_BLOCK_BYTES = 1 << 15
_EMPTY_ZIP = ZIP[1] + bytes(18)
_TEXT, _RUN = (f"{{{SHEET_MAIN_NS}}}{name}" for name in "tr")
_ESCAPE = re.compile("_x([0-9A-Fa-f]{4})_")
_MISREAD = (ArithmeticError, AttributeError, LookupError, OSError, ParseError, TypeError, ValueError)
"""What openpyxl raises for a part that is not as it expects."""

# It warns of each feature that it would drop if it saved the workbook.
warnings.filterwarnings("ignore", module="openpyxl")


class _Parts:
    """The workbook's zip, as openpyxl uses one, under limits."""

    def __init__(self, file: Input) -> None:
        self._file = file
        self._zip = archives.open_zip(file)
        self.namelist = self._zip.namelist

    def open(self, name: str) -> Input:
        return archives.open_entry(self._file, self._zip, self._zip.getinfo(name))

    def read(self, name: str) -> bytes:
        data = self._checked(self.open(name).read_all())
        if data.count(b"<") > _MAX_TAGS:
            raise FlowError(f"{self._file.name}: {name} has more than {_MAX_TAGS:,} tags")
        return data

    def children(self, name: str, *parents: str) -> Iterator[Element]:
        """Those of the element at that path below the root. Only a block's worth is held at once."""
        part, builder = self.open(name), TreeBuilder()
        top, parser = builder.start("", {}), XMLParser(target=builder)
        path = "/".join(["*", *(f"{{{SHEET_MAIN_NS}}}{parent}" for parent in parents)])
        position = last_given = tags = 0
        holder, tail = None, b""
        while data := part.read(position, _BLOCK_BYTES):
            position, tail = position + len(data), self._checked(tail + data)[-8:]
            parser.feed(data)
            tags += data.count(b"<")
            if holder is None:
                holder = top.find(path)
            if holder is not None and parents and top[0][-1] is not holder:
                break
            if holder is not None and len(holder) > 1:
                yield from holder[:-1]
                del holder[:-1]
                last_given, tags = position, 0
            if position - last_given > MAX_RECORD_CHARS or tags > _MAX_TAGS:
                limits = f"{MAX_RECORD_CHARS:,} bytes or {_MAX_TAGS:,} tags"
                raise FlowError(f"{part.name} has a row or a text of more than {limits}")
        else:
            parser.close()
            if holder is None:
                raise ValueError(f"{name} is not in SpreadsheetML")
        yield from holder

    def _checked(self, data: bytes) -> bytes:
        if b"<!DOCTYPE" in data or b"\0" in data:
            raise FlowError(
                f"{self._file.name} has a part with a DOCTYPE or in UTF-16, which Excel never writes"
            )
        return data


class XlsxRows(Records):
    reads_workbooks = True

    def __init__(self, file: Input, layout: Layout) -> None:
        if file.is_compressed:
            # A zip is read from its end, which another archive cannot give without inflating all before.
            packed, file = file, Input.of(file.name, file.read_all(), file.max_bytes)
            file.entry, file.max_expanded = packed.entry, packed.max_expanded
        super().__init__(file, layout)
        if not (start := file.read(0, 4)).startswith(ZIP):
            what = "an .xls or encrypted workbook" if start == OLD_OFFICE else "not a workbook"
            raise FlowError(f"{file.name} is {what}; save it as .xlsx, without a password")
        self._parts = _Parts(file)
        try:
            part = self._open_workbook()
        except _MISREAD as error:
            raise self._misread(error) from None
        self._skip_to = layout.skip_lines
        rows = self._read_rows(part)
        self._header: list[Any] = []
        self._names = list(layout.columns or ())
        if not self._names and (sample := list(islice(rows, headers.SAMPLE_ROWS))):
            self._read_header(sample)
            rows = chain(sample[1:], rows)
        elif self._names and (sample := list(islice(rows, headers.SAMPLE_ROWS))):
            # The table starts further right if its cells do not fit under the names from the first column.
            filled = [cells for _, cells in sample if not isinstance(cells, Unreadable)]
            spare = max(map(len, filled), default=0) - len(self._names)
            self._names[:0] = [""] * min(_margin(filled), spare)
            rows = chain(sample, rows)
        self._rows = _with_last(rows)

    def __iter__(self) -> Iterator[tuple[int, Any]]:
        self._skip_to = max(self._skip_to, self.line)
        names, totals = self._names, self.layout.totals_row
        width = len(names) if all(names) else -1
        for line, cells, is_last in self._rows:
            if line <= self.line:
                continue
            self.line = line
            if isinstance(cells, Unreadable):
                yield line, cells
                continue
            # Cells can share a text, so the size of the sheet's XML does not bound that of its rows.
            self._offset += len(cells) + sum([len(cell) for cell in cells if type(cell) is str])
            if self._offset > self.file.max_expanded:
                raise self.file.too_large(self.file.max_expanded)
            if cells == self._header:
                continue
            cells += [None] * (len(names) - len(cells))
            label = next(cell for cell in cells if cell is not None)
            may_be_totals = (
                totals != "keep" and type(label) is str and label.lstrip()[:1] in headers.TOTALS_STARTS
            )
            if may_be_totals and headers.is_totals(_texts(cells), is_last.__bool__):
                if totals == "fail":
                    yield line, Unreadable(headers.TOTALS, ",".join(_texts(cells)))
            elif len(cells) == width:
                yield line, dict(zip(names, cells, strict=True))
            else:
                pairs = enumerate(zip(names + [""] * (len(cells) - len(names)), cells, strict=True), 1)
                yield (
                    line,
                    {name or f"column{at}": cell for at, (name, cell) in pairs if name or cell is not None},
                )

    def _misread(self, error: Exception) -> FlowError:
        advice = 'save it as an "Excel Workbook (.xlsx)", not as .ods, .xlsb or Strict Open XML'
        return FlowError(f"{self.file.name} cannot be read as a workbook ({str(error)[:200]}); {advice}")

    def _open_workbook(self) -> str:
        """Gives the part that holds the sheet."""
        reader = ExcelReader(BytesIO(_EMPTY_ZIP), read_only=True, data_only=True, keep_links=False)
        reader.archive, reader.valid_files = self._parts, self._parts.namelist()
        reader.read_manifest()
        reader.read_workbook()
        book = reader.wb
        apply_stylesheet(self._parts, book)
        strings: list[str] = []
        if found := reader.package.find(SHARED_STRINGS):
            part = self._parts.open(found.PartName[1:])
            check_size(part.name, part.size or 0, self.file.max_bytes)
            strings = [_shared_text(item) for item in self._parts.children(part.entry)]
        self._cells = WorkSheetParser(
            None, strings, True, book.epoch, book._date_formats, book._timedelta_formats
        )
        # A style's number is 164 more than its place among the workbook's own formats.
        own = {
            164 + index: len(code)
            for index, code in enumerate(book._number_formats)
            if re.fullmatch("00+", code)
        }
        self._padded = {
            index: own[style.numFmtId]
            for index, style in enumerate(book._cell_styles)
            if style.numFmtId in own
        }
        sheets = [pair for pair in reader.parser.find_sheets() if pair[1].Type.endswith("/worksheet")]
        if not sheets:
            raise ValueError("it lists no sheet")
        return self._choose({sheet.name: (link.target, sheet.state) for sheet, link in sheets})

    def _choose(self, sheets: dict[str, tuple[str, str]]) -> str:
        if wanted := self.layout.sheet:
            names = [name for name in sheets if name.strip().casefold() == wanted.strip().casefold()]
            if not names:
                raise FlowError(f'{self.file.name} has no sheet "{wanted}"; it has {_listed(list(sheets))}')
            return sheets[names[0]][0]
        names = [name for name, (_, state) in sheets.items() if state == "visible"] or list(sheets)
        if len(names) > 1:
            names = [name for name in names if self._has_values(sheets[name][0])] or names[:1]
        if len(names) > 1:
            raise FlowError(f'{self.file.name} has rows in {_listed(names)}; choose one with "sheet"')
        return sheets[names[0]][0]

    def _has_values(self, part: str) -> bool:
        return any(len(cell) for row in self._parts.children(part, "sheetData") for cell in row)

    def _read_header(self, sample: list[Row]) -> None:
        line, cells = sample[0]
        if isinstance(cells, Unreadable):
            raise self.fault(line, cells.reason)
        self._header, self._names = cells, [text.strip(BLANK) for text in _texts(cells)]
        below = [(at, _texts(row)) for at, row in sample[1:] if not isinstance(row, Unreadable)]
        margin = _margin([cells, *(row for _, row in below)])
        if problem := headers.header_problem(self._names[margin:], [(at, row[margin:]) for at, row in below]):
            raise self.fault(line, problem)

    def _read_rows(self, part: str) -> Iterator[Row]:
        """Those that are not blank."""
        line = 0
        try:
            for element in self._parts.children(part, "sheetData"):
                line = max(int(element.get("r", 0)), line + 1)
                if line > self._skip_to and (cells := self._read_cells(element)):
                    yield line, cells
        except _MISREAD as error:
            raise self._misread(error) from None

    def _read_cells(self, row: Element) -> list[Any] | Unreadable:
        values: list[Any] = []
        parser, padded, is_blank = self._cells, self._padded, True
        parser.col_counter = 0
        for element in row:
            cell = parser.parse_cell(element)
            value, column = cell["value"], cell["column"]
            if value is None or value == "":
                if _is_uncalculated(element):
                    reason = (
                        f"the formula in column {column} has no saved result; open the workbook and save it"
                    )
                    return Unreadable(reason, f"={element.findtext(FORMULA_TAG)}")
                continue
            if type(value) is str:
                value = _unescaped(value) if "_x" in value else value
                is_blank = is_blank and not value.strip(BLANK)
            else:
                is_blank = False
                if type(value) is not int:
                    value = _json_value(value)
                if type(value) is int and cell["style_id"] in padded:
                    value = str(value).zfill(padded[cell["style_id"]])
            if column != len(values) + 1:
                if not len(values) < column <= _MAX_COLUMNS:
                    raise ValueError(f"a cell's column, {column}, is out of place")
                values += [None] * (column - len(values) - 1)
            values.append(value)
        return [] if is_blank else values


def _margin(rows: list[list[Any]]) -> int:
    """How many empty columns lie to the left of the table."""
    return min((next(at for at, cell in enumerate(row) if cell not in (None, "")) for row in rows), default=0)


def _with_last(rows: Iterator[Row]) -> Iterator[tuple[int, list[Any] | Unreadable, bool]]:
    row = next(rows, None)
    while row:
        following = next(rows, None)
        yield *row, following is None
        row = following


def _is_uncalculated(cell: Element) -> bool:
    """Libraries write formulas without results. One whose result is empty text has the type `str`."""
    return cell.find(FORMULA_TAG) is not None and cell.get("t") != "str" and not cell.findtext(VALUE_TAG)


def _shared_text(item: Element) -> str:
    """Its runs of formatted text, without the phonetic guide."""
    return "".join(
        [
            (each.text if each.tag == _TEXT else each.findtext(_TEXT)) or ""
            for each in item
            if each.tag in (_TEXT, _RUN)
        ]
    )


def _unescaped(text: str) -> str:
    text = _ESCAPE.sub(lambda found: chr(int(found[1], 16)), text)
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _json_value(value: float | date | time | timedelta) -> Any:
    if isinstance(value, float):
        if value - value != 0:
            raise ValueError(f"a cell holds {value}")
        return int(value) if value.is_integer() and abs(value) < EXPONENT_FORM_FROM else value
    if isinstance(value, timedelta):
        return f"{_json_value(value.total_seconds())}s"
    if isinstance(value, datetime | time):
        text = value.isoformat(timespec="milliseconds" if value.microsecond else "seconds")
        return text.removesuffix("T00:00:00")
    return value.isoformat() if isinstance(value, date) else value


def _texts(cells: list[Any]) -> list[str]:
    return ["" if cell is None else to_text(cell) for cell in cells]


def _listed(names: list[str]) -> str:
    return ", ".join(f'"{name}"' for name in names[:20])
