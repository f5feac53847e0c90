"""The item behind a set of links, of which one can be used, once.

link#<id>   secret    makes each choice's token
            signal, key, title, choices, until
            chosen    the choice that was made
            sent      its signal has been sent
"""

from __future__ import annotations

from _blake2 import blake2b

TYPE_CHECKING = False
if TYPE_CHECKING:
    from flowless.plugin.state import Key

LINKS = "link#"
ID_LENGTH = 24


def link_key(id: str) -> Key:
    return LINKS + id, "-"


def token_of(id: str, secret: str, choice: str) -> str:
    """The holder of one choice's link cannot make another's."""
    return id + blake2b(ascii(choice).encode(), key=secret.encode(), digest_size=16).hexdigest()
