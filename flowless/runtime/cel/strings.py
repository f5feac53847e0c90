"""String functions. Positions count code points."""

from __future__ import annotations

from flowless.runtime.cel.kinds import check_length, kind_of
from flowless.runtime.errors import EvaluationError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# Unicode's White_Space. Python's own strip() also removes the separators U+001C to U+001F.
_SPACES = "\t\n\v\f\r \x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))
_QUOTED = {ord(char): "\\" + letter for char, letter in zip('\a\b\f\n\r\t\v\\"', 'abfnrtv\\"', strict=True)}


def size(value: Any) -> int:
    return len(value)


def contains(text: str, part: str) -> bool:
    return part in text


def starts_with(text: str, prefix: str) -> bool:
    return text.startswith(prefix)


def ends_with(text: str, suffix: str) -> bool:
    return text.endswith(suffix)


def _position(text: str, index: int, function: str) -> int:
    if not 0 <= index <= len(text):
        raise EvaluationError(f"{function}(): index out of range: {index} in a string of {len(text)}")
    return index


def char_at(text: str, index: int) -> str:
    return text[_position(text, index, "charAt") : index + 1]


def index_of(text: str, part: str, start: int = 0) -> int:
    return text.find(part, _position(text, start, "indexOf"))


def last_index_of(text: str, part: str, start: int | None = None) -> int:
    if start is None:
        return text.rfind(part)
    return text.rfind(part, 0, _position(text, start, "lastIndexOf") + len(part))


def lower_ascii(text: str) -> str:
    return text.encode().lower().decode()


def upper_ascii(text: str) -> str:
    return text.encode().upper().decode()


def replace(text: str, old: str, new: str, limit: int = -1) -> str:
    if len(new) > len(old):
        count = text.count(old) if limit < 0 else min(limit, text.count(old))
        check_length(len(text) + count * (len(new) - len(old)), "replace()")
    return text.replace(old, new, limit)


def split(text: str, separator: str, limit: int = -1) -> list[str]:
    if limit == 0:
        return []
    if separator:
        return text.split(separator, limit - 1 if limit > 0 else -1)
    return [*text[: limit - 1], text[limit - 1 :]] if 0 < limit < len(text) else list(text)


def join(items: list[Any], separator: str = "") -> str:
    check_length(len(items) * len(separator), "join()")
    try:
        return separator.join(items)
    except TypeError:
        kind = next(kind_of(item) for item in items if type(item) is not str)
        raise EvaluationError(f"no such overload: an item of join() must be string, not {kind}") from None


def substring(text: str, start: int, end: int | None = None) -> str:
    end = len(text) if end is None else _position(text, end, "substring")
    if _position(text, start, "substring") > end:
        raise EvaluationError(f"substring(): the start, {start}, is past the end, {end}")
    return text[start:end]


def trim(text: str) -> str:
    return text.strip(_SPACES)


def reverse(value: Any) -> Any:
    return value[::-1]


def quote(text: str) -> str:
    return f'"{text.translate(_QUOTED)}"'
