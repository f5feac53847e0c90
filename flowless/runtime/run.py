"""One Lambda invocation, and the runs that its source starts."""

from __future__ import annotations

from collections import deque
from itertools import count
from os import urandom
from time import time

from flowless.runtime.engine import DROP, FINISH, Lane
from flowless.runtime.errors import INTERMITTENT, Cancelled, FlowError, Interrupt, Timeout

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, TypeAlias

    from flowless.runtime.definitions import Place
    from flowless.runtime.engine import Jot, Loop
    from flowless.runtime.host import Host
    from flowless.runtime.message import Message

    Trigger: TypeAlias = Callable[[Any, "Invocation"], Any]
    """What a source makes: it turns a Lambda event into runs, and returns the function's result."""
else:
    Trigger = object

_CANCEL_CHECK = 0.05
_128_BITS = (1 << 128) - 1
# A random start and a random odd stride never repeat, and save each run a system call.
_PIDS = count(int.from_bytes(urandom(16)), int.from_bytes(urandom(16)) | 1)


class Invocation:
    """One call of a function. `deadline` leaves time to answer before Lambda ends the call."""

    __slots__ = ("deadline", "host", "request_id", "started")

    def __init__(self, host: Host, request_id: str, deadline: float) -> None:
        self.host = host
        self.request_id = request_id
        self.deadline = deadline
        self.started = time()

    def time_left(self) -> float:
        return self.deadline - self.host.clock.time()

    def run(
        self,
        message: Message,
        timeout: float | None = None,
        parent: dict[str, str] | None = None,
        start: int = 0,
        sys: dict[str, Any] | None = None,
    ) -> Run:
        """Run the flow on the message, to exactly one outcome. A failed flow does not raise."""
        host = self.host
        now = host.clock.time()
        seconds = self.deadline - now
        if timeout is not None and timeout < seconds:
            seconds = timeout
        run = message.run = Run(self, message, now + seconds, parent, start, sys)
        message.lane = Lane(run.trace.append if host.event_level == "full" else None)
        host.begin(run)
        try:
            try:
                host.watchdog.arm(seconds)
                outcome = host.flow.run(message, start)
            finally:
                host.watchdog.disarm()
        except FlowError as error:
            run.finish("error", error)
        except Interrupt as interrupt:
            message.lane.cancel()
            run.finish(interrupt.outcome, _interrupted(interrupt, host.flow.name, seconds))
        except KeyboardInterrupt:
            message.lane.cancel()
            run.finish("cancel", None)
            raise
        else:
            run.finish(outcome, None)
        return run


def _interrupted(interrupt: Interrupt, flow: str, seconds: float) -> FlowError:
    timed_out = f"flow timed out after {max(seconds, 0):.3g}s: context deadline exceeded"
    error = FlowError(timed_out if isinstance(interrupt, Timeout) else "cancelled", kind=INTERMITTENT)
    error.code = interrupt.outcome
    error.origin = interrupt.origin or f"{flow}:start"
    return error


class Run:
    """One message's passage through a flow: a process, in the terms of the events."""

    __slots__ = (
        "_random",
        "correlation_id",
        "deadline",
        "error",
        "event_id",
        "invocation",
        "message",
        "outcome",
        "parent",
        "passes",
        "rejection",
        "start",
        "started",
        "sys",
        "trace",
    )

    def __init__(
        self,
        invocation: Invocation,
        message: Message,
        deadline: float,
        parent: dict[str, str] | None,
        start: int,
        sys: dict[str, Any] | None,
    ) -> None:
        self.invocation = invocation
        self.message = message
        self.event_id = message.event_id
        self.correlation_id = message.correlation_id
        self.deadline = deadline
        self.parent = parent
        """The sender, as `parentPid`, `parentFlow` and `parentNode`."""
        self.start = start
        self.sys: dict[str, Any] = {} if sys is None else sys
        """The framework's own properties, which neither variables nor requests can touch."""
        self.started = time()
        self.trace: deque[Jot] = deque()
        self.passes: dict[Loop, int] = {}
        self.outcome = ""
        """ok, recovered, drop, stop, error, timeout, cancel, parked or deferred; empty while running."""
        self.error: FlowError | None = None
        self.rejection: FlowError | None = None
        self._random = next(_PIDS)

    @property
    def pid(self) -> str:
        # A version 4 UUID. Importing uuid takes longer than the rest of a cold start.
        digits = f"{self._random & _128_BITS:032x}"
        return f"{digits[:8]}-{digits[8:12]}-4{digits[13:16]}-a{digits[17:20]}-{digits[20:]}"

    @property
    def status(self) -> str:
        """completed, dropped or failed."""
        return "failed" if self.error else "dropped" if self.outcome == DROP else "completed"

    def time_left(self) -> float:
        return self.deadline - self.invocation.host.clock.time()

    def sleep(self, seconds: float, lane: Lane) -> None:
        """Wait on the host's clock, but not past the deadline or a cancellation."""
        clock = self.invocation.host.clock
        until = clock.time() + seconds
        while (now := clock.time()) < until:
            if lane.cancelled:
                raise Cancelled("cancelled")
            if now >= self.deadline:
                raise Timeout
            clock.sleep(min(until - now, self.deadline - now, _CANCEL_CHECK))

    def reject(self, place: Place, reason: str, status: int) -> None:
        """Say why a block stops the run, for the dead letter that is made if no caller waits."""
        origin = f"{place.flow}:{place.node}"
        text = f'rejected by block "{place.label}" at {origin}: {reason}'
        self.rejection = error = FlowError(self.invocation.host.redact(text), status=status)
        error.block, error.origin = place.label, origin

    def finish(self, outcome: str, error: FlowError | None) -> None:
        host = self.invocation.host
        self.outcome = outcome
        self.error = error
        self.trace.append((FINISH, self.message.lane, None, time(), None))
        if error:
            error.text = self.message.redact(error.text)
            self._log_error("error", "flow failed", error, self.message)
        host.end(self)

    def untie(self) -> None:
        """Break the cycles of a finished run, so that its data is freed as soon as nothing holds it."""
        if getattr(self.message, "run", None) is self:
            del self.message.run
        if error := self.error:
            error.__traceback__ = error.__cause__ = error.__context__ = None

    def log_handled(self, error: FlowError, message: Message) -> None:
        self._log_error("error" if error.kind == INTERMITTENT else "debug", "error handled", error, message)

    def _log_error(self, level: str, text: str, error: FlowError, message: Message) -> None:
        fields = {"error": message.redact(error.text), "error_kind": error.kind}
        message.host.logger.write(level, text, error.origin, message, fields)
