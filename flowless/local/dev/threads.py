"""Runs blocking calls for the event loop, each at once on a thread of its own.

The standard executor would keep the process alive for a slow flow, and doubles the cost of a request.
"""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, TypeVar

Result = TypeVar("Result")
_Job = tuple[asyncio.Future[Any], Callable[..., Any], tuple[Any, ...]]

_SPARE_THREADS = 32


class Threads:
    """To be used from the loop's thread alone."""

    def __init__(self) -> None:
        self._idle: list[SimpleQueue[_Job | None]] = []

    def call(self, function: Callable[..., Result], *arguments: Any) -> asyncio.Future[Result]:
        if self._idle:
            inbox = self._idle.pop()
        else:
            inbox = SimpleQueue()
            threading.Thread(target=self._work, args=(inbox,), name="flowless-request", daemon=True).start()
        future: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
        inbox.put((future, function, arguments))
        return future

    def _work(self, inbox: SimpleQueue[_Job | None]) -> None:
        while job := inbox.get():
            future, function, arguments = job
            outcome: tuple[Callable[[Any], None], Any]
            try:
                outcome = future.set_result, function(*arguments)
            except BaseException as error:
                outcome = future.set_exception, error if isinstance(error, Exception) else RuntimeError(error)
            # The loop may have closed while a flow ran.
            with suppress(RuntimeError):
                future.get_loop().call_soon_threadsafe(self._finish, inbox, future, *outcome)
            del job, arguments, outcome, future

    def _finish(
        self,
        inbox: SimpleQueue[_Job | None],
        future: asyncio.Future[Any],
        settle: Callable[[Any], None],
        value: Any,
    ) -> None:
        if len(self._idle) < _SPARE_THREADS:
            self._idle.append(inbox)
        else:
            inbox.put(None)
        if not future.done():
            settle(value)
