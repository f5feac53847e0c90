"""The bytes that a codec reads: a file, a message's body, or an entry of an archive."""

from __future__ import annotations

from flowless.runtime.errors import FlowError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    Fetch = Callable[[int, int], bytes]
    """Gives so many bytes from an offset, or those that are left."""

CHUNK_BYTES = 1 << 20
MAX_WHOLE_BYTES = 33_554_432


class TooLarge(FlowError):
    """Input that is past `maxBytes`."""


class Input:
    """Each chunk is a request of its own, since S3 drops a connection that a slow flow leaves idle."""

    def __init__(self, name: str, fetch: Fetch, size: int | None, max_bytes: int, max_expanded: int) -> None:
        self.name = name
        """As errors give it."""
        self.size = size
        """None for a gzip file's content, which does not state it."""
        self.max_bytes = max_bytes
        """The most that may be held in memory."""
        self.max_expanded = max_expanded
        self.entry = ""
        """Its name in a zip file."""
        self.content_type = ""
        self.is_compressed = False
        self._fetch = fetch
        self._chunks: dict[int, bytes] = {}

    @classmethod
    def of(cls, name: str, data: bytes, max_bytes: int) -> Input:
        limit = max(max_bytes, len(data))
        return cls(name, lambda start, length: data[start : start + length], len(data), limit, limit)

    def read(self, start: int, length: int) -> bytes:
        pieces = []
        while length > 0:
            index, skipped = divmod(start, CHUNK_BYTES)
            if not (piece := self._chunk(index)[skipped : skipped + length]):
                break
            pieces.append(piece)
            start, length = start + len(piece), length - len(piece)
        return b"".join(pieces)

    def read_all(self) -> bytes:
        if self.size is None:
            data = self.read(0, self.max_bytes + 1)
            if len(data) > self.max_bytes:
                raise self.too_large(self.max_bytes)
            return data
        check_size(self.name, self.size, self.max_bytes)
        return self._chunk(0) if self.size <= CHUNK_BYTES else self._fetch(0, self.size)

    def check(self) -> None:
        """Inflate it all and keep nothing, so that damage or a passed limit shows before any record does."""
        position = 0
        while self.is_compressed and self.read(position, 1):
            position += CHUNK_BYTES

    def too_large(self, limit: int) -> TooLarge:
        return TooLarge(f'{self.name} expands to more than {limit:,} bytes; raise "maxBytes" to read it')

    def _chunk(self, index: int) -> bytes:
        if index not in self._chunks:
            start = index * CHUNK_BYTES
            length = CHUNK_BYTES if self.size is None else min(CHUNK_BYTES, self.size - start)
            if length <= 0:
                return b""
            # The one before stays, so that a short step back does not inflate a file from its start.
            self._chunks = dict(list(self._chunks.items())[-1:])
            self._chunks[index] = self._fetch(start, length)
        return self._chunks[index]


def check_size(name: str, size: int, limit: int) -> None:
    if size > limit:
        raise TooLarge(f'"{name}" has {size:,} bytes, and maxBytes is {limit:,}')
