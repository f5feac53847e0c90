"""One Lambda invocation, and the runs that its source starts."""

from __future__ import annotations

from collections import deque
from itertools import count
from os import urandom
from time import time

from flowless.runtime.context import CALLER, COMPLETED, CONTINUED, DROPPED, Context, Progress
from flowless.runtime.engine import DROP, FINISH, PARKED, STOP, Lane
from flowless.runtime.errors import INTERMITTENT, Abort, Cancelled, FlowError, Interrupt, Suspend, Timeout

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping
    from typing import Any, TypeAlias

    from flowless.runtime.context import Transport
    from flowless.runtime.continuation import Continuation
    from flowless.runtime.definitions import Place
    from flowless.runtime.engine import Loop, Node, Passes, TraceEntry
    from flowless.runtime.host import Host
    from flowless.runtime.message import Message

    Trigger: TypeAlias = Callable[[Any, "Invocation"], Any]
    """What a source makes: it turns a Lambda event into runs, and returns the function's result."""
else:
    Trigger = object

REPORTING_SECONDS = 0.5
"""Seconds kept back from Lambda's deadline, to answer and report a timeout."""
_CANCEL_CHECK = 0.05
_TIME_TO_END = 1.0
"""Seconds for what follows a run that has used up its own time."""
_128_BITS = (1 << 128) - 1
# A random start and a random odd stride never repeat, and save each run a system call.
_PIDS = count(int.from_bytes(urandom(16)), int.from_bytes(urandom(16)) | 1)


class Invocation:
    """One call of a function. `deadline` leaves time to answer before Lambda ends the call."""

    __slots__ = ("deadline", "host", "locks", "request", "request_id", "started", "supervise")

    def __init__(self, host: Host, request_id: str, deadline: float) -> None:
        self.host = host
        self.request: Any = None
        """The event, where a source keeps it for a block that needs the very bytes that were sent."""
        self.request_id = request_id
        self.deadline = deadline
        self.started = time()
        self.supervise: Callable[[float, Callable[[Any], Any], Any], Any] | None = None
        """Set while its runs are side by side, on threads that the host's alarm cannot reach."""
        self.locks: dict[object, Any] = {}

    def time_left(self) -> float:
        return self.deadline - self.host.clock.time()

    def call_within(self, seconds: float, work: Callable[[Any], Any], argument: Any) -> Any:
        """Gives `work(argument)`, or raises Timeout when the seconds have passed."""
        if self.supervise:
            return self.supervise(seconds, work, argument)
        watchdog = self.host.watchdog
        try:
            watchdog.arm(seconds)
            return work(argument)
        finally:
            watchdog.disarm()

    def run(
        self,
        message: Message,
        timeout: float | None = None,
        transport: Transport = CALLER,
        context: Context | None = None,
        progress: Progress | None = None,
        resumed: Continuation | None = None,
    ) -> Run:
        """Run the flow on the message, to exactly one outcome. A failed flow does not raise.

        Raises FlowError, with no run, if the flow has no way back to where the message is `resumed`.
        """
        host = self.host
        now = host.clock.time()
        seconds = self.deadline - now
        if timeout is not None and timeout < seconds:
            seconds = timeout
        run = message.run = Run(self, message, now + seconds, seconds)
        if transport is not CALLER:
            run.transport, run.context, run.progress = transport, context or Context(), progress or Progress()
            run.parent = run.context.parent
        elif context:
            run.context = context
        message.lane = Lane(run.trace.append if host.event_level == "full" else None)
        if resumed:
            run.resumed, run.counts = resumed, resumed.resume.get("counts", {})
            run.is_resumed = True
            host.waits.resume(resumed, run)
        host.begin(run)
        store = None
        try:
            run.outcome = self.call_within(seconds, _start if host.starting else host.flow.run, message)
        except FlowError as error:
            run.outcome, run.error = "error", error
        except Suspend as wait:
            run.outcome, run.goes_on, store = wait.outcome, wait.goes_on, wait.store
        except Interrupt as interrupt:
            message.lane.cancel()
            run.outcome, run.error = interrupt.outcome, _interrupted(interrupt, host.flow.name, seconds)
        except KeyboardInterrupt:
            message.lane.cancel()
            run.finish("cancel", None)
            raise
        run.conclude(store)
        return run


