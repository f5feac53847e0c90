"""Bodies that are not plain JSON, and the formats in which they are read and written."""

from flowless.runtime.cel.multipart import encode_parts
from flowless.runtime.cel.results import json_value
from flowless.runtime.cel.times import Timestamp
from flowless.runtime.content import BINARY, as_base64, find, hold, media_type, to_bytes
from flowless.runtime.formats.contents import (
    JSON,
    MAX_WHOLE_BYTES,
    check_size,
    content_type_of,
    decode,
    whole_body,
)
from flowless.runtime.formats.records import Layout, Records, Unreadable
from flowless.runtime.payloads import as_text, bytes_or_value, outgoing
from flowless.runtime.results import deliver, finite, text_of, timestamp_text

__all__ = [
    "BINARY",
    "JSON",
    "MAX_WHOLE_BYTES",
    "Layout",
    "Records",
    "Timestamp",
    "Unreadable",
    "as_base64",
    "as_text",
    "bytes_or_value",
    "check_size",
    "content_type_of",
    "decode",
    "deliver",
    "encode_parts",
    "find",
    "finite",
    "hold",
    "json_value",
    "media_type",
    "outgoing",
    "text_of",
    "timestamp_text",
    "to_bytes",
    "whole_body",
]
