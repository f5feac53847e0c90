"""Records what goes into and out of each block of a local run.

Blocks never edit data in place, so the recorder only refers to it. `records` makes a bounded copy.
"""

from __future__ import annotations

import threading
from time import time
from typing import TYPE_CHECKING, Any, NamedTuple

from flowless.runtime.engine import Halt, Node, Step, as_flow_error
from flowless.runtime.errors import FlowError, Interrupt, Suspend

if TYPE_CHECKING:
    from flowless.local.host import LocalHost
    from flowless.runtime.message import Message
    from flowless.runtime.run import Run

PASSES = 25
"""Of each block in a run. As many later ones that fail or wait are kept too."""
CALLING_PASSES = 500
"""Of a block that calls another system, since a saved case needs every answer."""
MAX_NOTES = 20
"""The log lines of one pass, and its calls."""

PASSED, FAILED, WAITS = "passed", "failed", "waits"
"""With the halts, the ways in which a pass ends."""

Json = dict[str, Any]
State = tuple[Any, bool, Json]
"""A message's body, whether that is raw, and its variables."""


class Call(NamedTuple):
    title: str
    request: Any
    answer: Any
    seconds: float


class Pass:
    """One message's way through one block."""

    after: State | None = None
    ending = ""
    """Empty while it runs."""
    error: Json | None = None
    """As a mock would write it."""
    ended = 0.0
    lane = 0
    logs: tuple[str, ...] = ()
    calls: tuple[Call, ...] = ()
    left_out = 0

    def __init__(self, node: Node, number: int, message: Message) -> None:
        self.node = node
        self.number = number
        self.before: State = message.body, message.raw, message.vars.copy()

    def end(self, message: Message) -> None:
        self.after = message.body, message.raw, message.vars.copy()
        self.ended = time()


class Recording:
    output: State | None = None
    has_failures = False
    late_passes = 0

    def __init__(self, run: Run) -> None:
        message = run.message
        self.run = run
        self.input: State = message.body, message.raw, message.vars.copy()
        self.counts: dict[Node, int] = {}
        self.passes: list[Pass] = []

    def finish(self) -> None:
        message = self.run.message
        self.output = message.body, message.raw, message.vars.copy()

    def clear(self) -> None:
        self.input = self.output = None, False, {}
        self.passes = []

    def note(self, this: Pass, raised: Exception | Interrupt) -> None:
        if isinstance(raised, Suspend):
            this.ending = WAITS
        else:
            this.ending, this.error, self.has_failures = FAILED, _described(raised), True

    def keeps_late(self, late: Pass) -> bool:
        if late.ending not in (FAILED, WAITS) or self.late_passes >= PASSES:
            return False
        self.late_passes += 1
        self.passes.append(late)
        return True


class _Running(threading.local):
    current: Pass | None = None


_running = _Running()


def is_in_block() -> bool:
    return _running.current is not None


def record_log(line: str) -> None:
    """For the block that this thread is running, if any."""
    if current := _running.current:
        if len(current.logs) < MAX_NOTES:
            current.logs += (line,)
        else:
            current.left_out += 1


def record_call(call: Call) -> None:
    if current := _running.current:
        if len(current.calls) < MAX_NOTES:
            current.calls += (call,)
        else:
            current.left_out += 1


class Recorder:
    def __init__(self) -> None:
        self.recordings: dict[Run, Recording] = {}
        """Whoever is done with one takes it out."""

    def begin(self, run: Run) -> Recording:
        recording = self.recordings[run] = Recording(run)
        return recording

    def attach(self, host: LocalHost) -> None:
        blocks = {(flow.name, block.id): block for flow in host.function.flows for block in flow.walk()}
        for node in host.nodes:
            block = blocks[node.flow, node.id]
            most = CALLING_PASSES if block.definition.network else PASSES
            node.step = self._recorded(node.step, node, most, not (block.chains or block.calls))

    def _recorded(self, step: Step, node: Node, most: int, is_leaf: bool) -> Step:
        recordings, is_quiet = self.recordings, is_leaf

        def run(message: Message) -> Halt:
            nonlocal is_quiet
            run = message.run
            if (recording := recordings.get(run)) is None:
                return step(message)
            number = recording.counts[node] = recording.counts.get(node, 0) + 1
            if number > most and is_quiet:
                # A long loop must stay fast, and such a block fails before it changes the message.
                try:
                    return step(message)
                except (Exception, Interrupt) as error:
                    this = Pass(node, number, message)
                    recording.note(this, error)
                    if recording.keeps_late(this):
                        this.end(message)
                    raise
            # A run on its way back to a wait has yet to be given the message that it had there.
            this = Pass(
                node, number, run.saved_frames.get(node, (message,))[0] if run.is_resumed else message
            )
            this.lane = id(message.lane)
            if number <= most:
                recording.passes.append(this)
            outer, _running.current = _running.current, this
            try:
                halt = step(message)
                this.ending = halt or PASSED
                return halt
            except (Exception, Interrupt) as error:
                recording.note(this, error)
                raise
            finally:
                _running.current = outer
                if this.logs or this.calls:
                    is_quiet = False
                if number <= most or (this.ending is not PASSED and recording.keeps_late(this)):
                    this.end(message)

        return run


def _described(cause: Exception | Interrupt) -> Json:
    """Now, since each enclosing block adds to an error's text."""
    if isinstance(cause, Interrupt):
        error = getattr(cause, "error", None)
        return _described(error) if error else {"error": cause.outcome, "interrupt": cause.outcome}
    error = cause if isinstance(cause, FlowError) else as_flow_error(cause)
    members = {"status": error.status, "retryAfter": error.retry_after, "errorBody": error.body}
    return {"error": error.text, "kind": error.kind, **{k: v for k, v in members.items() if v is not None}}
