"""Plays Lambda's event source mappings: takes batches from local queues to the real handlers."""

from __future__ import annotations

import threading
import traceback
from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from flowless.compiler.needs.queues import Queue, queues_of, visibility_of
from flowless.compiler.service import Function, Service
from flowless.language.problems import UserError
from flowless.runtime.queues.delivery import receives_of

if TYPE_CHECKING:
    from flowless.local.standin.queues import QueueStore
    from flowless.local.world import World
    from flowless.runtime.run import Invocation, Run

MAX_MESSAGES = 100_000
_MAX_AT_ONCE = 16
"""Invocations of one mapping in the background."""
_NAP = 0.05


@dataclass(eq=False)
class _Mapping:
    queue: Queue
    visibility: int
    running: int = 0


@dataclass
class _Batch:
    mapping: _Mapping
    records: list[dict[str, Any]]


class Pump:
    def __init__(self, world: World, store: QueueStore) -> None:
        self._world = world
        self._store = store
        self._changed = threading.Condition()
        self._running = 0
        self._blocked: Counter[Invocation] = Counter()
        """The running invocations that are waiting for a reply."""
        self.in_background = False
        self.replace(world.services)

    def replace(self, services: Sequence[Service]) -> None:
        with self._changed:
            self._mappings = deque(
                _Mapping(queue, visibility_of(consumers))
                for service in services
                for consumers in queues_of(service).values()
                for queue in consumers
            )

    def prefer(self, function: Function) -> None:
        """Let this function take the next message, among those that compete for it."""
        with self._changed:
            self._mappings = deque(
                sorted(self._mappings, key=lambda each: each.queue.function is not function)
            )

    def settle(self, limit: int, horizon: float | None) -> None:
        clock = self._world.clock
        until = None if horizon is None else clock.time() + horizon
        delivered = 0
        while True:
            with self._changed:
                batch = self._take()
                if batch is None and self._running:
                    self._changed.wait(_NAP)
                    continue
            if batch:
                self._deliver(batch)
                delivered += sum(receives_of(record) == 1 for record in batch.records)
                if delivered > limit:
                    raise UserError(
                        f"the queues are not empty after {limit:,} messages, the last to flow "
                        f'"{batch.mapping.queue.function.name}": do the flows feed each other without end?'
                    )
                continue
            waits = [
                wait for each in list(self._mappings) if (wait := self._store.due_in(each.queue)) is not None
            ]
            if not waits or self.in_background or (until is not None and clock.time() + min(waits) > until):
                return
            clock.sleep(min(waits) + 0.001)

    def deliver_while_waiting(self, run: Run, seconds: float) -> None:
        """For a run that waits for a reply: deliver a batch, or let time pass if nothing else can move."""
        consuming = Counter([run.invocation] if run.transport.attempt else [])
        with self._changed:
            self._blocked += consuming
        try:
            self._move_on(run, seconds)
        finally:
            with self._changed:
                self._blocked -= consuming

    def start_what_is_due(self) -> None:
        """Give each batch that is ready a thread."""
        while batch := self._take():
            self._start(batch)

    def _move_on(self, run: Run, seconds: float) -> None:
        with self._changed:
            batch = None if self.in_background else self._take()
            if batch is None and (self.in_background or self._running > len(self._blocked)):
                self._changed.wait(seconds)
                return
        if batch is None:
            self._world.clock.sleep(seconds)
            return
        # On a thread of its own, since a thread has one deadline.
        self._start(batch).join(max(min(seconds + 1, run.time_left()), 0))

    def _start(self, batch: _Batch) -> threading.Thread:
        thread = threading.Thread(target=self._deliver, args=(batch,), name="flowless-delivery", daemon=True)
        thread.start()
        return thread

    def _take(self) -> _Batch | None:
        with self._changed:
            for _ in range(len(self._mappings)):
                mapping = self._mappings[0]
                self._mappings.rotate(-1)
                if mapping.running >= min(max(mapping.queue.listeners or _MAX_AT_ONCE, 2), _MAX_AT_ONCE):
                    continue
                if records := self._store.take(mapping.queue, mapping.visibility):
                    mapping.running += 1
                    self._running += 1
                    return _Batch(mapping, records)
            return None

    def _deliver(self, batch: _Batch) -> None:
        queue = batch.mapping.queue
        try:
            response = self._world.host(queue.function).call({"Records": batch.records})
            failed = {failure["itemIdentifier"] for failure in response["batchItemFailures"]}
            self._store.delete(queue.name, {record["messageId"] for record in batch.records} - failed)
        except Exception:
            # As on Lambda, the whole batch comes back after its visibility timeout.
            self._world.write_log(
                f'the function of "{queue.function.name}" crashed\n{traceback.format_exc()}'
            )
        finally:
            with self._changed:
                batch.mapping.running -= 1
                self._running -= 1
                self._changed.notify_all()
            self._world.activity.set()
