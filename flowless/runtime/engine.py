"""Runs a message through chains of blocks.

A step changes the message and returns None to go on, or a halt. It fails by raising FlowError.
While events are on, each move is recorded on the run's trace; `events.writer` turns that into
process events later, off the response path.
"""

from __future__ import annotations

from time import time

from flowless.runtime.env import redact_within
from flowless.runtime.errors import (
    INTERMITTENT,
    LOGICAL,
    Cancelled,
    FlowError,
    Interrupt,
    StateError,
    Suspend,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any, TypeAlias

    from flowless.runtime.message import Message
    from flowless.runtime.waiting import Frame

    Halt: TypeAlias = str | None
    Step: TypeAlias = Callable[[Message], Halt]
    TraceEntry: TypeAlias = tuple[int, "Lane | None", Any, float, Any]
    """What happened, in which lane, to what, when, and with what result."""
    Record: TypeAlias = Callable[[TraceEntry], None]
else:
    Halt = Step = object

DROP = "drop"
"""The chain ends with no message."""
STOP = "stop"
"""Every remaining block is skipped, and the flow completes."""
SKIP: str = type("Skip", (str,), {})(DROP)
"""A drop that means "not this one": a loop that finds `halt is SKIP` goes on with its next pass."""
PARKED = "parked"
"""The outcome of a run whose message is stored, in the table or the flow's internal queue."""
DEFERRED = "deferred"
"""The outcome of a run whose message is hidden in the queue that it came from."""

ENTER, EXIT, BRANCH, UNTRACED, SPLIT, CALL, RETURN, RESUME, LOG, FINISH = range(10)
TRACED_PASSES = 25


class Untraced:
    """The passes of one run of a loop that are only counted. It is recorded once, however many follow."""

    __slots__ = ("loop", "passes", "path")

    def __init__(self, loop: Loop, path: tuple[object, ...]) -> None:
        self.loop = loop
        self.path = path
        self.passes = 0


class Passes:
    """What one run has reported of one loop's passes."""

    __slots__ = ("_last_known", "_moves", "count", "early")

    def __init__(self) -> None:
        self.count = 0
        self.early: list[TraceEntry] = []
        """The entries of the first passes, which are all reported."""
        self._moves: set[object] = set()
        self._last_known: object = None

    def takes_new_edge(self, entries: list[TraceEntry]) -> bool:
        """Whether a later pass took an edge that no reported one did. If so, it counts as reported."""
        # Most passes go the way of the one before, which is quicker to see.
        if (way := [entry[::2] for entry in entries]) == self._last_known:
            return False
        self._last_known = way
        if early := self.early:
            self.early = []
            self._moves |= _moves_in(early)
        news = _moves_in(entries) - self._moves
        self._moves |= news
        return bool(news)


def _moves_in(entries: list[TraceEntry]) -> set[object]:
    """A value for each edge taken: into a sub-flow, or out of a block that did or did not run one."""
    moves: set[object] = set()
    latest: dict[Lane | None, int] = {}
    for move, lane, subject, _, result in entries:
        if move == BRANCH:
            moves.add(result)
        elif move == EXIT:
            moves.add((subject, isinstance(result, FlowError) or result, latest.get(lane) == ENTER))
        latest[lane] = move
    return moves


class Lane:
    """One line of execution in a run. Each branch of a fork has its own."""

    __slots__ = ("branches", "cancelled", "frames", "record", "route", "untraced")

    untraced: Untraced | None

    def __init__(self, record: Record | None) -> None:
        self.record = record
        self.cancelled = False
        self.branches: Sequence[Lane] = ()
        self.frames: tuple[Frame, ...] = ()
        """The blocks that it is inside, of those that lead to a wait."""
        self.route: Sequence[Node] = ()
        """While a run finds its way back to where it waited, the blocks that are still ahead."""

    def resume(self, chain: Chain) -> Sequence[Node]:
        """The chain's blocks from the next one on the route, or all if that is in another chain."""
        node = self.route[0]
        if node not in chain.nodes:
            return chain.nodes
        self.route = self.route[1:]
        if not self.route:
            self.arrive(node)
        return chain.nodes[chain.nodes.index(node) :]

    def arrive(self, node: Node) -> None:
        """The run goes on at this block."""
        self.route = ()
        if self.record:
            self.record((RESUME, self, node, time(), None))

    def log(self, level: str, text: str | None = None) -> None:
        """Have the running block emit a `log` event, which says its title unless it is given a text."""
        if self.record:
            self.record((LOG, self, level, time(), text))

    def split(self, chains: Sequence[Chain]) -> Sequence[Lane]:
        """A lane for each of the chains, which are about to run side by side."""
        self.branches = [Lane(self.record) for _ in chains]
        if self.cancelled:
            self.cancel()
        if self.record:
            self.record((SPLIT, self, chains, time(), self.branches))
        return self.branches

    def cancel(self) -> None:
        self.cancelled = True
        for branch in self.branches:
            branch.cancel()


class Node:
    """A block in its place in a flow."""

    __slots__ = ("flow", "id", "label", "step")

    def __init__(self, flow: str, id: str, label: str, step: Step) -> None:
        self.flow = flow
        self.id = id
        self.label = label
        self.step = step

    def blame(self, cause: Exception) -> FlowError:
        """Raises the Interrupt behind a clean-up that failed, which no error chain may catch in its place."""
        behind = cause.__context__
        while isinstance(behind, Exception):
            behind = behind.__context__
        if isinstance(behind, Interrupt):
            behind.origin = behind.origin or f"{self.flow}:{self.id}"
            raise behind
        error = cause if isinstance(cause, FlowError) else as_flow_error(cause)
        error.origin = error.origin or f"{self.flow}:{self.id}"
        error.block = self.label
        return error.within(f'block "{self.label}"')


def as_flow_error(cause: Exception) -> FlowError:
    if isinstance(cause, StateError):
        return cause.error
    if any(base.__module__.startswith("botocore") for base in type(cause).__mro__):
        from flowless.runtime.aws.errors import flow_error

        error = flow_error(cause)
    else:
        kind = INTERMITTENT if isinstance(cause, ConnectionError | TimeoutError) else LOGICAL
        error = FlowError(f"{type(cause).__name__}: {cause}", kind=kind)
    error.__cause__ = cause
    return error


class Chain:
    """A sub-flow. As a setting it takes a list of blocks, or `{name, process}`."""

    __slots__ = ("name", "nodes", "port")

    def __init__(self, nodes: Sequence[Node] = (), port: str = "", name: str = "") -> None:
        self.nodes = nodes
        self.port = port
        self.name = name

    def __bool__(self) -> bool:
        return bool(self.nodes)

    def __call__(self, message: Message) -> Halt:
        lane = message.lane
        record = lane.record
        if record and self.port:
            record((BRANCH, lane, self.port, time(), self))
        for node in lane.resume(self) if lane.route else self.nodes:
            if record:
                record((ENTER, lane, node, time(), None))
            try:
                if lane.cancelled:
                    raise Cancelled("cancelled")
                halt = node.step(message)
            except Exception as error:
                # Under another name it would outlive the clause, in a cycle with this frame and the message.
                error = node.blame(error)
                if record:
                    record((EXIT, lane, node, time(), error))
                raise error from error.__cause__
            except Interrupt as interrupt:
                interrupt.origin = interrupt.origin or f"{node.flow}:{node.id}"
                if record and isinstance(interrupt, Suspend):
                    record((EXIT, lane, node, time(), interrupt.outcome))
                raise
            if record:
                record((EXIT, lane, node, time(), halt))
            if halt:
                return halt
        return None


NOTHING = Chain()
"""The default of a sub-flow that may be left out."""


class Loop:
    """A sub-flow that its block may run many times."""

    __slots__ = ("chain", "first_id", "id")

    def __init__(self, chain: Chain, id: str, first_id: str) -> None:
        self.chain = chain
        self.id = id
        self.first_id = first_id

    def __call__(self, message: Message, index: object) -> Halt:
        """Run one pass. `index` tells it from the others, in the ids that are derived inside it."""
        lane, path = message.lane, message.path
        record = lane.record
        if lane.cancelled:
            raise Cancelled("cancelled")
        message.path = (*path, self.first_id if message.run.context.ids == 1 else self.id, index)
        try:
            if not record:
                return self.chain(message)
            passes = message.run.passes.get(self) or message.run.passes.setdefault(self, Passes())
            passes.count += 1
            if passes.count > TRACED_PASSES:
                return self._late_pass(message, path, passes, record)
            lane.record = both(record, passes.early.append)
            return self.chain(message)
        finally:
            message.path = path
            lane.record = record

    def _late_pass(self, message: Message, path: tuple[object, ...], passes: Passes, record: Record) -> Halt:
        """Its entries are held back, and are recorded only if it fails or takes a new edge."""
        lane = message.lane
        untraced = getattr(lane, "untraced", None)
        entries: list[TraceEntry] = []
        lane.record, is_reported = entries.append, True
        try:
            halt = self.chain(message)
            is_reported = passes.takes_new_edge(entries)
            return halt
        finally:
            # A loop inside the pass has put its own there.
            lane.untraced = untraced
            self.record_pass(lane, record, path, entries, is_reported)

    def record_pass(
        self, lane: Lane, record: Record, path: tuple[object, ...], entries: list[TraceEntry], in_full: bool
    ) -> None:
        """Record the entries of a pass that has ended, or only count it."""
        untraced: Untraced | None = getattr(lane, "untraced", None)
        if in_full:
            untraced = None
            for entry in entries.copy():
                record(entry)
        else:
            # Each pass of an enclosing loop makes its own path, even where it repeats an index.
            if untraced is None or untraced.loop is not self or untraced.path is not path:
                untraced = Untraced(self, path)
                record((UNTRACED, lane, untraced, entries[0][3] if entries else time(), None))
            untraced.passes += 1
        lane.untraced = untraced


def both(first: Record, second: Record) -> Record:
    def record(entry: TraceEntry) -> None:
        first(entry)
        second(entry)

    return record


def expose(error: FlowError, scope: str, message: Message) -> None:
    """Describe a caught error in `vars.error`, for the error chain of `scope`."""
    text = message.redact(error.text)
    caught: dict[str, Any] = {"message": text, "flow": scope, "block": error.block, "kind": error.kind}
    if error.status is not None:
        caught["status"] = error.status
    if error.body is not None:
        caught["body"] = redact_within(error.body, message.redact)
    if error.retry_after is not None:
        caught["retryAfter"] = error.retry_after
    if error.attempts:
        caught["attempts"] = error.attempts
    message.vars["error"] = caught
    message.run.log_handled(error, message)


class Flow:
    """A flow's `process` chain. `recovery` has the kind that also has an `error:` chain."""

    __slots__ = ("name", "process")

    def __init__(self, name: str, process: Chain) -> None:
        self.name = name
        self.process = process

    def run(self, message: Message) -> str:
        """Gives "ok", "recovered" or a halt."""
        return self.process(message) or "ok"

    def call(self, message: Message) -> Halt:
        """Run as part of another flow's run."""
        lane = message.lane
        record = lane.record
        if record:
            record((CALL, lane, self.name, time(), None))
        try:
            outcome = self.run(message)
        except FlowError as error:
            if record:
                record((RETURN, lane, self.name, time(), error))
            raise
        except Suspend:
            if record:
                record((RETURN, lane, self.name, time(), None))
            raise
        if record:
            record((RETURN, lane, self.name, time(), None))
        return None if outcome in ("ok", "recovered") else outcome
