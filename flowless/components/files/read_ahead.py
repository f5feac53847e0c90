"""Fetches a file's next range while the flow works on this one."""

from __future__ import annotations

from contextlib import suppress
from functools import partial

from flowless.plugin.concurrency import threads

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable


class ReadAhead:
    def __init__(self, fetch: Callable[[int, int], bytes], size: int) -> None:
        self._fetch = fetch
        self._size = size
        self._next = (0, 0)
        self._worker: threads.Worker | None = None

    def read(self, start: int, length: int) -> bytes:
        follows_last = (start, length) == self._next
        if follows_last and self._worker:
            worker, self._worker = self._worker, None
            data: bytes = worker.result()
        else:
            self.close()
            data = self._fetch(start, length)
        self._next = start + length, min(length, self._size - start - length)
        # A reader that jumps about, as in a zip's directory, would only waste requests.
        if follows_last and self._next[1] > 0:
            [self._worker] = threads.start([partial(self._fetch, *self._next)])
        return data

    def close(self) -> None:
        """Call it before the invocation ends, since a request would not outlast a frozen function.

        It can read on afterwards.
        """
        if worker := self._worker:
            self._worker = None
            with suppress(Exception):
                worker.result()
