"""Decides which values are secret, and finds them in text in the shapes that errors give them."""

from __future__ import annotations

import json
import re
from binascii import b2a_base64

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator
    from typing import Any

MASK = "***"

_SHORTEST = 4
_HEAD = 8
"""A text that was cut short is known by this many of its first characters."""
_ENDS = " \t\r\n\"'`…,;)]}<>"

# Compiled on use, as most values are settled before they need them all.
_CREDENTIAL = r"(?i)(pass(word|wd|phrase|code)?|pwd|secret|token|key|pin|salt|auth|credential)s?[_\d]*$"
_HARMLESS = (
    r".{0,5}|-?\d{1,5}\.\d{1,4}|(\d{1,5}(\.\d{1,3})?(ms|s|m|h))+|[a-z]{2}(-[a-z]+){1,2}-\d|localhost"
    r"|(\d{1,3}\.){3}\d{1,3}(:\d+)?|https?://[\w.:\[\]-]+/?|arn:aws[\w:/.*-]+"
    r"|(?i:development|staging|production|sandbox|enabled|disabled|warning)"
)
_ADDRESS = r"[\w+.-]+://(?:([^:/@]*+):?(.*)@)?[^/?#]*(.*)"


def is_secret(name: str, value: str, declared: bool = False) -> bool:
    if len(value) < _SHORTEST or value.lower() in ("true", "false", "null"):
        return False
    return declared or bool(re.search(_CREDENTIAL, name)) or not re.fullmatch(_HARMLESS, value)


def secrets_in(name: str, value: Any) -> Iterator[str]:
    """Those in a variable that holds credentials: a header's text, or cookies by name."""
    return (text for key, text in _leaves(name, value) if is_secret(key, text, isinstance(value, str)))


class Masker:
    def __init__(self, secrets: Iterable[str]) -> None:
        self._forms: dict[str, dict[str, bool]] = {}
        """By their first characters, each with whether it is opaque."""
        for part, opaque in {part for secret in secrets for part in _parts(secret)}:
            for form in _forms(part):
                alike = self._forms.setdefault(form[:_HEAD], {})
                alike[form] = opaque or alike.get(form, False)

    def __call__(self, text: str) -> str:
        heads = [head for head in self._forms if head in text]
        if not heads:
            return text
        kept, done = [], 0
        for start, end in sorted(span for head in heads for span in self._spans(head, text)):
            if start >= done:
                kept += [text[done:start], MASK]
            done = max(done, end)
        return "".join(kept) + text[done:]

    def _spans(self, head: str, text: str) -> Iterator[tuple[int, int]]:
        forms, start = self._forms[head], -1
        letters = "".join(forms)
        stretch = re.compile(f"[^{re.escape(''.join(end for end in _ENDS if end not in letters))}\0]*")
        while (start := text.find(head, start + 1)) >= 0:
            whole = max((form for form in forms if text.startswith(form, start)), key=len, default="")
            longest = max(
                (len(f) for f, opaque in forms.items() if opaque and f.startswith(whole)), default=0
            )
            # It may be a secret cut short. What follows goes whether it matches or not, or a caller
            # who is shown `vars.error` could guess a secret letter by letter.
            rest = stretch.match(text, start, start + longest) if longest > len(whole) else None
            if end := max(rest.end() - start if rest else 0, len(whole)):
                yield start, start + end
                # Of the heads inside this span the last reaches furthest. Trying all is quadratic.
                start = max(start, text.rfind(head, start, start + end) - 1)


def _parts(secret: str) -> Iterator[tuple[str, bool]]:
    """The secret, and what a flow or a library may take out of it, each with whether it is opaque.

    One that is not starts as much harmless text does, with `https://` say, and is masked only whole.
    """
    secret = secret.strip()
    if len(secret) < _SHORTEST:
        return
    members = _members(secret)
    address = re.fullmatch(_ADDRESS, secret) if "://" in secret else None
    yield secret, members is None and not address and not secret.startswith("-----")
    rest = secret
    if address:
        from urllib.parse import unquote

        user, password, rest = (address[group] or "" for group in (1, 2, 3))
        for credential in {password or user, unquote(password or user)}:
            if len(credential) >= _SHORTEST:
                yield credential, True
    if members is not None:
        for name, value in members:
            if is_secret(name, value):
                yield from _parts(value)
    elif not rest.isalnum():
        for name, value in re.findall(r"\b(\w++)=([^\s;&]+)", rest):
            if is_secret(name, value) and re.search(_CREDENTIAL, name):
                yield value, True
        for word in re.split(r"[\s,;:=&/?@]+", rest):
            is_prose = word.isalpha() and len(word) < 2 * _HEAD and word[1:].islower()
            if len(word) >= _HEAD and not is_prose and "-----" not in word and word != secret:
                yield word, True


def _members(text: str) -> list[tuple[str, str]] | None:
    """The names and values in a JSON object or array."""
    if text[0] not in "{[":
        return None
    try:
        return list(_leaves("", json.loads(text)))
    except (ValueError, RecursionError):
        return None


def _leaves(name: str, value: Any) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for key, member in value.items():
            yield from _leaves(key, member)
    elif isinstance(value, list):
        for member in value:
            yield from _leaves(name, member)
    else:
        yield name, value if isinstance(value, str) else json.dumps(value)


def _forms(text: str) -> set[str]:
    data = text.encode(errors="replace")
    forms = {text, text.lower(), text.upper()}
    if not (text.isascii() and text.replace("-", "").replace("_", "").isalnum()):
        from urllib.parse import quote, quote_plus

        forms |= {quote(data), quote(data, safe=""), quote_plus(data), quote(data, safe="/:@!$&'()*+,;=")}
        forms |= {repr(text)[1:-1], repr(f'"{text}')[2:-1], repr(data)[2:-1]}
        # An error may quote JSON, and a log line quotes the error.
        for _ in range(2):
            forms |= {json.dumps(form, ensure_ascii=flag)[1:-1] for form in forms for flag in (True, False)}
    if len(data) > _SHORTEST:
        forms.add(data.hex())
        # In a longer text, such as basic auth's, it can start at any of three offsets.
        for offset, mixed in enumerate((0, 2, 3)):
            encoded = b2a_base64(bytes(offset) + data).decode()[mixed : (offset + len(data)) * 4 // 3]
            forms |= {encoded, encoded.replace("+", "-").replace("/", "_")}
    return forms
