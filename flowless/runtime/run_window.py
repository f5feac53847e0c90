"""Runs a source's records side by side, and hands back their results in the records' order."""

from __future__ import annotations

from collections import deque

from flowless.runtime import threads

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from flowless.runtime.run import Invocation


class RunWindow:
    """Use it in a `with`, which waits for all that was added. With a size of 1 it starts no thread."""

    def __init__(self, invocation: Invocation, size: int) -> None:
        self._invocation = invocation
        self._size = size if invocation.host.overlaps else 1
        self._running: deque[tuple[threads.Worker, Callable[[Any], None]]] = deque()
        self._group = threads.Group()

    def __enter__(self) -> RunWindow:
        if self._size > 1:
            self._invocation.supervise = threads.supervise
        return self

    def __exit__(self, *_: object) -> None:
        try:
            while self._running:
                self._take_oldest()
        finally:
            self._invocation.supervise = None

    def add(self, work: Callable[[], Any], then: Callable[[Any], None]) -> None:
        """Start the work, and wait until there is room for more.

        `then` gets its result on this thread, once all earlier work has succeeded too.
        """
        if self._size == 1:
            then(work())
            return
        [worker] = threads.start([work], group=self._group)
        self._running.append((worker, then))
        if len(self._running) == self._size:
            self._take_oldest()

    def _take_oldest(self) -> None:
        worker, then = self._running.popleft()
        try:
            result = worker.result()
        except BaseException:
            rest, self._running = self._running, deque()
            threads.finish(worker for worker, _ in rest)
            raise
        then(result)
