"""Opens gzip and zip files, which are known by their first bytes."""

from __future__ import annotations

import io
import os
import zlib
from fnmatch import fnmatchcase
from functools import partial
from gzip import BadGzipFile, GzipFile
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile

from flowless.runtime.errors import FlowError
from flowless.runtime.formats.inputs import Input

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import IO, Any
    from zipfile import ZipInfo

MAX_ENTRIES = 10_000
_MAX_DIRECTORY_BYTES = 4 << 20
DAMAGE = (BadGzipFile, BadZipFile, EOFError, NotImplementedError, UnicodeDecodeError, zlib.error)
_LEFT_BY_SYSTEMS = ("thumbs.db", "desktop.ini")


class _Seekable(io.RawIOBase):
    def __init__(self, file: Input) -> None:
        self._file = file
        self._position = 0

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        position = offset + (0, self._position, self._file.size or 0)[whence]
        if position < 0:
            raise OSError("an offset lies before the file's start")
        self._position = position
        return position

    def read(self, size: int = -1) -> bytes:
        # Only a zip's directory is read in one piece, and each line of it becomes an object.
        if size > _MAX_DIRECTORY_BYTES:
            raise _too_many_entries(self._file)
        data = self._file.read(self._position, _MAX_DIRECTORY_BYTES if size < 0 else size)
        self._position += len(data)
        return data


def damaged(name: str, error: Exception) -> FlowError:
    return FlowError(f"{name} is damaged or cut short: {error}")


def _too_many_entries(file: Input) -> FlowError:
    return FlowError(f"{file.name} lists more entries than the limit of {MAX_ENTRIES:,}, or 4 MiB of names")


def _inflated(
    file: Input, name: str, size: int | None, open_stream: Callable[[], IO[bytes] | GzipFile]
) -> Input:
    stream: Any = None

    def fetch(start: int, length: int) -> bytes:
        nonlocal stream
        try:
            if stream is None or stream.tell() > start:
                stream = open_stream()
            # A stream's own `seek` takes 16 MB at a time.
            while (gap := start - stream.tell()) and stream.read(min(gap, 1 << 20)):
                pass
            data = b""
            while len(data) < length and (more := stream.read(min(length - len(data), 2 << 20))):
                data += more
        except DAMAGE as error:
            raise damaged(name, error) from None
        if stream.tell() > file.max_expanded:
            raise file.too_large(file.max_expanded)
        return data

    inner = Input(name, fetch, size, file.max_bytes, file.max_expanded)
    inner.is_compressed, inner.content_type = True, file.content_type
    return inner


def open_gzip(file: Input) -> Input:
    return _inflated(file, file.name, None, lambda: GzipFile(fileobj=_Seekable(file), mode="rb"))


def open_zip(file: Input) -> ZipFile:
    try:
        archive = ZipFile(_Seekable(file))
    except DAMAGE as error:
        raise damaged(file.name, error) from None
    if len(archive.infolist()) > MAX_ENTRIES:
        raise _too_many_entries(file)
    return archive


def open_entry(file: Input, archive: ZipFile, info: ZipInfo) -> Input:
    name = f"{file.name}/{info.filename}"
    if info.flag_bits & 1:
        raise FlowError(f"{name} is encrypted; save the zip without a password")
    # Python puts no bound on what one read of the other methods gives.
    if info.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
        raise FlowError(f"{name} is compressed with method {info.compress_type}; save the zip with Deflate")
    if info.header_offset < 0:
        raise damaged(name, BadZipFile("it starts before the file does"))
    if info.file_size > file.max_expanded:
        raise file.too_large(file.max_expanded)
    inner = _inflated(file, name, info.file_size, partial(archive.open, info))
    inner.entry = info.filename
    return inner


def is_workbook(archive: ZipFile) -> bool:
    return not {"[Content_Types].xml", "mimetype"}.isdisjoint(archive.namelist())


def entries_of(file: Input, archive: ZipFile, pattern: str) -> dict[int, Callable[[], Input]]:
    """What opens each entry that is to be read, by its number in the archive."""
    files = [info for info in archive.infolist() if _is_data(info.filename)]
    chosen = [info for info in files if not pattern or _matches(pattern.lower(), info.filename.lower())]
    names = ", ".join(info.filename for info in files[:5]) + (", …" if files[5:] else "")
    if not chosen:
        wanted = f' that matches "{pattern}"' if pattern else ""
        raise FlowError(f"{file.name} has no entry{wanted}{names and f'; it holds {names}'}")
    if not pattern and len({os.path.splitext(info.filename)[1].lower() for info in files}) > 1:
        raise FlowError(
            f'{file.name} holds several kinds of file ({names}); choose among them with "entries"'
        )
    if sum(info.file_size for info in chosen) > file.max_expanded:
        raise file.too_large(file.max_expanded)
    numbers = {info: number for number, info in enumerate(archive.infolist())}
    return {numbers[info]: partial(open_entry, file, archive, info) for info in chosen}


def _is_data(name: str) -> bool:
    *folders, last = name.replace("\\", "/").lower().split("/")
    return bool(last) and not (
        last.startswith((".", "~$")) or last in _LEFT_BY_SYSTEMS or "__macosx" in folders
    )


def _matches(pattern: str, name: str) -> bool:
    name = name.replace("\\", "/")
    return fnmatchcase(name if "/" in pattern else name.rpartition("/")[2], pattern)
