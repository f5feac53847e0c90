"""The messages that wait for a signal, a time or another attempt."""

from __future__ import annotations

import threading
from typing import Any

from flowless.compiler.edits.outline import outline_of
from flowless.compiler.env_config import redactor_of
from flowless.compiler.service import Function, Service
from flowless.local.world import World
from flowless.runtime.context import RETRIED
from flowless.runtime.run import Run

Json = dict[str, Any]

MAX_WAITING = 1000


class QueuedWaits:
    """Those that wait in the queue that they came from, known by the runs that left them there."""

    def __init__(self) -> None:
        self._rows: dict[tuple[str, str, str], Json] = {}
        self._lock = threading.Lock()

    def add(self, function: Function, run: Run) -> None:
        if run.deferred:
            row = {"block": run.deferred.at[-1][1], "until": run.deferred.until}
        elif run.ending == RETRIED and function.needs.queues.consumes:
            row = {"block": None, "until": None}
        else:
            return
        with self._lock:
            key = function.service.name, function.name, run.event_id
            self._rows[key] = {"id": run.event_id, "flow": function.name, **row}
            if len(self._rows) > MAX_WAITING:
                del self._rows[next(iter(self._rows))]

    def remove(self, function: Function, run: Run) -> None:
        with self._lock:
            self._rows.pop((function.service.name, function.name, run.event_id), None)

    def of(self, service: Service) -> list[Json]:
        with self._lock:
            return [row for key, row in self._rows.items() if key[0] == service.name]


def waiting_in(service: Service, world: World, queued: QueuedWaits) -> list[Json]:
    """The soonest first. Blocks that store messages list their own."""
    busy = {flow for depth in world.depths() if depth.in_flight + depth.delayed for flow in depth.flows}
    # A message can leave its queue with no further run, as when a rival takes it.
    rows = [row for row in queued.of(service) if row["flow"] in busy]
    if busy:
        from flowless.local.stranded import stores_of

        stores, states = (
            stores_of(service, world.account),
            {block.state for block in outline_of(service).blocks},
        )
        stored = {(row["flow"], row["id"]): row for state in states for row in state.waiting(stores)}
        rows += stored.values()
    redact = redactor_of(service.files.env)
    return [
        {**row, "service": service.name, "key": row.get("key") and redact(row["key"])}
        for row in sorted(rows, key=lambda row: row["until"] or 0)
    ]
