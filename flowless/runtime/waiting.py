"""The one way to put a run off, and to take it up again.

A block asks to wait, and this module picks the transport: it sleeps, has the message hidden in its queue,
or stores it. The blocks that lead to a wait each have a frame while they run, which a continuation keeps.
"""

from __future__ import annotations

from itertools import pairwise

from flowless.runtime.continuation import BlockGone, Continuation
from flowless.runtime.engine import DEFERRED, NOTHING, PARKED
from flowless.runtime.errors import INTERMITTENT, Abort, FlowError, Suspend
from flowless.runtime.queues.limits import SHORT

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any, NoReturn, TypeAlias

    from flowless.runtime.definitions import Key, Place
    from flowless.runtime.engine import Chain, Halt, Node, Step
    from flowless.runtime.host import Host
    from flowless.runtime.message import Message
    from flowless.runtime.run import Invocation, Run

    Json: TypeAlias = dict[str, Any]
    Route: TypeAlias = tuple[tuple[Node, str], ...]
    """The blocks that lead to a wait, and its own, each with its shape."""


class CannotWait(FlowError):
    """The wait is longer than the run, which cannot be taken up again later."""


class Frame:
    """A block that is running, and its message."""

    __slots__ = ("answer", "key", "message", "node", "shape", "state")

    def __init__(self, node: Node, key: Key, message: Message, state: Json) -> None:
        self.node = node
        self.key = key
        self.message = message
        self.state = state
        self.shape = ""
        self.answer: Chain | None = None
        """Set by a block inside which a waiting message may be stored: what then answers its caller."""


class Waits:
    """A function's places to wait. Each of `routes` holds indexes into `places`, with their shapes."""

    def __init__(
        self, host: Host, places: Sequence[Place], routes: Sequence[Sequence[tuple[int, str]]]
    ) -> None:
        self._host = host
        by_id = {(node.flow, node.id): node for node in host.nodes}
        nodes = [by_id[place.flow, place.node] for place in places]
        self.keys = {node: place.key for node, place in zip(nodes, places, strict=True)}
        self._routes: dict[tuple[Key, ...], Route] = {}
        self._by_nodes: dict[tuple[Node, ...], tuple[Key, ...]] = {}
        for steps in routes:
            route = tuple((nodes[index], shape) for index, shape in steps)
            calls = (self.keys[node] for (node, _), (inner, _) in pairwise(route) if inner.flow != node.flow)
            at = self._by_nodes[tuple(node for node, _ in route)] = (*calls, self.keys[route[-1][0]])
            self._routes[at] = route
        for node, key in self.keys.items():
            node.step = _framed(node.step, node, key)
        host.waits = self

    def can_suspend(self, message: Message, place: Place) -> bool:
        """Whether a long wait here would end the run, and not sleep."""
        is_possible = message.run.transport.can_defer or _answer_for(message) is not None
        return is_possible and self._at(message, place) is not None

    def suspend(self, message: Message, place: Place, until: float, needed: float = 0) -> None:
        """Returns at that time, with `needed` seconds of the run left, or ends the run to go on then.

        Raises CannotWait.
        """
        run, host = message.run, self._host
        seconds, left = max(until - host.clock.time(), 0), run.time_left()
        if not seconds and not needed:
            return
        # A loop of short waits must not sleep its run's time away.
        if seconds >= SHORT or seconds + max(needed, run.allowed / 4) >= left:
            if self.can_suspend(message, place):
                if not run.transport.can_defer:
                    self.park(message, place, until)
                run.deferred = self._capture(message, place, until)
                raise Suspend(DEFERRED, until)
            if host.post and host.post.skipping(message, seconds):
                return
        if seconds >= left:
            text = f"a wait of {seconds:.3g}s does not fit in the {max(left, 0):.3g}s left of this run"
            raise CannotWait(text, kind=INTERMITTENT, retry_after=seconds)
        run.sleep(seconds, message.lane)

    def park(self, message: Message, place: Place, until: float, answer: Chain | None = None) -> NoReturn:
        """Store the message until that time, or with the block's own store if it has one."""
        run = message.run
        continuation = run.parked = self._capture(message, place, until)
        continuation.resume["context"] = {**run.context.carried(), "stops": run.context.stops + 1}
        # A copy of the run gives the same id, and so its continuation runs once.
        history = filter(None, (run.context.stops, run.context.arrived_as))
        continuation.resume["leaves"] = message.derive_id(*place.key, *message.path, *history)
        continuation.content["progress"] = run.progress.to_json()
        answer_with(message, _answer_for(message) or NOTHING if answer is None else answer)
        parent = run.as_parent(place)

        def store() -> None:
            # After this, another delivery of the message only finishes the move, and runs no block.
            run.transport.save(continuation)
            self.move(continuation, {"parent": parent}, run.invocation)

        raise Suspend(PARKED, until, store)

    def move(self, continuation: Continuation, sys: Json, invocation: Invocation) -> None:
        """It can be repeated."""
        self.route_of(continuation)
        assert self._host.own_queue
        store = self._host.wait_stores.get(continuation.at[-1], self._host.own_queue.resume)
        store(continuation, sys, invocation)

    def checkpoint(self, message: Message, place: Place) -> None:
        """Have a retry or a redrive go on at this block, as it stands now."""
        if message.run.transport.can_defer:
            message.run.transport.save(self._capture(message, place, 0))

    def route_of(self, continuation: Continuation) -> Sequence[Node]:
        """Raises FlowError if an edit has taken the way back. The message must never start again."""
        at, frames = continuation.at, continuation.resume.get("frames")
        if frames is None and len(at) == 1:
            # It stands before or after a top-level block, and in none.
            nodes = self._host.flow.process.nodes
            for index, node in enumerate(nodes):
                if self.keys.get(node) == at[0]:
                    return [nodes[index + continuation.resume.get("after", 0)]]
        route = self._routes.get(at)
        if route is None or frames is None:
            raise BlockGone(at[-1])
        shapes = [[list(self.keys[node]), shape] for node, shape in route if shape]
        if shapes != [[frame["key"], frame["shape"]] for frame in frames]:
            raise BlockGone(at[-1], "the blocks around it have changed")
        return [node for node, _ in route]

    def resume(self, continuation: Continuation, run: Run) -> None:
        route = run.message.lane.route = self.route_of(continuation)
        run.start = self._host.flow.process.nodes.index(route[0])
        run.message.event_id = continuation.resume.get("messageID", run.event_id)
        if "journal" in continuation.resume:
            run.journal = continuation.journal(self._host)
        if "frames" in continuation.resume:
            framed = [node for node, shape in self._routes[continuation.at] if shape]
            run.saved_frames = dict(zip(framed, continuation.frames(self._host), strict=True))

    def _at(self, message: Message, place: Place) -> tuple[Key, ...] | None:
        """None in a fork, an error chain, or another sub-flow that a run cannot find its way back into."""
        frames = message.lane.frames
        if message.lane is not message.run.message.lane or not frames or frames[-1].key != place.key:
            return None
        return self._by_nodes.get(tuple(frame.node for frame in frames))

    def _capture(self, message: Message, place: Place, until: float) -> Continuation:
        resumed = message.run.resumed
        if message.lane.route and resumed:
            # A block on the way back has to wait, so the run has not moved.
            return Continuation({**resumed.content, "resume": {**resumed.resume, "until": until}})
        at = self._at(message, place)
        assert at
        for frame, (_, shape) in zip(message.lane.frames, self._routes[at], strict=True):
            frame.shape = shape
        continuation = Continuation.capture(message, at, [each for each in message.lane.frames if each.shape])
        continuation.resume["until"] = until
        return continuation


