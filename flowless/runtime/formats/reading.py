"""Reads an input in a format, through the gzip or zip file that it may be."""

from __future__ import annotations

from flowless.runtime.errors import FlowError
from flowless.runtime.formats.inflating import GZIP
from flowless.runtime.formats.inputs import Input
from flowless.runtime.formats.records import ZIP, Unreadable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from flowless.runtime.formats.records import Layout

MAX_EXPANDED_BYTES = 8 << 20
"""For a message, unless its `maxBytes` says otherwise."""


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
    for open_entry in entries:
        records = layout.reader(open_entry(), layout)
        for line, record in records:
            if type(record) is Unreadable:
                raise records.fault(line, record.reason)
            found.append(record)
    return found, False


class Decoder:
    """Reads the messages of a source, or the answers of a block, that has a `format`."""

    def __init__(self, layout: Layout, name: str, max_bytes: int = MAX_EXPANDED_BYTES) -> None:
        self._layout = layout
        self._name = name
        self._max_bytes = max_bytes

    def __call__(self, data: bytes, content_type: str = "") -> tuple[Any, bool]:
        """The body, and whether it is raw content. Raises FlowError."""
        file = Input.of(self._name, data, self._max_bytes)
        file.content_type = content_type
        return read_body(file, self._layout)
