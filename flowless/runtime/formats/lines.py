"""Text that is read line by line: `lines` and `jsonl`."""

from __future__ import annotations

import codecs
from functools import partial
from itertools import accumulate, chain, islice

from flowless.runtime.formats.charsets import LENIENT, encoding_of, undecodable
from flowless.runtime.formats.records import MAX_RECORD_CHARS, Records, Unreadable
from flowless.runtime.values import from_json

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator
    from typing import Any

    from flowless.runtime.errors import FlowError
    from flowless.runtime.formats.inputs import Input
    from flowless.runtime.formats.records import Layout

BLANK = " \t\r\n\x1a\ufeff\xa0"
BLOCK_BYTES = 1 << 15


class Lines(Records):
    can_seek = True

    def __init__(self, file: Input, layout: Layout) -> None:
        super().__init__(file, layout)
        self.refuse_binary()
        self.codec, start = encoding_of(file.read(0, 4), self.charset)
        self.seek(start, 0)
        for _ in islice(self.numbered(), layout.skip_lines):
            pass

    def __iter__(self) -> Iterator[tuple[int, Any]]:
        return ((line, text.rstrip("\r\n")) for line, text in self.numbered() if text.strip(BLANK))

    @property
    def offset(self) -> int:
        return self._ends[self.line - self._lines_before]

    def seek(self, offset: int, line: int) -> None:
        self._ends = [offset]
        """Where the block in hand starts, and where each of its lines ends."""
        self.line = self._lines_before = line

    def is_at_end(self) -> bool:
        return self.offset == self.file.size

    def numbered(self) -> Iterator[tuple[int, str]]:
        try:
            for self.line, text in enumerate(self.texts(), self.line + 1):  # noqa: B020
                yield self.line, text
        except UnicodeError:
            raise self.undecodable(self.line + 1) from None

    def undecodable(self, line: int) -> FlowError:
        return undecodable(f"{self.file.name}:{line}", self.codec)

    def texts(self) -> Iterator[str]:
        """The lines ahead. The caller keeps `line` up to date. Bad bytes raise UnicodeError at their line."""
        return chain.from_iterable(self._blocks())

    def _blocks(self) -> Iterator[Iterable[str]]:
        """Many lines at a time, so that splitting, measuring and decoding them all run in C."""
        codec, offset, line = self.codec, self.offset, self.line
        is_wide = codec.startswith(("utf-16", "utf-32"))
        # A line break cannot be found in the bytes of UTF-16, so that is turned into UTF-8 first.
        wide = codecs.getincrementaldecoder(codec)("surrogatepass") if is_wide else None
        narrow = "utf-8" if wide else codec
        decode = bytes.decode if narrow == "utf-8" else partial(str, encoding=narrow, errors=LENIENT)
        position, rest, record_start = offset, b"", offset
        while True:
            data = self.file.read(position, max(BLOCK_BYTES, len(rest)))
            position += len(data)
            more = wide.decode(data, not data).encode("utf-8", "surrogatepass") if wide else data
            lines = (rest + more).splitlines(keepends=True)
            if self.line >= self._lines_before:
                record_start = self.offset
            if lines and _is_too_long(lines[0], narrow):
                raise self.fault(line + 1, f"the line has {MAX_RECORD_CHARS:,} characters or more")
            if offset - record_start > 4 * MAX_RECORD_CHARS:
                raise self.fault(self.line + 1, f"the row has {MAX_RECORD_CHARS:,} characters or more")
            # The last line may go on in the next block.
            rest = lines.pop() if data and lines else b""
            if lines:
                sizes = map(partial(_size_in, codec) if wide else len, lines)
                self._lines_before, self._ends = line, list(accumulate(sizes, initial=offset))
                offset, line = self._ends[-1], line + len(lines)
                yield map(decode, lines)
            if not data:
                return


def _is_too_long(line: bytes, codec: str) -> bool:
    return len(line) >= MAX_RECORD_CHARS and len(line.decode(codec, "replace")) >= MAX_RECORD_CHARS


def _size_in(codec: str, line: bytes) -> int:
    return len(line.decode("utf-8", "surrogatepass").encode(codec, "surrogatepass"))


class JsonLines(Lines):
    def __iter__(self) -> Iterator[tuple[int, Any]]:
        for line, text in self.numbered():
            if not (text := text.strip(BLANK)):
                continue
            try:
                record = from_json(text)
            except ValueError as error:
                if text in ("[", "{", "[{"):
                    raise self.fault(
                        line, "this JSON spans lines, and JSON Lines has one value on each"
                    ) from None
                record = Unreadable(f"the line is not JSON: {getattr(error, 'msg', error)}", text)
            yield line, record
