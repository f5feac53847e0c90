"""Decides which values are secret, and which of their parts. Only functions that can hold one bundle it."""

from __future__ import annotations

import json
import re

from flowless.runtime.credentials import conceal, is_credential
from flowless.runtime.env import redact_within
from flowless.runtime.masker import HEAD, SHORTEST, Masker

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator
    from typing import Any

    from flowless.runtime.message import Message


# Compiled on use, as most values are settled before they need them all.
_CREDENTIAL = r"(?i)(pass(word|wd|phrase|code)?|pwd|secret|token|key|pin|salt|auth|credential)s?[_\d]*$"
_HARMLESS = (
    r".{0,5}|-?\d{1,5}\.\d{1,4}|(\d{1,5}(\.\d{1,3})?(ms|s|m|h))+|[a-z]{2}(-[a-z]+){1,2}-\d|localhost"
    r"|(\d{1,3}\.){3}\d{1,3}(:\d+)?|https?://[\w.:\[\]-]+/?|arn:aws[\w:/.*-]+"
    r"|(?i:development|staging|production|sandbox|enabled|disabled|warning)"
)
_ADDRESS = r"[\w+.-]+://(?:([^:/@]*+):?(.*)@)?[^/?#]*(.*)"


def is_secret(name: str, value: str, declared: bool = False) -> bool:
    if len(value) < SHORTEST or value.lower() in ("true", "false", "null"):
        return False
    return declared or bool(re.search(_CREDENTIAL, name)) or not re.fullmatch(_HARMLESS, value)


def masker(secrets: Iterable[str]) -> Masker:
    return Masker({part for secret in secrets for part in _parts(secret)})


def secrets_of(message: Message) -> Iterator[tuple[str, bool]]:
    """The parts of the credentials in its private and its guarded variables."""
    for name in message.vars.keys() & {*message.private, *message.host.guarded}:
        value = message.vars[name]
        for key, text in _leaves(name, value):
            # A header's text is one for certain, but not every cookie is.
            is_sure = value is text or is_credential(key)
            is_private = name in message.private or message.host.guarded.get(name) == "secret"
            if (is_private or is_credential(key)) and is_secret(key, text, is_sure):
                yield from _parts(text)


def guard(vars: dict[str, Any], message: Message) -> None:
    """Take out secrets, the credentials among headers, and a cursor that holds one."""
    for name, kind in message.host.guarded.items():
        if (value := vars.get(name)) and kind == "headers":
            vars[name] = _without_credentials(value)
        elif value and (kind == "secret" or redact_within(conceal(value), message.redact) != value):
            del vars[name]


def _without_credentials(value: Any) -> Any:
    if type(value) is dict:
        return {key: _without_credentials(each) for key, each in value.items() if not is_credential(key)}
    return list(map(_without_credentials, value)) if type(value) is list else value


def _parts(secret: str) -> Iterator[tuple[str, bool]]:
    """The secret, and what a flow or a library may take out of it, each with whether it is opaque.

    One that is not starts as much harmless text does, with `https://` say, and is masked only whole.
    """
    secret = secret.strip()
    if len(secret) < SHORTEST:
        return
    members = _members(secret)
    address = re.fullmatch(_ADDRESS, secret) if "://" in secret else None
    yield secret, members is None and not address and not secret.startswith("-----")
    rest = secret
    if address:
        from urllib.parse import unquote

        user, password, rest = (address[group] or "" for group in (1, 2, 3))
        for credential in {password or user, unquote(password or user)}:
            if len(credential) >= SHORTEST:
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
            is_prose = word.isalpha() and len(word) < 2 * HEAD and word[1:].islower()
            if len(word) >= HEAD and not is_prose and "-----" not in word and word != secret:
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
