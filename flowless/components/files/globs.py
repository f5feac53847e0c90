"""The patterns by which a `file` source chooses its files."""

from __future__ import annotations

import re

_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
# Folders, and what editors and Office keep beside a file that is open.
_IGNORED = re.compile(r"(^|/)(\.|~\$|$)")


def fixed_folder(pattern: str) -> str:
    """The folders that it starts with, up to the first wildcard."""
    return pattern[: re.split(r"[*?]", pattern)[0].rfind("/") + 1]


def matches(pattern: str, path: str) -> bool:
    """Past `fixed_folder`, case does not matter: `*.csv` takes `DATA.CSV`."""
    folder = fixed_folder(pattern)
    pieces = re.split(r"(\*\*/?|[*?])", pattern[len(folder) :])
    rest = "".join(_WILDCARDS.get(piece) or re.escape(piece) for piece in pieces)
    found = re.fullmatch(f"{re.escape(folder)}((?is:{rest}))", path)
    return found is not None and not _IGNORED.search(found[1])
