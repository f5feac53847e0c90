"""Sends process events to SNS."""

from __future__ import annotations

from functools import cache
from time import time

from flowless.runtime.aws.clients import region_of
from flowless.runtime.aws.sns import publish, publish_batch
from flowless.runtime.errors import LOGICAL, FlowError
from flowless.runtime.events.writer import EventWriter

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections import deque
    from collections.abc import Callable
    from typing import Any

    from flowless.runtime.events.writer import Event
    from flowless.runtime.host import Host
    from flowless.runtime.run import Run

_BATCH = 10
_TRIES = 3
_SIDE_BY_SIDE = 4
"""Batches under way at once, since the wait for SNS is billed."""
_ATTEMPT_SECONDS = 3.0
"""Seconds that those may take. The function is billed for them, and serves nobody meanwhile."""


class Publisher:
    def __init__(self, host: Host, topic: str) -> None:
        self._host = host
        self._topic = topic
        self._region = region_of(topic)
        self._writer = EventWriter(host)
        self._fault = ""

    def publish(self, runs: deque[Run], deadline: float) -> None:
        """Send what has happened so far in these runs, and in earlier ones that were still going."""
        while runs:
            self._writer.follow(runs.popleft())
        events = self._writer.drain()
        batches = [events[first : first + _BATCH] for first in range(0, len(events), _BATCH)]
        self._fault = ""
        lost = sum(
            self._send_together(batches[first : first + _SIDE_BY_SIDE], deadline)
            for first in range(0, len(batches), _SIDE_BY_SIDE)
        )
        if lost:
            reason = self._fault or "SNS refused them"
            self._host.logger.write("warn", f"{lost} process events were lost: {reason}")

    def _send_together(self, batches: list[list[Event]], deadline: float) -> int:
        """Each is sent while the one before awaits its answer, which takes less CPU time than threads do.

        Gives the number of events lost. After a fault no more are tried, so an outage is waited out once.
        """
        if self._fault or not batches:
            return sum(map(len, batches))
        deadline = min(deadline, time() + _ATTEMPT_SECONDS)
        send_others = cache(lambda: self._send_together(batches[1:], deadline))
        try:
            return self._send(batches[0], deadline, send_others) + send_others()
        except FlowError as error:
            self._fault = error.text
            return len(batches[0]) + send_others()

    def _send(self, events: list[Event], deadline: float, meanwhile: Callable[[], object]) -> int:
        """Gives the number of events that SNS would not take."""
        entries = [self._entry(str(index), event) for index, event in enumerate(events)]
        for _ in range(_TRIES):
            request = {"TopicArn": self._topic, "PublishBatchRequestEntries": entries}
            try:
                reply = publish_batch(
                    self._host.aws, request, self._region, deadline=deadline, meanwhile=meanwhile
                )
            except FlowError as error:
                if error.kind != LOGICAL:
                    raise
                self._send_singly(entries, deadline)
                return 0
            failed = {failure["Id"] for failure in reply.get("Failed", ())}
            entries = [entry for entry in entries if entry["Id"] in failed]
            if not entries or time() >= deadline:
                break
        return len(entries)

    def _send_singly(self, entries: list[dict[str, Any]], deadline: float) -> None:
        """A batch can be refused as a whole, as too long, when each of its events would do."""
        for entry in entries:
            request = {"TopicArn": self._topic, **entry}
            del request["Id"]
            publish(self._host.aws, request, self._region, deadline=deadline)

    def _entry(self, id: str, event: Event) -> dict[str, Any]:
        pid, kind, level, text = event
        host = self._host
        attributes = {"rs": host.service, "kind": kind, "level": level, "pid": pid, "flow": host.flow.name}
        return {
            "Id": id,
            "Message": text,
            "MessageAttributes": {
                name: {"DataType": "String", "StringValue": value} for name, value in attributes.items()
            },
        }