def _start(message: Message) -> str:
    halts = [hook(message) for hook in message.host.starting]
    return next(filter(None, halts), None) or message.host.flow.run(message)


def _interrupted(interrupt: Interrupt, flow: str, seconds: float) -> FlowError:
    if isinstance(interrupt, Abort):
        error = interrupt.error
    else:
        timed_out = f"flow timed out after {max(seconds, 0):.3g}s: context deadline exceeded"
        error = FlowError(timed_out if isinstance(interrupt, Timeout) else "cancelled", kind=INTERMITTENT)
        error.code = interrupt.outcome
    error.origin = interrupt.origin or f"{flow}:start"
    return error


class _OnFirstUse:
    """An attribute that most runs never need. The branches of a fork get the same value."""

    def __init__(self, make: Callable[[], object]) -> None:
        self._make = make

    def __set_name__(self, _: type, name: str) -> None:
        self._name = name

    def __get__(self, run: Run, _: type) -> object:
        return vars(run).setdefault(self._name, self._make())


_on_first_use: Any = _OnFirstUse


class Run:
    """One message's passage through a flow: a process, in the terms of the events.

    Most runs never set what is declared here with a value.
    """

    rejection: FlowError | None = None
    has_request_id = False
    """Whether its pid is Lambda's id of the request, which no other run then has."""
    goes_on = False
    """Whether another run has the message now."""
    resumed: Continuation | None = None
    is_resumed = False
    start = 0
    """The index of the top-level block that it began at, or inside."""
    deferred: Continuation | None = None
    """For the transport to keep, when the message `goes_on` in its own queue."""
    parked: Continuation | None = None
    """What the run has stored, or has tried to, as its message left its queue."""
    answer: Message | None = None
    """What a caller gets in place of a message that has been stored."""
    recovered_with: dict[str, Any] | None = None
    """The variables that its `error:` chain set, if that made no body. The body is then half made."""
    is_forwarded = False
    """Whether it has gone on along a routing slip, at whose end the caller is answered."""
    _callbacks: Mapping[object, tuple[bool, Callable[[Run], object]]] = {}

    transport: Transport = CALLER
    parent: dict[str, str] | None = None
    """The sender, as `parentPid`, `parentFlow` and `parentNode`."""
    context: Context = _on_first_use(Context)
    progress: Progress = _on_first_use(Progress)
    counts: dict[str, int] = _on_first_use(dict)
    """How many equal sends it has made of each: see `numbering`."""
    passes: dict[Loop, Passes] = _on_first_use(dict)
    journal: dict[str, Any] = _on_first_use(dict)
    """What finished blocks keep for the rest of the message's way, over every wait: JSON or messages."""
    saved_frames: dict[Node, tuple[Message, dict[str, Any]]] = _on_first_use(dict)
    """The message and state of each block that a resumed run has yet to enter again."""

    def __init__(self, invocation: Invocation, message: Message, deadline: float, allowed: float) -> None:
        self.invocation = invocation
        self.message = message
        self.event_id = message.event_id
        self.correlation_id = message.correlation_id
        self.deadline = deadline
        self.allowed = allowed
        """The seconds that it had at its start."""
        self.outcome = ""
        """ok, recovered, drop, stop, error, timeout, cancel, parked or deferred; empty while running."""
        self.ending = ""
        """What has become of the message: one of the endings in `context`."""
        self.error: FlowError | None = None
        self.started = time()
        self.trace: deque[TraceEntry] = deque()
        self._random = next(_PIDS)

    @property
    def pid(self) -> str:
        if self.has_request_id:
            return self.invocation.request_id
        # A version 4 UUID. Importing uuid takes longer than the rest of a cold start.
        digits = (self._random & _128_BITS).to_bytes(16).hex()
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

    def state(self, message: Message, place: Place) -> dict[str, Any]:
        """A block's own state while it runs: empty at first, and as it was if the run resumes inside it.

        Its values are JSON or messages.
        """
        frames = message.lane.frames
        return frames[-1].state if frames and frames[-1].key == place.key else {}

    def abandon_route(self) -> None:
        """Go on at the running block, and not at the one inside it where the message waited."""
        if (lane := self.message.lane).route:
            self.saved_frames.clear()
            lane.arrive(lane.frames[-1].node)

    def as_parent(self, place: Place) -> dict[str, str]:
        return {"parentFlow": place.flow, "parentNode": place.node, "parentPid": self.pid}

    def on_end(self, callback: Callable[[Run], object], *, first: bool = False, once: str = "") -> None:
        """Have it called once `ending` is decided. If it raises, the run fails, and that is decided anew.

        Of those with the same `once`, only the first is called.
        """
        callbacks = vars(self).setdefault("_callbacks", {})
        callbacks.setdefault(once or callback, (not first, callback))

    def go_on_from(self, continuation: Continuation) -> None:
        """However the run ends, have the message come again there, with all its attempts ahead of it.

        Its transport must be one that `can_defer`.
        """
        self.deferred, self.goes_on, self.ending = continuation, True, CONTINUED
        self.progress.attempts -= self.transport.attempt - 1
        self.transport.attempt = 1

    def conclude(self, store: Callable[[], None] | None) -> None:
        self._decide()
        if store or self._callbacks or self.answer:
            self.message.lane.route = ()
            if store:
                self._follow_up(lambda _: store())
            for _, callback in sorted(self._callbacks.values(), key=lambda entry: entry[0]):
                self._follow_up(callback)
            if self.answer and self.outcome == PARKED:
                self.message.take_content(self.answer)
            else:
                self.answer = None
            self._callbacks = {}
        self.finish(self.outcome, self.error)

    @property
    def failure(self) -> FlowError | None:
        """Its error, or else the rejection that stopped it."""
        return self.error or (self.rejection if self.outcome == STOP else None)

    def _decide(self) -> None:
        """The one place that says what has become of the message."""
        if self.outcome == "ok":
            self.ending = COMPLETED
        elif failure := self.failure:
            self.ending = self.transport.ending_after(failure, self)
        else:
            self.ending = CONTINUED if self.goes_on else DROPPED if self.outcome == DROP else COMPLETED

    def _follow_up(self, callback: Callable[[Run], object]) -> None:
        host = self.invocation.host
        # A run with no limit of its own times out with its invocation, which leaves only the time kept back.
        spare = self.invocation.time_left() + REPORTING_SECONDS
        seconds = max(self.time_left(), min(_TIME_TO_END, spare / 2))
        self.deadline = host.clock.time() + seconds
        try:
            self.invocation.call_within(seconds, callback, self)
        except (Exception, Timeout) as cause:
            text = f"the end of the run could not be recorded: {cause!r}"
            error = cause if isinstance(cause, FlowError) else FlowError(text, kind=INTERMITTENT)
            error.origin = error.origin or f"{host.flow.name}:end"
            if self.outcome == "timeout":
                # The timeout is the cause, and is as intermittent as this.
                self.log_handled(error, self.message)
            else:
                self.outcome, self.error = "error", error
            self.goes_on, self.deferred = False, None
            self._decide()

    def reject(self, place: Place, reason: str, status: int) -> None:
        """Say why a block stops the run, for the dead letter that is made if no caller waits."""
        origin = f"{place.flow}:{place.node}"
        text = f'rejected by block "{place.label}" at {origin}: {reason}'
        self.rejection = error = FlowError(self.message.redact(text), status=status)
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

    def break_cycles(self) -> None:
        """Break the cycles of a finished run, so that its data is freed as soon as nothing holds it."""
        if getattr(self.message, "run", None) is self:
            del self.message.run
        if self.ending != COMPLETED or self.is_resumed:
            self.resumed = self.deferred = None
        if error := self.error:
            error.__traceback__ = error.__cause__ = error.__context__ = None

    def log_handled(self, error: FlowError, message: Message) -> None:
        self._log_error("error" if error.kind == INTERMITTENT else "debug", "error handled", error, message)

    def _log_error(self, level: str, text: str, error: FlowError, message: Message) -> None:
        fields = {"error": message.redact(error.text), "error_kind": error.kind}
        message.host.logger.write(level, text, error.origin, message, fields)
