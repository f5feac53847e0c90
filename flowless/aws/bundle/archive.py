"""Zips that depend on nothing but their files' names and contents.

zipfile cannot take data that is already compressed, and most files go into many bundles.
"""

from __future__ import annotations

import io
import struct
import zipfile
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

MAX_FILES = 0xFFFF

_LOCAL_HEADER_SIZE = 30
_UTF8_NAMES = 0x800
_FIRST_OF_1980 = 0x21
_MADE_ON_UNIX = 3 << 8 | 20


@dataclass(frozen=True)
class Member:
    name: str
    deflated: bytes
    crc: int
    size: int
    mode: int

    @classmethod
    def of(cls, name: str, data: bytes, executable: bool = False) -> Member:
        mode = 0o100755 if executable else 0o100644
        return cls(name, zlib.compress(data, wbits=-15), zlib.crc32(data), len(data), mode)

    @cached_property
    def fields(self) -> bytes:
        """What the local header and the directory entry have in common."""
        how = (20, _UTF8_NAMES, zipfile.ZIP_DEFLATED, 0, _FIRST_OF_1980)
        return struct.pack(
            "<5H3I2H", *how, self.crc, len(self.deflated), self.size, len(self.name.encode()), 0
        )


def zip_chunks(members: Iterable[Member]) -> list[bytes]:
    """An archive in pieces, so that bundles share the memory of their common files."""
    chunks, directory, offset = [], [], 0
    for member in sorted(members, key=lambda member: member.name):
        name = member.name.encode()
        chunks += [b"PK\3\4" + member.fields + name, member.deflated]
        place = struct.pack("<3H2I", 0, 0, 0, member.mode << 16, offset)
        directory.append(b"PK\1\2" + struct.pack("<H", _MADE_ON_UNIX) + member.fields + place + name)
        offset += _LOCAL_HEADER_SIZE + len(name) + len(member.deflated)
    listing = b"".join(directory)
    end = struct.pack("<4H2IH", 0, 0, len(directory), len(directory), len(listing), offset, 0)
    return [*chunks, listing, b"PK\5\6" + end]


def members_in(archive: bytes) -> list[Member]:
    """Reads what `zip_chunks` wrote, without inflating it."""
    members = []
    for info in zipfile.ZipFile(io.BytesIO(archive)).infolist():
        start = info.header_offset + _LOCAL_HEADER_SIZE + len(info.filename.encode())
        deflated = archive[start : start + info.compress_size]
        members.append(Member(info.filename, deflated, info.CRC, info.file_size, info.external_attr >> 16))
    return members
