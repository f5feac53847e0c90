"""What every format's reader does, and the settings that it is given."""

from __future__ import annotations

from flowless.runtime.definitions import Settings
from flowless.runtime.errors import FlowError
from flowless.runtime.formats.charsets import charset_of
from flowless.runtime.formats.inflating import GZIP

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence
    from typing import Any

    from flowless.runtime.formats.inputs import Input

MAX_RECORD_CHARS = 4 << 20
ZIP = (b"PK\x03\x04", b"PK\x05\x06")
OLD_OFFICE = b"\xd0\xcf\x11\xe0"

_NOT_TEXT = {
    ZIP[0]: "a workbook or a zip",
    OLD_OFFICE: "an .xls or encrypted workbook",
    GZIP: "gzipped twice",
    b"7z\xbc\xaf": "a 7z archive",
    b"Rar!\x1a": "a RAR archive",
    b"\xfd7zXZ": "compressed with xz",
    b"\x28\xb5\x2f\xfd": "compressed with zstd",
    b"%PDF-": "a PDF",
}


class Unreadable:
    """Stands for a record that makes no sense, in a file that can be read on."""

    def __init__(self, reason: str, text: str) -> None:
        self.reason = reason
        self.text = text


class Layout(Settings):
    """A format's reader, and how the input is written, as the user states it. Generated code makes it."""

    reader: Any
    """A subclass of `Records`."""
    format: str = ""
    charset: str = ""
    skip_lines: int = 0
    delimiter: str = ""
    quoting: bool | None = None
    columns: list[str] | None = None
    totals_row: str = "fail"
    sheet: str = ""
    record_path: str = ""
    lists: Sequence[str] = ()
    entries: str = ""


class Records:
    """Reads from the start, or from where an earlier reader stopped.

    It raises FlowError for what keeps the rest of the input from being read.
    """

    is_document = False
    """Whether the whole input is one value."""
    opens_archives = True
    reads_workbooks = False
    can_seek = False
    """Whether it goes to a place in a plain file without reading what comes before."""
    is_raw = False
    """Whether its record is raw content."""

    def __init__(self, file: Input, layout: Layout) -> None:
        self.file = file
        self.layout = layout
        self.charset = layout.charset or charset_of(file.content_type)
        self.line = 0
        self._offset = 0

    def __iter__(self) -> Iterator[tuple[int, Any]]:
        """Each record, with the line on which it starts."""
        raise NotImplementedError

    @property
    def offset(self) -> int:
        """About how many bytes have been read. With `line`, it is the place after the last record given."""
        return self._offset

    def seek(self, offset: int, line: int) -> None:
        """Go on from a place that lies ahead."""
        self._offset, self.line = offset, line

    def key(self, line: int) -> int | str:
        """What tells the last record given from the input's others."""
        return line

    def is_at_end(self) -> bool:
        """False if that is not known."""
        return False

    def fault(self, line: int, reason: str) -> FlowError:
        return FlowError(f"{self.file.name}:{line}: {reason}")

    def refuse_binary(self) -> None:
        start = self.file.read(0, 264)
        what = next((what for mark, what in _NOT_TEXT.items() if start.startswith(mark)), "")
        if what or start[257:263] == b"ustar\0" or start[257:] == b"ustar  ":
            advice = f"save it as {self.layout.format}, plain or in one zip or gzip file"
            raise FlowError(f"{self.file.name} is {what or 'a tar archive'}, not text; {advice}")
