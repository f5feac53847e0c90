"""The media type that a file's name stands for."""

from __future__ import annotations

import os

JSON = "application/json"

# The mimetypes module reads the machine's own lists, so a laptop and Lambda would disagree.
TEXT_TYPES = {
    **{ending: f"text/{ending}" for ending in ("css", "csv", "html")},
    **{ending: f"application/{ending}" for ending in ("json", "xml", "yaml")},
    **dict.fromkeys(("jsonl", "ndjson"), "application/x-ndjson"),
    **dict.fromkeys(("log", "txt"), "text/plain"),
    **{ending: f"application/{ending}+xml" for ending in ("atom", "rss", "xhtml")},
    "htm": "text/html",
    "md": "text/markdown",
    "svg": "image/svg+xml",
    "tsv": "text/tab-separated-values",
    "yml": "application/yaml",
}
_BINARY_TYPES = {
    **{ending: f"image/{ending}" for ending in ("gif", "jpeg", "png", "webp")},
    **{ending: f"application/{ending}" for ending in ("pdf", "zip")},
    "gz": "application/gzip",
    "jpg": "image/jpeg",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
}


def content_type_of(path: str) -> str:
    """Empty if its name does not say."""
    ending = os.path.splitext(path)[1][1:].lower()
    return TEXT_TYPES.get(ending) or _BINARY_TYPES.get(ending, "")
