"""Knows a credential by its name, and hides it wherever it stands under that name."""

from __future__ import annotations

import re
from functools import lru_cache

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MASK = "***"

# Each is searched for in a name's lower-case words, with a space before and after every word.
_CREDENTIAL = (
    r" (authorization|secrets?|pass(word|wd|phrase|code)|pwd|(client|api|app)secret"
    r"|(api|access|auth|bearer|refresh|session|security|id) ?token"
    r"|(api|access|auth|secret|private|subscription|functions|license|master|admin|app|application) ?key) "
    r"| (token|cookie|credentials?|bearer|auth|authentication|jwt) (value |header |v )?$|^ pass $"
)
_ORDINARY = (
    r" (pages?|paging|pagination|next|prev|previous|continuation|continue|cursor|sync|skip|delta|resume"
    r"|scroll|idempotency|idempotence) token "
    r"| (id|name|type|arn|url|uri|endpoint|path|count|limit|ttl|expiry|expires|expiration|at|in) $"
)


@lru_cache(maxsize=512)
def is_credential(name: str) -> bool:
    """Whether its whole words name an API key, an access or auth token, a secret or a password."""
    words = f" {' '.join(re.findall('[A-Z]+(?![a-z])|[A-Z]?[a-z]+', name)).lower()} "
    return bool(re.search(_CREDENTIAL, words)) and not re.search(_ORDINARY, words)


def mask_parameters(text: str) -> str:
    """The text without the values of the credentials in any URL's query."""
    if "=" not in text:
        return text
    return re.sub(
        r"""([?&]([\w.$\[\]-]++)=)[^\s&#"'\\<>]+""",
        lambda found: found[1] + MASK if is_credential(found[2]) else found[0],
        text,
    )


def conceal(value: Any, name: str = "") -> Any:
    """A copy of a JSON value for people to read, without what stands under a credential's name."""
    if type(value) is dict:
        return {key: conceal(member, key) for key, member in value.items()}
    if type(value) is list:
        return [conceal(member, name) for member in value]
    return MASK if value and value is not True and is_credential(name) else value
