"""Reads the text files that users write."""

from __future__ import annotations

import json
from pathlib import Path

from flowless.language.problems import LoadError, Position, Problem

MAX_FILE_BYTES = 4 * 1024 * 1024


def decode(data: bytes, name: str) -> str:
    """UTF-8, or the UTF-16 that Windows tools write, with or without a byte order mark."""
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        before = error.object[: error.start]
        at = Position(name, before.count(b"\n") + 1, len(before.rpartition(b"\n")[2]) + 1)
        message = f"byte 0x{error.object[error.start]:02x} is not UTF-8; save the file as UTF-8"
        raise LoadError([Problem(at, message)]) from None


def read_text(path: Path, limit: int = MAX_FILE_BYTES) -> str:
    """The file's text, with `\\n` line ends. Raises LoadError."""
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise LoadError([Problem(Position(str(path)), f"cannot read the file: {error.strerror}")]) from None
    if len(data) > limit:
        message = f"the file is larger than the limit of {limit // 1024 // 1024} MiB"
        raise LoadError([Problem(Position(str(path)), message)])
    return decode(data, str(path)).replace("\r\n", "\n").replace("\r", "\n")
