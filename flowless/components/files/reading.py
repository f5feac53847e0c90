"""Reads one version of a file for the `file` source, over as many invocations as it takes."""

from __future__ import annotations

from flowless.components.files.read_ahead import ReadAhead
from flowless.plugin.formats import Input, unpack

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any

    from flowless.components.files.stores import Version
    from flowless.plugin.formats import Layout, Records

MAX_RATIO = 200
"""How many times its own size a compressed file may expand to, if that is more than `maxBytes`."""


class Reader:
    """A place is `offset` and `line`, and for a zip the number of the `entry`."""

    def __init__(
        self, version: Version, fetch: Callable[[int, int], bytes], layout: Layout, max_bytes: int
    ) -> None:
        size = version["size"]
        limit = max(max_bytes, size * MAX_RATIO)
        self.ahead = ReadAhead(fetch, version["size"])
        self._entries = unpack(Input(version["path"], self.ahead.read, size, max_bytes, limit), layout)
        self._layout = layout
        self._records: Records | None = None
        self.entry = 0
        self.is_one_run = layout.reader.is_document and len(self._entries) == 1

    def check_archive(self) -> None:
        """A checksum comes last, so without this, damage would show after its records had run."""
        for open_entry in () if self.is_one_run else self._entries.values():
            open_entry().check()

    @property
    def place(self) -> dict[str, int]:
        assert self._records
        place = {"offset": self._records.offset, "line": self._records.line}
        return {**place, "entry": self.entry} if self.entry else place

    @property
    def is_at_end(self) -> bool:
        return self.entry == next(reversed(self._entries)) and bool(
            self._records and self._records.is_at_end()
        )

    @property
    def is_slow_to_resume(self) -> bool:
        """Whether another reader would have to read all that lies before this place."""
        return bool(self._records and (self._records.file.is_compressed or not self._records.can_seek))

    def is_past(self, place: dict[str, Any]) -> bool:
        own = self.place
        keys = ("entry", "line", "offset")
        return [own.get(key, 0) for key in keys] > [place.get(key, 0) for key in keys]

    def parts(self, place: dict[str, Any]) -> Iterator[Records]:
        """The records of each entry, from that place on."""
        first = place.get("entry", 0)
        for entry in [number for number in self._entries if number >= first]:
            if self._records is None or entry != self.entry:
                self._records, self.entry = self._layout.reader(self._entries[entry](), self._layout), entry
            if entry == first and "offset" in place:
                self._records.seek(place["offset"], place["line"])
            yield self._records
