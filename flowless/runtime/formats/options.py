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
    """How the content is written. Each setting but `maxBytes` is as for the `file` source.

    charset: In place of the one that the content declares.
    skipLines: Lines to pass over first.
    delimiter: Between the cells of CSV.
    quoting: Whether CSV has quoted cells.
    columns: The columns' names, where there is no header.
    totalsRow: What becomes of a row of totals.
    sheet: The name of a workbook's sheet.
    recordPath: The XML elements that make up the list.
    lists: The XML elements that are always lists.
    entries: Which files of a zip are read.
    maxBytes: What compressed content may expand to.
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
