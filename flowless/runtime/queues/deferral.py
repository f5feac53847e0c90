"""Deferring: a run ends, its message stays hidden in its queue, and a later delivery takes the run up again.

The message's inbox item keeps, as JSON under `wait:<copy>`:

    v, notes   the format, and what the waiting blocks have noted
    until      when to go on
    block      the top-level block to start at: its label, and which of how many with that label it is
    message    as it entered that block, or the name of an object that holds it
    sys        what the run had added to its `sys`

After a failure it keeps only the notes, so the flow starts again but its attempts do not.
"""

from __future__ import annotations

from flowless.runtime.engine import DEFERRED
from flowless.runtime.errors import INTERMITTENT, FlowError
from flowless.runtime.message import Message
from flowless.runtime.queues import envelope
from flowless.runtime.queues.limits import DEFERRED_MESSAGES
from flowless.runtime.state import blobs
from flowless.runtime.waiting import DEFERRAL, SHORT

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from flowless.runtime.engine import Halt, Step
    from flowless.runtime.host import Host
    from flowless.runtime.queues.delivery import Delivery

    Json = dict[str, Any]

_CARRIED = ("awaited",)


class Deferral:
    """One delivery's waits."""

    def __init__(self, delivery: Delivery, kept: str) -> None:
        self._delivery = delivery
        self._host = delivery.invocation.host
        self._kept: Json = envelope.unpack(kept) if kept else {}
        self.notes: Json = self._kept.get("notes", {})
        self.entry: tuple[int, Message] | None = None
        """While a top-level block runs: its index, and the message that entered it."""
        self.until: float = self._kept.get("until", 0)
        self.is_asked = False
        self._event_id = ""

    @property
    def is_possible(self) -> bool:
        return self.entry is not None

    @property
    def seconds_left(self) -> float:
        return max(self.until - self._host.clock.time(), 0)

    @property
    def is_early(self) -> bool:
        """SQS hides a message for 12 hours at most, and can deliver it twice."""
        return self.seconds_left >= SHORT

    def ask(self, until: float) -> Halt:
        if not self._delivery.lasts_until(until):
            seconds = until - self._host.clock.time()
            error = FlowError(f"a wait of {seconds:,.0f}s would outlast the message", kind=INTERMITTENT)
            error.attempts = self._delivery.sys["attempt"]
            raise error
        self.until, self.is_asked = until, True
        return DEFERRED

    def resume(self, sys: Json) -> tuple[Message, int] | None:
        """The message and the top-level block to go on with. Where a deploy took the block, start again."""
        blocks = _blocks(self._host)
        if self._kept.get("block") not in blocks:
            return None
        frozen = blobs.unstow(self._host, self._kept["message"])
        message = Message(self._host, None, None, frozen["runID"], frozen["correlationID"])
        self._event_id = frozen["eventID"]
        envelope.fill(message, frozen)
        sys.update(self._kept["sys"])
        return message, blocks.index(self._kept["block"])

    def enter(self, index: int, message: Message) -> None:
        # A run takes its id from its message, but a barrier can have given the message another.
        message.event_id, self._event_id = self._event_id or message.event_id, ""
        self.entry = (index, message.copy())

    def checkpoint(self) -> str:
        """What to keep of a run that was deferred."""
        assert self.entry
        index, message = self.entry
        frozen = {
            "body": message.body,
            "raw": message.raw,
            "vars": message.visible_vars(),
            "eventID": message.event_id,
            "runID": message.run.event_id,
            "correlationID": message.correlation_id,
        }
        run = message.run
        return self.progress(
            until=self.until,
            block=_blocks(self._host)[index],
            message=blobs.stow(self._host, frozen, DEFERRED_MESSAGES + run.pid),
            sys={key: run.sys[key] for key in _CARRIED if key in run.sys},
        )

    def progress(self, **more: Any) -> str:
        """What to keep of a run that failed."""
        return blobs.write_json({"v": envelope.VERSION, "notes": self.notes, **more})


def _blocks(host: Host) -> list[list[Any]]:
    labels = [node.label for node in host.flow.process.nodes]
    return [[label, labels[:index].count(label), labels.count(label)] for index, label in enumerate(labels)]


def allow_deferring(host: Host) -> None:
    """Have each top-level block of the function's flow remember how it was entered."""
    for index, node in enumerate(host.flows[host.config["flow"]].process.nodes):
        node.step = _remembering(node.step, index)


def _remembering(step: Step, index: int) -> Step:
    def run(message: Message) -> Halt:
        deferral = message.run.sys.get(DEFERRAL)
        # With a path, the flow has been called as part of a run.
        if deferral is None or message.path:
            return step(message)
        deferral.enter(index, message)
        try:
            halt = step(message)
        finally:
            if not deferral.is_asked:
                deferral.entry = None
        # A block in between may have ignored its sub-flow's halt.
        return DEFERRED if deferral.is_asked else halt

    return run
