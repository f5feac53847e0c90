"""For what must follow the end of a message: a barrier's record, a slip's next stop, an aggregate's gap."""

from __future__ import annotations

from flowless.runtime.engine import DEFERRED, PARKED, STOP, Flow
from flowless.runtime.errors import INTERMITTENT, FlowError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from flowless.runtime.host import Host
    from flowless.runtime.message import Message
    from flowless.runtime.run import Run

    Around = Callable[[Flow, Message, int], str]

GOES_ON = "goesOn"
"""In `run.sys`, where the outcome would mislead: whether a later run takes the message up."""
DEAD_LETTERED = "the message was dead-lettered"
"""The log line by which `trace` knows."""
_REPLY_TIME = 1
"""Seconds in which a reply is sure to be written and seen."""


def wrap_flow(host: Host, around: Around) -> None:
    """Make each run of the function's flow `around(flow, message, start)`, which calls `flow.run`."""
    name = host.config["flow"]
    host.flows[name] = _Wrapped(host.flows[name], around)


class _Wrapped(Flow):
    def __init__(self, flow: Flow, around: Around) -> None:
        super().__init__(flow.name, flow.process, flow.error)
        self._flow = flow
        self._around = around

    def run(self, message: Message, start: int = 0) -> str:
        # With a path, the flow has been called as part of a run.
        return self._flow.run(message, start) if message.path else self._around(self._flow, message, start)


def untold(whom: str, flow: Flow, cause: Exception) -> FlowError:
    """The run must be tried again, whatever the cause, since another waits to hear of its end."""
    error = FlowError(f"{whom} could not be told that the message has ended: {cause}", kind=INTERMITTENT)
    error.origin = f"{flow.name}:end"
    return error


def caller_waits(host: Host, sys: dict[str, Any]) -> bool:
    """Whether a queued request's sender is sure to hear how it ended."""
    return "reply" in sys and host.clock.time() + _REPLY_TIME < sys["reply"]["until"]


def unheard_rejection(outcome: str, run: Run) -> FlowError | None:
    """A rejection that no caller hears of makes the message a dead letter, with this error."""
    # Runs whose caller is on the line, as over HTTP, have no attempts.
    is_unheard = outcome == STOP and "attempt" in run.sys and not caller_waits(run.invocation.host, run.sys)
    return run.rejection if is_unheard else None


def has_ended(outcome: str, run: Run) -> bool:
    """A message that was rejected has not: it may be redriven, or its caller may try again."""
    is_rejected = outcome == STOP and run.rejection is not None
    return not is_rejected and not run.sys.get(GOES_ON, outcome in (PARKED, DEFERRED))


def has_failed_for_good(error: FlowError, run: Run) -> bool:
    if error.is_final or "attempt" not in run.sys:
        return True
    queue = run.invocation.host.config.get("ownQueue" if "kind" in run.sys else "queue")
    return queue is not None and bool(run.sys["attempt"] >= queue["maxReceives"])
