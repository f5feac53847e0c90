"""Runs the threads of flows one at a time, in an order that a seed decides, so that a failure can be repeated.

A thread gives way at each call to AWS, and whenever it sleeps or waits for another.
"""

import random
import threading
from contextlib import ExitStack, contextmanager
from contextvars import copy_context
from dataclasses import dataclass, field
from unittest.mock import patch

from flowless.runtime.threads import Worker

_SHORT_WAIT = 0.01
"""A wait for a lock that is shorter than this can run out. Longer ones are repeated by their callers."""


@dataclass(eq=False)
class _Waiter:
    is_ready: object = lambda: True
    until: float = 0
    turn: threading.Semaphore = field(default_factory=lambda: threading.Semaphore(0))


class Scheduler:
    def __init__(self, seed, clock):
        self._random, self._clock = random.Random(seed), clock
        self._waiting = []
        self.on_start = lambda thread: None

    @contextmanager
    def in_charge(self):
        replacements = {
            "flowless.runtime.threads.Worker": self._scheduled(Worker),
            "flowless.components.core.fork.Thread": self._scheduled(threading.Thread),
            "flowless.runtime.threads.allocate_lock": lambda: _Lock(self),
            "flowless.runtime.locks.allocate_lock": lambda: _Lock(self),
        }
        with ExitStack() as stack:
            for name, replacement in replacements.items():
                stack.enter_context(patch(name, replacement))
            stack.enter_context(patch.object(self._clock, "sleep", self._sleep))
            yield

    def give_way(self, is_ready=lambda: True, until=0):
        self._waiting.append(waiter := _Waiter(is_ready, until))
        self._pass_on()
        assert waiter.turn.acquire(timeout=120), "the threads wait for each other"

    def _sleep(self, seconds):
        self.give_way(until=self._clock.time() + seconds)

    def _pass_on(self):
        ready = [each for each in self._waiting if each.is_ready()]
        self._clock.advance(min(each.until for each in ready) - self._clock.time())
        due = max(self._clock.time(), min(each.until for each in ready))
        chosen = self._random.choice([each for each in ready if each.until <= due])
        self._waiting.remove(chosen)
        chosen.turn.release()

    def _scheduled(self, base):
        scheduler = self

        class Scheduled(base):
            has_ended = False

            def start(self):
                self.waiter, self.variables = _Waiter(), copy_context()
                scheduler._waiting.append(self.waiter)
                scheduler.on_start(self)
                super().start()

            def run(self):
                self.waiter.turn.acquire()
                self.variables.run(super().run)
                self.has_ended = True
                scheduler._pass_on()

            def join(self, timeout=None):
                scheduler.give_way(lambda: self.has_ended)
                super().join()

        return Scheduled


class _Lock:
    def __init__(self, scheduler):
        self._scheduler, self._is_held = scheduler, False

    def acquire(self, timeout=1):
        if self._is_held and timeout < _SHORT_WAIT:
            self._scheduler.give_way()
            return not self._is_held
        if self._is_held:
            self._scheduler.give_way(lambda: not self._is_held)
        self._is_held = True
        return True

    def release(self):
        self._is_held = False