def state_of(message: Message, place: Place) -> Json:
    """What a block knows of this message: empty at first, and as it was when the run goes on after a wait."""
    return message.run.state(message, place)


def wait_until(message: Message, place: Place, moment: float) -> None:
    """Returns at that time, in epoch seconds. After a long wait, a later run calls the block's step again.

    Raises CannotWait where the message cannot be stored, and the wait does not fit in the run.
    """
    if not hasattr(message.host, "waits"):
        raise FlowError("the plan of this block must call site.may_wait()")
    message.host.waits.suspend(message, place, moment)


def answer_with(message: Message, build_response: Chain) -> None:
    """For a message that is about to be stored: a caller gets what the chain makes of a copy."""
    run = message.run
    if build_response and run.transport.has_caller:
        run.answer = message.copy()
        build_response(run.answer)


def counter_key(message: Message, place: Place) -> str:
    """Under which a block keeps its counter in the run's progress."""
    own = (place.key[0], place.first_node) if message.run.context.ids == 1 else place.key
    return "/".join(map(str, (*message.path, *own)))


def _answer_for(message: Message) -> Chain | None:
    """That of the nearest enclosing block that has one. None if no such block may store the message."""
    answers = [frame.answer for frame in message.lane.frames if frame.answer is not None]
    return next(filter(None, reversed(answers)), NOTHING) if answers else None


def _framed(step: Step, node: Node, key: Key) -> Step:
    def run(message: Message) -> Halt:
        lane = message.lane
        state: Json = {}
        if saved := message.run.saved_frames.pop(node, None):
            found, state = saved
            message.take_content(found)
            message.event_id = found.event_id
        outer = lane.frames
        lane.frames = (*outer, Frame(node, key, message, state))
        try:
            halt = step(message)
            if lane.route:
                raise Abort(BlockGone(key, "that block did not run the sub-flow in which it waited"))
            return halt
        finally:
            if lane.route:
                message.run.abandon_route()
            lane.frames = outer

    return run
