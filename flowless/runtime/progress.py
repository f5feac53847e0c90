"""What a message has done that its next attempt must know: its sends, and the counts of its waiting blocks.

A send's id holds no block's identity. It comes from the event id, the subject, the content, and the send's
number among equal ones, so an edit around the sending block does not change it.
"""

from __future__ import annotations

from _thread import allocate_lock
from contextlib import contextmanager

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from contextlib import AbstractContextManager
    from typing import Any, TypeAlias

    from flowless.runtime.definitions import Place
    from flowless.runtime.message import Message

    Json: TypeAlias = dict[str, Any]


class Progress:
    """Kept when a run fails or waits."""

    reply_bytes = 0

    def __init__(self, stored: Json | None = None) -> None:
        self.counters: dict[str, Json] = stored.get("counters", {}) if stored else {}
        """A `retry`'s attempts or a `throttle`'s turn, while it is under way. A redrive clears them."""
        self.sent: Json = dict(stored.get("sent", ())) if stored else {}
        """The finished sends, oldest first, each with its reply. A consumer forgets them after 14 days."""
        self.source: Json = stored.get("source", {}) if stored else {}
        """For a message that stands for many, such as a file: how far it has been read."""
        self.attempts: int = stored.get("attempts", 0) if stored else 0
        """Those that it had used up when it was last sent to its queue anew."""

    def to_json(self) -> Json:
        members = {**vars(self), "sent": list(map(list, self.sent.items())), "reply_bytes": 0}
        return {name: value for name, value in members.items() if value}


class Numbering:
    """Numbers equal sends from 0. A `seed` keeps them apart from those of other numberings."""

    def __init__(self, counts: Json, seed: str = "") -> None:
        self.counts = counts
        self.seed = seed
        # The branches of a fork share it.
        self._lock = allocate_lock()

    def take(self, send: str) -> int:
        with self._lock:
            number: int = self.counts.get(send, 0)
            self.counts[send] = number + 1
        return number


class Repeating(Numbering):
    """For an attempt of a block that tries again: its sends get the numbers of the earlier attempts'.

    `given` is those numbers, and `counts` how many of them this attempt has used.
    """

    def __init__(self, outer: Numbering, given: Json, counts: Json) -> None:
        super().__init__(counts, outer.seed)
        self._outer = outer
        self._given = given

    def take(self, send: str) -> int:
        index = super().take(send)
        with self._lock:
            numbers: list[int] = self._given.setdefault(send, [])
            while len(numbers) <= index:
                numbers.append(self._outer.take(send))
        return numbers[index]


@contextmanager
def numbered(message: Message, numbering: Numbering) -> Iterator[None]:
    outer, message.numbering = message.numbering, numbering
    try:
        yield
    finally:
        message.numbering = outer


def numbered_apart(
    message: Message, state: Json, place: Place, *more: object
) -> AbstractContextManager[None]:
    """For a sub-flow that the message's retry may skip. An equal send after it must not take its number."""
    return numbered(
        message, Numbering(state.setdefault("counts", {}), ascii((place.key, message.path, more)))
    )
