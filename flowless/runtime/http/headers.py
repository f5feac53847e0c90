"""The headers of requests to other services."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

_NAME_CHARACTERS = frozenset("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789!#$%&'*+-.^_`|~")
_CONTROLS = frozenset(map(chr, [*range(9), *range(10, 32), 127]))
_FRAMING = ("content-length", "transfer-encoding")
_SECRET_WORDS = ("auth", "token", "key", "secret", "cookie", "password", "session", "credential")


def is_header_name(name: str) -> bool:
    return bool(name) and _NAME_CHARACTERS.issuperset(name)


def checked_headers(pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    """By lower-case name, without those that frame the body. Raises ValueError, which quotes no value."""
    headers = {}
    for name, value in pairs:
        if not is_header_name(name):
            raise ValueError(f"{name[:60]!r} cannot be the name of a header")
        if not _CONTROLS.isdisjoint(value):
            raise ValueError(f"the value of header {name} holds a line break or a control character")
        if name.lower() not in _FRAMING:
            headers[name.lower()] = value.strip(" \t")
    return headers


def secrets_in(headers: dict[str, str]) -> Iterator[str]:
    """The values that look like credentials, with and without a scheme such as `Bearer`."""
    for name, value in headers.items():
        if any(word in name for word in _SECRET_WORDS):
            yield value
            yield value.partition(" ")[2]
    # Short cookies are settings such as a language, which the rest of an answer may well hold.
    for cookie in headers.get("cookie", "").split(";"):
        if len(value := cookie.partition("=")[2].strip()) >= 8:
            yield value
