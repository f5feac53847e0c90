"""Runs blocking calls for the event loop.

Quick calls take turns on one thread, since threads that contend for the interpreter triple the cost
of a request. As soon as the line stops moving, more threads join in, so a slow call holds up no other.
"""

from __future__ import annotations

import asyncio
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, TypeVar

Result = TypeVar("Result")
_Job = tuple[asyncio.Future[Any], Callable[..., Any], tuple[Any, ...]]

_ATTEMPT_SECONDS = 0.003
_SPARE_THREADS = 8


class Threads:
    def __init__(self) -> None:
        self._line: deque[_Job] = deque()
        self._lock = threading.Lock()
        self._working = 0
        self._asleep: list[SimpleQueue[None]] = []
        self._is_watched = False

    def call(self, function: Callable[..., Result], *arguments: Any) -> asyncio.Future[Result]:
        loop = asyncio.get_running_loop()
        future: asyncio.Future[Result] = loop.create_future()
        job = future, function, arguments
        with self._lock:
            self._line.append(job)
            if not self._working:
                self._add_worker()
            elif not self._is_watched:
                self._is_watched = True
                loop.call_later(_ATTEMPT_SECONDS, self._watch, self._line[0][0])
        return future

    def _watch(self, was_first: asyncio.Future[Any]) -> None:
        with self._lock:
            self._is_watched = bool(self._line)
            if self._line:
                first = self._line[0][0]
                for _ in range(min(self._working, len(self._line)) if first is was_first else 0):
                    self._add_worker()
                first.get_loop().call_later(_ATTEMPT_SECONDS, self._watch, first)

    def _add_worker(self) -> None:
        self._working += 1
        if self._asleep:
            self._asleep.pop().put(None)
        else:
            # A daemon, so that a slow flow cannot keep a stopped server alive.
            threading.Thread(target=self._work, name="flowless-request", daemon=True).start()

    def _work(self) -> None:
        alarm: SimpleQueue[None] = SimpleQueue()
        while True:
            with self._lock:
                job = self._line.popleft() if self._line else None
                if job is None:
                    self._working -= 1
                    if len(self._asleep) >= _SPARE_THREADS:
                        return
                    self._asleep.append(alarm)
            if job:
                _run(*job)
            else:
                alarm.get()


def _run(future: asyncio.Future[Any], function: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
    result, failure = None, None
    try:
        result = function(*arguments)
    except BaseException as error:
        failure = error if isinstance(error, Exception) else RuntimeError(repr(error))
    # The loop may have closed while a flow ran.
    with suppress(RuntimeError):
        future.get_loop().call_soon_threadsafe(_settle, future, result, failure)


def _settle(future: asyncio.Future[Any], result: Any, failure: Exception | None) -> None:
    if future.done():
        return
    if failure:
        future.set_exception(failure)
    else:
        future.set_result(result)
