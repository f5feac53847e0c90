"""Regular expressions, on RE2: matching takes linear time, whatever the pattern and the data."""

from __future__ import annotations

import re
from functools import lru_cache
from itertools import islice

import re2

from flowless.runtime.cel.kinds import NONE, Optional, brief, check_length
from flowless.runtime.errors import EvaluationError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

_OPTIONS = re2.Options()
_OPTIONS.log_errors = False


@lru_cache(maxsize=256)
def compiled(pattern: str) -> Any:
    """Works on UTF-8, since re2 spends most of a call on turning byte offsets into characters."""
    try:
        return re2.compile(pattern.encode(), _OPTIONS)
    except re2.error as error:
        reason = error.args[0].decode(errors="replace")
        raise EvaluationError(f'invalid regular expression "{brief(pattern)}": {brief(reason)}') from None


@lru_cache(maxsize=256)
def _tester(pattern: str) -> Any:
    """A set of one pattern says whether it matches without building a match, which is far quicker."""
    regex = compiled(pattern)
    patterns = re2.Set.SearchSet(_OPTIONS)
    try:
        patterns.Add(pattern)
        patterns.Compile()
    except re2.error:
        # A set has less room for a large pattern.
        return regex.search
    return patterns.Match


def matches(text: str, pattern: str) -> bool:
    return bool(_tester(pattern)(text.encode()))


def _find_all(regex: Any, data: bytes) -> Iterator[Any]:
    """As Go does it: no empty match counts right after another match, or inside a character."""
    previous_end = -1
    for match in regex.finditer(data):
        start, end = match.span()
        inside_character = start < len(data) and data[start] & 0xC0 == 0x80
        if start < end or (start != previous_end and not inside_character):
            yield match
        previous_end = end


def _extractor(pattern: str) -> Any:
    regex = compiled(pattern)
    if regex.groups > 1:
        raise EvaluationError(f'regular expression "{brief(pattern)}" has more than one capturing group')
    return regex


def extract(text: str, pattern: str) -> Optional:
    regex = _extractor(pattern)
    match = regex.search(text.encode())
    if not match or (regex.groups and not match[1]):
        return NONE
    return Optional(match[regex.groups].decode())


def extract_all(text: str, pattern: str) -> list[str]:
    regex = _extractor(pattern)
    group = regex.groups
    found = (match[group] for match in _find_all(regex, text.encode()))
    return [piece.decode() for piece in found if piece or not group]


def _replacement_parts(replacement: str, groups: int) -> list[bytes | int]:
    parts: list[bytes | int] = []
    for piece in re.findall(r"(?s)\\.?|[^\\]+", replacement):
        if piece == "\\\\" or piece[0] != "\\":
            parts.append(piece.removeprefix("\\").encode())
        elif not "\\0" <= piece <= "\\9":
            raise EvaluationError("regex.replace(): a backslash must be followed by a digit or a backslash")
        elif int(piece[1]) > groups:
            raise EvaluationError(f"regex.replace(): the pattern has no group {piece[1]}")
        else:
            parts.append(int(piece[1]))
    return parts


def replace_matches(text: str, pattern: str, replacement: str, limit: int = -1) -> str:
    regex = compiled(pattern)
    parts = _replacement_parts(replacement, regex.groups)
    data = text.encode()
    result = bytearray()
    position = 0
    for match in islice(_find_all(regex, data), limit if limit >= 0 else None):
        start, end = match.span()
        result += data[position:start]
        for part in parts:
            result += part if isinstance(part, bytes) else match[part] or b""
            check_length(len(result), "regex.replace()")
        position = end
    return (result + data[position:]).decode()
