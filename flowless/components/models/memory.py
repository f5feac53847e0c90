"""Agents' conversations, each stored as {"v": 1, "exchanges": [[event id, input, answer], …]}."""

from __future__ import annotations

from flowless.components.models.interface import Reply
from flowless.plugin.limits import DAY
from flowless.plugin.state import MISSING, Store

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from flowless.components.models.interface import Turn
    from flowless.plugin import Host, Message

SPACE = "memory"
_MOST_EXCHANGES = 20
_MOST_CHARACTERS = 50_000
"""Small enough for a table item in any script, so that an expired thread leaves no object behind."""
_LIFETIME = 30 * DAY


class Memory:
    def __init__(self, host: Host) -> None:
        self._store = Store(host, SPACE)

    def recall(self, thread: str, message: Message) -> list[Turn]:
        turns: list[Turn] = []
        own = _exchange_id(message)
        for id, question, answer in _exchanges(self._store.read(thread)):
            # A retried run must not see its own earlier attempt.
            if id != own:
                turns += [question, Reply(answer)]
        return turns

    def add(self, thread: str, message: Message, question: str, answer: str) -> None:
        id = _exchange_id(message)
        # It would push the whole conversation out, and then itself.
        if len(id) + len(question) + len(answer) > _MOST_CHARACTERS:
            return

        def with_exchange(stored: Any) -> Any:
            kept = [*(each for each in _exchanges(stored) if each[0] != id), [id, question, answer]]
            kept = kept[-_MOST_EXCHANGES:]
            while sum(len(text) for each in kept for text in each) > _MOST_CHARACTERS:
                del kept[0]
            return {"v": 1, "exchanges": kept}

        self._store.update(thread, with_exchange, _LIFETIME)

    def clear(self, thread: str) -> None:
        self._store.delete(thread)


def _exchanges(stored: Any) -> list[list[str]]:
    return [] if stored is MISSING else list(stored["exchanges"])


def _exchange_id(message: Message) -> str:
    return message.derive_id(message.path, message.body)
