"""Bodies that are not plain JSON."""

from flowless.runtime.cel.multipart import encode_parts
from flowless.runtime.cel.results import json_value
from flowless.runtime.cel.times import Timestamp
from flowless.runtime.content import BINARY, as_base64, find, hold, media_type, to_bytes
from flowless.runtime.formats.media_types import JSON, content_type_of
from flowless.runtime.moments import nanoseconds_of
from flowless.runtime.payloads import as_text, bytes_or_value, outgoing
from flowless.runtime.results import deliver, finite, text_of, timestamp_text
from flowless.runtime.utc import utc_text

__all__ = [
    "BINARY",
    "JSON",
    "Timestamp",
    "as_base64",
    "as_text",
    "bytes_or_value",
    "content_type_of",
    "deliver",
    "encode_parts",
    "find",
    "finite",
    "hold",
    "json_value",
    "media_type",
    "nanoseconds_of",
    "outgoing",
    "text_of",
    "timestamp_text",
    "to_bytes",
    "utc_text",
]
