"""Keeps the threads of one invocation from competing with each other for the same stored item."""

from __future__ import annotations

from _thread import allocate_lock
from contextlib import contextmanager

from flowless.runtime.errors import Cancelled, Timeout

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from flowless.runtime.message import Message

_CHECK_EVERY = 0.05


@contextmanager
def one_at_a_time(message: Message, *key: object) -> Iterator[None]:
    """Wait until no other message or pass of this invocation is inside with the same key.

    It only saves conflicts and retries: other invocations are not held back.
    """
    run = message.run
    if run.invocation.supervise is None and message.lane is run.message.lane:
        yield
        return
    lock = run.invocation.locks.setdefault(key, allocate_lock())
    while not lock.acquire(timeout=_CHECK_EVERY):
        if message.lane.cancelled:
            raise Cancelled("cancelled")
        if run.time_left() <= 0:
            raise Timeout
    try:
        yield
    finally:
        lock.release()
