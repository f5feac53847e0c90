"""Reads an input in a format, through the gzip or zip file that it may be."""

from __future__ import annotations

from flowless.runtime.definitions import Settings
from flowless.runtime.errors import FlowError
from flowless.runtime.formats.inflating import GZIP
from flowless.runtime.formats.inputs import Input, TooLarge
from flowless.runtime.formats.records import ZIP, Layout, Unreadable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

MAX_EXPANDED_BYTES = 8 << 20
"""For a message, unless its `maxBytes` says otherwise."""
_LEAST_RECORD_BYTES = 32
"""What a record counts for at least. A row of two bytes takes 200 in memory."""


def unpack(file: Input, layout: Layout) -> dict[int, Callable[[], Input]]:
    """What opens each of the files that it holds, by number. A plain file holds itself."""
    start = file.read(0, 4) if layout.reader.opens_archives else b""
    if not start.startswith((GZIP, *ZIP)):
        return {0: lambda: file}

    from flowless.runtime.formats import archives

    if start.startswith(GZIP):
        return {0: lambda: archives.open_gzip(file)}
    archive = archives.open_zip(file)
    if not archives.is_workbook(archive):
        return archives.entries_of(file, archive, layout.entries)
    if not layout.reader.reads_workbooks:
        raise FlowError(f'{file.name} is a workbook or another Office file; "format: xlsx" reads a workbook')
    return {0: lambda: file}


def read_body(file: Input, layout: Layout) -> tuple[Any, bool]:
    """A document's value or a list of records, and whether that is raw content. Raises FlowError."""
    entries = list(unpack(file, layout).values())
    if layout.reader.is_document:
        if len(entries) > 1:
            raise FlowError(f'{file.name} holds {len(entries)} documents; choose one with "entries"')
        document = layout.reader(entries[0](), layout)
        return next(iter(document))[1], document.is_raw
    found = []
    most = file.max_bytes // _LEAST_RECORD_BYTES
    for open_entry in entries:
        (entry := open_entry()).check()
        records = layout.reader(entry, layout)
        is_packed = entry.is_compressed or records.reads_workbooks
        for line, record in records:
            if type(record) is Unreadable:
                raise records.fault(line, record.reason)
            found.append(record)
            if is_packed and len(found) > most:
                raise TooLarge(
                    f'{file.name} expands to more than {most:,} records; raise "maxBytes" to read it'
                )
    return found, False


class Decoder(Settings):
    """Reads the messages of a source, or the answers of a block, that has a `format`."""

    layout: Layout
    name: str
    """What errors call the content."""
    max_bytes: int = MAX_EXPANDED_BYTES

    def __call__(self, data: bytes, content_type: str = "") -> tuple[Any, bool]:
        """The body, and whether it is raw content. Raises FlowError."""
        file = Input.of(self.name, data, self.max_bytes)
        file.content_type = content_type
        return read_body(file, self.layout)
