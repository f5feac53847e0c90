"""What is written for a value: the formats of one record a line, and the archive that a name asks for."""

from __future__ import annotations

from flowless.runtime.errors import FlowError
from flowless.runtime.formats.inflating import GZIP
from flowless.runtime.values import to_json, to_text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def write_json_lines(value: Any) -> str:
    items = value if type(value) is list else [value]
    # One call of the encoder is much faster than one for each item. A mark between them shows where they end.
    marked = ["\0"] * (2 * len(items))
    marked[::2] = items
    text = f"{to_json(marked)[1:-1]},"
    if text.count('"\\u0000"') == len(items) > 0:
        return text.replace(',"\\u0000",', "\n")
    return "".join([f"{to_json(item)}\n" for item in items])


def write_lines(value: Any) -> str:
    lines = list(map(to_text, value if type(value) is list else [value]))
    for number, line in enumerate(lines, 1):
        if "\n" in line or "\r" in line:
            raise FlowError(f"item {number} holds a line break, so it would be read as several lines")
    return "".join([f"{line}\n" for line in lines])


def encode(text: str, charset: str) -> bytes:
    try:
        return text.encode(charset or "utf-8")
    except UnicodeEncodeError as error:
        line = text.count("\n", 0, error.start) + 1
        raise FlowError(f"line {line} has {text[error.start]!r}, which {charset} cannot hold") from None


def unpacked_name(name: str) -> str:
    """Of the file inside, if the name is that of an archive."""
    return name.rpartition(".")[0] if name.lower().endswith((".gz", ".zip")) else name


def pack(name: str, data: bytes, entry: str) -> bytes:
    """As the archive that the name says, unless it is one already. Equal data gives equal bytes."""
    if name.lower().endswith(".gz"):
        import zlib

        return data if data.startswith(GZIP) else zlib.compress(data, wbits=zlib.MAX_WBITS | 16)
    if data.startswith(b"PK\x03\x04") and not entry.lower().endswith(".xlsx"):
        return data

    from io import BytesIO
    from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

    info = ZipInfo(entry)
    info.external_attr = 0o100644 << 16
    with ZipFile(packed := BytesIO(), "w") as archive:
        archive.writestr(info, data, ZIP_DEFLATED)
    return packed.getvalue()
