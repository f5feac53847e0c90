"""Numbers a run's equal sends.

A send's id holds no block's identity. It comes from the event id, the subject, the content, and the send's
number among equal ones, so an edit around the sending block does not change it.
"""

from __future__ import annotations

from _thread import allocate_lock
from contextlib import contextmanager

from flowless.runtime.engine import Loop

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from contextlib import AbstractContextManager
    from typing import Any, TypeAlias

    from flowless.runtime.definitions import Place
    from flowless.runtime.engine import Halt
    from flowless.runtime.message import Message

    Json: TypeAlias = dict[str, Any]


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


class LoopApart(Loop):
    """For a loop that no run resumes in, such as a plugin's. Passes with one index repeat their sends."""

    __slots__ = ()

    def __call__(self, message: Message, index: object) -> Halt:
        with numbered(message, Numbering({}, ascii((message.path, self.id, index)))):
            return super().__call__(message, index)


def numbering_of(message: Message) -> Numbering:
    # The run's own is made on first use, by whichever branch of a fork comes first.
    return message.numbering or vars(message.run).setdefault("numbering", Numbering(message.run.counts))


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
