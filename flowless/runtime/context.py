"""What a run knows of its message beyond the body and variables, and of the way by which it came."""

from __future__ import annotations

import re

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Container, Mapping
    from typing import Any, TypeAlias

    from flowless.runtime.continuation import Continuation
    from flowless.runtime.errors import FlowError
    from flowless.runtime.message import Message
    from flowless.runtime.run import Run

    Json: TypeAlias = dict[str, Any]

COMPLETED, DROPPED = "completed", "dropped"
CONTINUED = "continued"
"""A later run takes the message up where this one left it."""
RETRIED = "retried"
"""It failed, and its source will bring it again."""
REFUSED = "refused"
"""It failed or was rejected, and its caller hears of that and may try again."""
DEAD = "dead"
"""It failed for good, or was rejected with nobody to tell, and becomes a dead letter."""
DEAD_LETTERED = "the message was dead-lettered"
"""The log line by which `trace` knows."""

GENERATION = "\tgeneration"
"""Starts a part of a message's `path` that tells new work from that which was undone."""
IDS = 2
_RESULT_BYTES = 4 << 20
_TRACEPARENT = r"(?!ff)([0-9a-f]{2})-((?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2})(-.*)?"
_CARRIED = ("ids", "hops", "slip", "awaited", "element", "arrived_as", "stops", "trace")


class Context:
    """The part that is stored with the message, as its envelope's `sys`. Flows cannot read or change it."""

    ids = IDS
    """How ids are derived. With 1, they hold the positions of blocks, as they did in flowless 0.2."""
    parent: dict[str, str] | None = None
    """The sender's run, as `parentPid`, `parentFlow` and `parentNode`."""
    hops: Mapping[str, int] = {}
    """How often the chain of messages has passed through each flow."""
    reply: Json | None = None
    """The `key` of the object that a caller waits for, and `until` when."""
    slip: Json | None = None
    """The subjects that it still has `to` visit, and their FIFO `group`."""
    awaited: Mapping[str, str] = {}
    """For each barrier that waits for this flow, where to record the end of the message."""
    element: Json | None = None
    """The variables that made it an element of a split, whatever has become of them since."""
    arrived_as = ""
    """Its own event id, if it has taken over a paged run and that run's id."""
    stops = 0
    """How often it has been stored in mid-flow."""
    trace: dict[str, str] | None = None
    """W3C's `traceparent` and `tracestate`, as the headers of the calls that it makes."""

    def update(self, sys: Json) -> Context:
        for name in (*_CARRIED, "parent", "reply"):
            if name in sys:
                setattr(self, name, sys[name])
        return self

    def carried(self) -> Json:
        """What stays with the message over a wait."""
        return {name: value for name in _CARRIED if (value := getattr(self, name))}


def trace_in(headers: Mapping[str, Any]) -> dict[str, str] | None:
    """The trace that these headers belong to. W3C has a malformed one ignored."""
    found = re.fullmatch(_TRACEPARENT, str(headers.get("traceparent", "")).strip())
    if not found or (found[1] == "00" and found[3]):
        return None
    state = str(headers.get("tracestate", ""))
    is_fit = re.fullmatch(r"[ -~]{1,512}", state)
    return {"traceparent": f"00-{found[2]}", **({"tracestate": state} if is_fit else {})}


def trace_beside(own: Container[str], message: Message) -> dict[str, str]:
    """The headers that pass the message's trace on, unless the flow has given a parent of its `own`."""
    return {} if "traceparent" in own else message.run.context.trace or {}


class Progress:
    """What the message has done that its next attempt must know. It is kept when a run fails or waits."""

    def __init__(self, stored: Json | None = None) -> None:
        self.counters: dict[str, Json] = stored.get("counters", {}) if stored else {}
        """A `retry`'s attempts or a `throttle`'s turn, while it is under way. A redrive clears them."""
        self.sent: Json = dict(stored.get("sent", ())) if stored else {}
        """The finished sends, oldest first, each with its reply. A consumer forgets them after 14 days."""
        self.result_bytes: int = stored.get("result_bytes", 0) if stored else 0
        self.source: Json = stored.get("source", {}) if stored else {}
        """For a message that stands for many, such as a file: how far it has been read."""
        self.attempts: int = stored.get("attempts", 0) if stored else 0
        """Those that it had used up when it was last sent to its queue anew, less any given back."""
        self.generations: dict[str, int] = stored.get("generations", {}) if stored else {}
        """How often each block's work has been undone. It outlasts even a redrive from the start."""
        self.restart: str = stored.get("restart", "") if stored else ""
        """SQS's id of the copy that last ran it from its start, after it had been a dead letter."""

    def record(self, mark: str, result: Json, size: int) -> None:
        """A finished send or update. Past the limit, a repeat has to fetch its result again."""
        has_room = self.result_bytes + size <= _RESULT_BYTES
        self.result_bytes += size * has_room
        self.sent[mark] = result if has_room else None

    def shorten(self, sends: int, result_bytes: int) -> None:
        """Forget all that it has recorded since it had that size."""
        while len(self.sent) > sends:
            self.sent.popitem()
        self.result_bytes = result_bytes

    def to_json(self) -> Json:
        members = {**vars(self), "sent": list(map(list, self.sent.items()))}
        return {name: value for name, value in members.items() if value}


class Transport:
    """The live part: what brought the message, and can bring it again. This one is a caller who waits."""

    attempt = 0
    """From 1, where the source counts."""
    retries = False
    """Whether this very message comes again after a failure."""
    can_defer = False
    """Whether it can come again at a given time, to go on from a checkpoint."""
    copy = ""
    """Its source's id for this copy of the message, where it has one. A redriven copy has another."""
    is_redriven = False
    """Whether this is its first run since it was a dead letter."""
    has_come_before = False
    """Whether an earlier run may have had the message, in any copy."""
    has_caller = True
    """Whether someone may want an answer from this run."""

    @property
    def is_sent_again(self) -> bool:
        """Whether an operator sent this copy. A sender's own repeat of a dead letter runs too."""
        return False

    def is_awaited(self, run: Run) -> bool:
        """Whether a caller hears how the run ends. A direct run stands in for the flow's source."""
        host = run.invocation.host
        return not self.retries and (host.trigger is None or host.config["synchronous"])

    def ending_after(self, error: FlowError, run: Run | None) -> str:
        """REFUSED, RETRIED or DEAD."""
        return REFUSED

    def save(self, continuation: Continuation) -> None:
        """From now on, a retry or a redrive starts there."""


CALLER = Transport()


def generation_of(message: Message) -> tuple[str, ...]:
    """To add to a key by which a repeat is known. Empty unless work that was undone is being done anew."""
    return tuple(part for part in message.path if isinstance(part, str) and part.startswith(GENERATION))
