"""URL-encoded forms, in the charset that they declare."""

from __future__ import annotations

import re
from urllib.parse import parse_qs

from flowless.runtime.formats.charsets import LENIENT, codec_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# A browser fills in `_charset_`, and PayPal's notifications have `charset`.
_DECLARED = re.compile(r"(?:^|&)(?:_charset_|charset)=([\w.-]+)(?![^&])")


def read_form(data: str | bytes, charset: str = "") -> dict[str, Any]:
    """A repeated key is a list. Raises ValueError."""
    declared = _DECLARED.search(data if isinstance(data, str) else data.decode("latin-1"))
    codec = codec_of(charset) if charset else (declared and codec_of(declared[1])) or "utf-8"
    if not codec:
        raise ValueError(f"{charset[:40]!r} is not a known charset")
    try:
        text = data if isinstance(data, str) else data.decode(codec, LENIENT)
        fields = parse_qs(text, keep_blank_values=True, encoding=codec, errors=LENIENT)
    except UnicodeDecodeError:
        raise ValueError(f"a percent-encoded value is not {codec.upper()}; give the form's charset") from None
    return {key: values[0] if len(values) == 1 else values for key, values in fields.items()}
