"""Which charset some bytes are in, and their text."""

from __future__ import annotations

import codecs
import json
import re

from flowless.runtime.content import WITH_BOM, to_base64, to_bytes
from flowless.runtime.errors import FlowError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from flowless.runtime.content import Content

LENIENT = "flowless.c1"
"""An error handler that reads the codes which Windows charsets leave out as controls, as browsers do."""

_MARKED = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
# Senders write these labels for the larger charset that extends them. The keys are Python's names.
_READ_AS = {
    **dict.fromkeys(("ascii", "iso8859-1"), "windows-1252"),
    **dict.fromkeys(("iso8859-11", "tis-620"), "cp874"),
    **dict.fromkeys(("gb2312", "gbk"), "gb18030"),
    "big5": "big5hkscs",
    "euc_kr": "cp949",
    "iso8859-9": "windows-1254",
    "shift_jis": "cp932",
}
_UNKNOWN_TO_PYTHON = {"windows-31j": "cp932", "windows-874": "cp874", "windows-949": "cp949"}
_DECLARED = rb"""\s*<\?xml[^>]*?\sencoding\s*=\s*["']([\w.:-]+)"""


def _as_control(error: UnicodeError) -> tuple[str, int]:
    if isinstance(error, UnicodeDecodeError) and error.encoding == "charmap":
        code = error.object[error.start]
        if 0x80 <= code < 0xA0:
            return chr(code), error.start + 1
    raise error


codecs.register_error(LENIENT, _as_control)


def codec_of(label: str) -> str:
    """The codec for a charset's label, as browsers read it. Empty for others, such as `binary`."""
    label = label.strip().lower().removeprefix("x-").removesuffix("-i")
    label = _UNKNOWN_TO_PYTHON.get(label, label)
    try:
        name = codecs.lookup(label).name
        # This leaves out Python's own codecs, such as `punycode`, and those that hide markup, such as UTF-7.
        is_charset = "a+\\\n".encode(name) == b"a+\\\n" or name.startswith(("utf-8", "utf-16", "utf-32"))
    except (LookupError, ValueError):
        return ""
    return _READ_AS.get(name, label) if is_charset and name not in ("idna", "raw-unicode-escape") else ""


def charset_of(content_type: str) -> str:
    """The label in a `Content-Type`, if it is of a known charset."""
    label = content_type.lower().partition("charset=")[2].partition(";")[0].strip("\"' ")
    return label if label and codec_of(label) else ""


def declared_charset(start: bytes) -> str:
    """The label in an XML declaration, if it is of a known charset."""
    found = re.match(_DECLARED, start[:1024]) if b"<?xml" in start[:1024] else None
    return found[1].decode().lower() if found and codec_of(found[1].decode()) else ""


def encoding_of(start: bytes, charset: str) -> tuple[str, int]:
    """A text's codec, and the length of its byte order mark, which outranks `charset`."""
    for mark, codec in _MARKED.items():
        if start.startswith(mark):
            return codec, len(mark)
    codec = charset and codec_of(charset)
    if codec and not (name := codecs.lookup(codec).name).startswith(("utf-16", "utf-32")):
        return "utf-8" if name.startswith("utf-8") else codec, 0
    shown = json.detect_encoding(start[:4])
    # .NET labels UTF-8 text as UTF-16, so only a label that gives the byte order outranks the bytes.
    return (codec if shown == "utf-8" and codec.endswith(("le", "be")) else shown), 0


def undecodable(place: str, codec: str) -> FlowError:
    advice = 'save the file as UTF-8, or set "charset" (Excel on Windows often means windows-1252)'
    return FlowError(f"{place}: the text is not {codec.upper()}; {advice}")


def decode(name: str, data: bytes, charset: str) -> str:
    """Raises FlowError."""
    codec, skipped = encoding_of(data, charset)
    try:
        return data[skipped:].decode(codec, LENIENT)
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise undecodable(f"{name}:{line}", codec) from None


def text_content(name: str, content_type: str, data: bytes, charset: str) -> Content:
    """Raw content with the data's text, which gives the same bytes back. Raises FlowError."""
    charset = charset or declared_charset(data)
    text = decode(name, data, charset)
    content = {"contentType": content_type, "rawData": text}
    if text.encode(errors="replace") != data:
        codec, has_mark = encoding_of(data, charset)
        if has_mark:
            codec += WITH_BOM
        elif _encoded(text, charset) == data:
            codec = charset
        content["encoding"] = codec
        if to_bytes(content) != data:
            # Some charsets have two codes for one character.
            content["original"] = to_base64(data)
    return content


def _encoded(text: str, charset: str) -> bytes | None:
    try:
        return text.encode(charset)
    except (LookupError, UnicodeError):
        return None
