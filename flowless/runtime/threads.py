"""Threads for work that runs side by side: the messages of a batch, and the passes of a loop."""

from __future__ import annotations

import sys
from _thread import allocate_lock
from contextvars import copy_context
from threading import Lock, Thread, current_thread

from flowless.runtime.engine import Chain
from flowless.runtime.errors import Timeout
from flowless.runtime.watchdog import WATCHDOG

TYPE_CHECKING = False
if TYPE_CHECKING:
    from _thread import LockType
    from collections.abc import Callable, Container, Iterable
    from types import FrameType
    from typing import Any

_CHECK_EVERY = 0.05
_GATHER_SECONDS = 0.005
"""A request to AWS costs as much as 25 ms of a function's time."""
_CHAIN_CODE = Chain.__call__.__code__


class Group(set["Worker"]):
    """The unfinished workers that stem from one thread."""

    def __init__(self) -> None:
        self.shared_requests: dict[object, _SharedRequest] = {}
        self.lock = Lock()

    def leaves(self) -> list[Worker]:
        """Those that are not waiting for another."""
        workers = set(self)
        return [worker for worker in workers if worker.awaited not in workers]


class _SharedRequest:
    """Items that go in one request, which the worker that brought the first makes."""

    def __init__(self) -> None:
        self.items: list[Any] = []
        self.taken: Container[int] = ()
        self.waiting: list[LockType] = []
        """A lock for each item's worker. The first wakes when all have come, the others when all is sent."""


class Worker(Thread):
    """Calls one function. With `seconds`, Timeout is raised in it when they have passed."""

    def __init__(self, work: Callable[[], Any], seconds: float | None, group: Group) -> None:
        super().__init__(name="flowless-worker", daemon=True)
        self.group = group
        self.awaited: Worker | None = None
        self.wakes_at = 0.0
        """Set by a local clock on which it sleeps."""
        self._work = work
        self._seconds = seconds
        self._variables = copy_context()
        self._result: Any = None
        self._failure: BaseException | None = None
        self._running = allocate_lock()
        self._running.acquire()
        group.add(self)

    def run(self) -> None:
        try:
            try:
                if self._seconds is not None:
                    WATCHDOG.arm(self._seconds)
                self._result = self._variables.run(self._work)
            finally:
                WATCHDOG.disarm()
        except BaseException as failure:
            # The timeout can interrupt the first call.
            WATCHDOG.disarm()
            self._failure = failure
        self.group.discard(self)
        self._running.release()

    def result(self) -> Any:
        """Wait for the function's result, or raise what it raised. Call this once.

        An exception cannot reach a thread that is blocked in a system call, so such a worker is left behind.
        It gets its Timeout as soon as the call returns, before it can do anything else.
        """
        if isinstance(caller := current_thread(), Worker):
            caller.awaited = self
        while not self._running.acquire(timeout=_CHECK_EVERY):
            if WATCHDOG.is_stuck(self.ident):
                raise _timeout_at(sys._current_frames().get(self.ident or 0))
        if self._failure:
            raise self._failure
        return self._result

    def gather(self, key: object, item: Any, most: int, send: Callable[[list[Any]], Container[int]]) -> bool:
        """Have the item sent together with those that other workers bring for the same key just now.

        `send` gives the indexes of the items that were taken. With False, the caller must send its own.
        """
        group, new, waiting = self.group, _SharedRequest(), allocate_lock()
        waiting.acquire()
        try:
            with WATCHDOG.shield, group.lock:
                shared = group.shared_requests.setdefault(key, new)
                index = len(shared.items)
                shared.items.append(item)
                shared.waiting.append(waiting)
                if index + 1 >= min(most, len(group.leaves())):
                    del group.shared_requests[key]
                    shared.waiting[0].release()
            if shared is new:
                waiting.acquire(timeout=_GATHER_SECONDS)
                self._close(key, new)
                new.taken = send(new.items) if len(new.items) > 1 else ()
        finally:
            # Even if this worker's time is up, the others go on.
            self._close(key, new)
            for other in new.waiting[1:]:
                other.release()
        # In steps, since a timeout cannot reach a thread that waits for a lock.
        while shared is not new and not waiting.acquire(timeout=_CHECK_EVERY):
            pass
        return index in shared.taken

    def _close(self, key: object, shared: _SharedRequest) -> None:
        with WATCHDOG.shield, self.group.lock:
            if self.group.shared_requests.get(key) is shared:
                del self.group.shared_requests[key]


def start(
    works: Iterable[Callable[[], Any]], seconds: float | None = None, group: Group | None = None
) -> list[Worker]:
    """A thread for each, since nested uses could exhaust any pool and then wait on it for ever."""
    caller = current_thread()
    if group is None:
        group = caller.group if isinstance(caller, Worker) else Group()
    workers = [Worker(work, seconds, group) for work in works]
    for worker in workers:
        with WATCHDOG.shield:
            worker.start()
    return workers


def finish(workers: Iterable[Worker]) -> list[Any]:
    """Wait for them all, and then give their results or raise the first failure."""
    results, failures = [], []
    for worker in workers:
        try:
            results.append(worker.result())
        except KeyboardInterrupt:
            raise
        except BaseException as failure:
            failures.append(failure)
    if failures:
        raise failures[0]
    return results


def supervise(seconds: float, work: Callable[[Any], Any], argument: Any) -> Any:
    """Call `work(argument)` with a time limit that holds on any thread, even if the work is blocked."""
    [worker] = start([lambda: work(argument)], seconds)
    return worker.result()


def _timeout_at(frame: FrameType | None) -> Timeout:
    """It names the block in which a worker is stuck."""
    while frame and frame.f_code is not _CHAIN_CODE:
        frame = frame.f_back
    timeout = Timeout()
    if node := frame and frame.f_locals.get("node"):
        timeout.origin = f"{node.flow}:{node.id}"
    return timeout
