"""Decides when a function's events go out: after the response, where Lambda allows that."""

from __future__ import annotations

import os
from _thread import allocate_lock, start_new_thread
from collections import deque
from time import time

from flowless.runtime.engine import FINISH
from flowless.runtime.events.audience import Audience
from flowless.runtime.events.extension import Extension

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from flowless.runtime.events.publisher import Publisher
    from flowless.runtime.host import Host
    from flowless.runtime.run import Run
    from flowless.runtime.tracing import Tracer

_MAX_AGE = 1.0
_RESERVE = 0.1
"""Seconds before Lambda's deadline at which publishing gives up."""


class Outbox:
    def __init__(
        self, host: Host, topic: str, afterwards: Callable[[], None], tracer: Tracer | None = None
    ) -> None:
        """`afterwards` is other work for the end of each invocation. It goes first, as it cannot block."""
        self._afterwards = afterwards
        self._tracer = tracer
        self.runs: deque[Run] = deque()
        """Runs that the publisher has not seen yet."""
        self._host = host
        self._topic = topic
        self._audience = None if host.config.get("namedTopic") or not topic else Audience(host, topic)
        self._publisher: Publisher | None = None
        self._context: Any = None
        self._ended = allocate_lock()
        self._ended.acquire()
        self._in_background = False
        if runtime_api := os.environ.get("AWS_LAMBDA_RUNTIME_API"):
            try:
                extension = Extension(runtime_api)
            except (OSError, KeyError) as error:
                host.logger.write("warn", f"process events will be sent before each response: {error}")
            else:
                self._in_background = True
                start_new_thread(self._serve, (extension,))

    def invocation_ended(self, context: Any) -> None:
        self._context = context
        if not self._in_background:
            self._flush_last()
        elif self._ended.locked():
            self._ended.release()

    def _serve(self, extension: Extension) -> None:
        # A caller who waits for a response must not share the processor with publishing.
        timeout = -1 if self._host.config["synchronous"] else _MAX_AGE
        try:
            while True:
                extension.next()
                while not self._ended.acquire(timeout=timeout):
                    self._flush(time() + _MAX_AGE, is_last=False)
                self._flush_last()
        except OSError:
            self._in_background = False

    def _flush_last(self) -> None:
        deadline = time() + self._context.get_remaining_time_in_millis() / 1000 - _RESERVE
        self._flush(deadline)
        try:
            if self._tracer:
                self._tracer.flush(deadline)
        except Exception as error:
            self._host.logger.write("warn", f"spans were lost: {error}")

    def _flush(self, deadline: float, is_last: bool = True) -> None:
        try:
            self._afterwards()
            if self.runs and self._audience and not self._audience.may_exist(deadline):
                self._discard(is_last)
                if self._publisher:
                    # A run whose start was published is published to its end.
                    self._publisher.publish(deque(), deadline)
                return
            if self._publisher is None:
                if not self.runs:
                    return
                from flowless.runtime.events.publisher import Publisher

                self._publisher = Publisher(self._host, self._topic)
            self._publisher.publish(self.runs, deadline)
        except Exception as error:
            self._host.logger.write("warn", f"process events were lost: {error}")

    def _discard(self, is_last: bool) -> None:
        """A run that is still going is kept, so that whoever subscribes before its end gets all of it."""
        for _ in range(len(self.runs)):
            run = self.runs.popleft()
            if not (is_last or (run.trace and run.trace[-1][0] == FINISH)):
                self.runs.append(run)
