"""The settings with which a source or a block says how its messages are written."""

from __future__ import annotations

from typing import Annotated, Literal

from flowless.runtime.definitions import Setting, Settings
from flowless.runtime.formats.reading import MAX_EXPANDED_BYTES

Format = Annotated[
    Literal["json", "text", "bytes", "lines", "csv", "jsonl", "xml", "xlsx", "form"] | None,
    Setting(fixed=True),
]
FileFormat = Annotated[
    Literal["whole", "json", "text", "bytes", "lines", "csv", "jsonl", "xml", "xlsx"], Setting(fixed=True)
]


class FormatOptions(Settings):
    """These settings say more about how content in the given `format` is written.

    charset: The text is read in this charset, such as `windows-1252`, whichever one the content declares.
        A byte order mark always decides.
    skipLines: This many lines are passed over first, such as a title above the header.
    delimiter: This character stands between the cells of CSV. By default, `,`, `;`, tab or `|` is detected,
        or read from a `sep=` line.
    quoting: With `false`, a quote in CSV is an ordinary character, as in many tab-separated files.
    columns: These are the names of the columns, for a table that has no header.
    totalsRow: It says what becomes of a row that holds only a label such as `Total`, and numbers. With
        `fail`, that row is an error.
    sheet: The workbook's sheet with this name is read. It is needed if several sheets have rows.
    recordPath: Each XML element whose path ends so, such as `orders/order`, becomes a record in the list.
    lists: These XML elements are lists even where there is only one.
    entries: The files of a zip that match this pattern, such as `*.xml`, are read. It is needed if they are
        of several kinds.
    maxBytes: Compressed content that expands to more than this many bytes is refused.
    """

    charset: Annotated[str, Setting(fixed=True)] = ""
    skip_lines: Annotated[int, Setting(least=0)] = 0
    delimiter: Annotated[str, Setting(fixed=True, least=1, most=1)] = ""
    quoting: bool | None = None
    columns: Annotated[list[str] | None, Setting(fixed=True, least=1)] = None
    totals_row: Annotated[Literal["fail", "skip", "keep"], Setting(fixed=True)] = "fail"
    sheet: str = ""
    record_path: Annotated[str, Setting(fixed=True)] = ""
    lists: Annotated[list[str] | None, Setting(fixed=True)] = None
    entries: str = ""
    max_bytes: Annotated[int, Setting(least=1)] = MAX_EXPANDED_BYTES
