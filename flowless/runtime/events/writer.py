"""Turns the traces of runs into process events, by replaying them on the flow's graph.

A node is reported only if an edge led to it. So whatever a plugin or a mock does with its
sub-flows, the stream stays valid.
"""

from __future__ import annotations

from flowless.runtime import engine
from flowless.runtime.errors import FlowError
from flowless.runtime.events.graph import GraphNode, compact, read_graph
from flowless.runtime.metrics import ID_LENGTH

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any, TypeAlias

    from flowless.runtime.engine import Chain, Lane, Node, Untraced
    from flowless.runtime.host import Host
    from flowless.runtime.run import Run

    Event: TypeAlias = tuple[str, str, str, str]
    """The pid, kind, level and JSON text."""

_STATUS = {"error": "failed", "timeout": "failed", "cancel": "stopped"}


class EventWriter:
    """Follows one function's runs."""

    def __init__(self, host: Host) -> None:
        self._graph = read_graph(host.module.GRAPH)
        self._processes: list[_Process] = []

    def follow(self, run: Run) -> None:
        self._processes.append(_Process(run, self._graph))

    def drain(self) -> list[Event]:
        """The events that have happened since the last call."""
        events = [event for process in self._processes for event in process.drain()]
        self._processes = [process for process in self._processes if not process.finished]
        return events


class _Visit:
    """A block that a lane is inside."""

    __slots__ = ("entered", "has_called", "node", "passes", "untraced")

    def __init__(self, node: GraphNode) -> None:
        self.node = node
        self.entered: float | None = None
        """When the node was entered, while it has not exited."""
        self.has_called = False
        self.passes = 0
        self.untraced: Untraced | None = None


class _Walk:
    """Where a lane is on the graph."""

    __slots__ = ("arrived", "visits")

    def __init__(self, arrived: GraphNode | None) -> None:
        self.arrived = arrived
        self.visits: list[_Visit] = []


class _Process:
    def __init__(self, run: Run, graph: dict[tuple[str, str], GraphNode]) -> None:
        self.finished = False
        self._run = run
        self._graph = graph
        self._pid = run.pid
        self._seq = 0
        self._events: list[Event] = []
        self._attempts: dict[GraphNode, int] = {}
        self._walks: dict[Lane | None, _Walk] = {}
        self._now = run.started
        self._is_resuming = False
        self._start()

    def drain(self) -> list[Event]:
        trace = self._run.trace
        while trace and not self.finished:
            move, lane, subject, self._now, result = trace.popleft()
            if move == engine.FINISH:
                self._finish()
            else:
                _MOVES[move](self, self._walks[lane], subject, result)
        events, self._events = self._events, []
        return events

    def _start(self) -> None:
        run = self._run
        host = run.invocation.host
        flow = host.flow
        known = {
            "eventID": run.event_id,
            "detailLevel": host.event_level,
            "correlationID": run.correlation_id and host.redact(run.correlation_id)[:ID_LENGTH],
            "requestID": run.invocation.request_id,
            **(run.parent or {}),
        }
        detail = {"flow": flow.name, "node": "start", **{key: text for key, text in known.items() if text}}
        self._emit("proc.start", "", compact(detail))
        walk = self._walks[run.message.lane] = _Walk(None)
        if host.event_level == "full":
            self._is_resuming = run.is_resumed
            if not run.is_resumed:
                self._select(walk, self._graph[flow.name, "start"], "next")

    def _go_on_at(self, walk: _Walk, target: GraphNode) -> None:
        """A resumed run's first edge leads straight to its block. The blocks around that are not entered."""
        if self._is_resuming:
            self._is_resuming = False
            start = self._graph[self._run.invocation.host.flow.name, "start"]
            self._emit("edge.select", start.scope, start.leading_to(target))
            walk.arrived = target

    def _finish(self) -> None:
        run = self._run
        self._go_on_at(self._walks[run.message.lane], self._graph[run.invocation.host.flow.name, "end"])
        status = _STATUS.get(run.outcome, "completed")
        if run.outcome in ("timeout", "cancel") or any(walk.visits for walk in self._walks.values()):
            for walk in self._walks.values():
                for visit in reversed(walk.visits):
                    if visit.entered is not None:
                        self._emit("edge.select", visit.node.scope, visit.node.selection(()))
                        self._exit(visit, run.outcome)
        else:
            self._return(self._walks[run.message.lane], run.invocation.host.flow.name, run.error)
        detail = {"status": status, "durationMs": self._since(run.started), "outcome": run.outcome}
        if status == "failed":
            detail["error"] = _summary(run.error)
        self._emit("proc.finish", "", compact(detail), "error" if status == "failed" else "info")
        self.finished = True

    # The moves that the engine records.

    def _enter_block(self, walk: _Walk, block: Node, _: None) -> None:
        visit = _Visit(self._graph[block.flow, block.id])
        walk.visits.append(visit)
        self._open(walk, visit)

    def _resume(self, walk: _Walk, block: Node, _: None) -> None:
        self._go_on_at(walk, self._graph[block.flow, block.id])

    def _exit_block(self, walk: _Walk, block: Node, result: FlowError | str | None) -> None:
        visit = walk.visits.pop()
        head = visit.node
        if head.join is None:
            if self._open(walk, visit):
                self._leave(walk, visit, result)
            return
        join = _Visit(self._graph[head.flow, head.join])
        if self._open(walk, visit):
            self._leave_head(walk, visit, join.node, result)
        if self._open(walk, join):
            self._leave(walk, join, result)

    def _branch(self, walk: _Walk, port: str, _: Chain) -> None:
        # A lane that a fork made has no visit yet: `_split` took its port.
        if walk.visits and port in (visit := walk.visits[-1]).node.ports and self._open(walk, visit):
            visit.passes += 1
            self._select(walk, visit.node, port)
            self._exit(visit)

    def _untraced(self, walk: _Walk, untraced: Untraced, _: None) -> None:
        if walk.visits and self._open(walk, visit := walk.visits[-1]):
            visit.passes += 1
            visit.untraced = untraced

    def _log(self, walk: _Walk, level: str, text: str | None) -> None:
        if walk.visits and (visit := walk.visits[-1]).entered is not None:
            message = visit.node.title if text is None else text
            self._emit("log", visit.node.scope, compact({"msg": message}), level)

    def _split(self, walk: _Walk, chains: Sequence[Chain], lanes: Sequence[Lane]) -> None:
        visit = walk.visits[-1]
        head = visit.node
        reported = self._open(walk, visit)
        for chain, lane in zip(chains, lanes, strict=True):
            self._walks[lane] = _Walk(self._graph[head.flow, head.ports[chain.port]] if reported else None)
        if reported and head.join:
            self._emit("edge.select", head.scope, head.selection(tuple(chain.port for chain in chains)))
            self._exit(visit)
            walk.arrived = self._graph[head.flow, head.join]

    def _call(self, walk: _Walk, flow: str, _: None) -> None:
        visit = walk.visits[-1]
        if visit.node.join and self._open(walk, visit):
            start = _Visit(self._graph[flow, "start"])
            join = self._graph[visit.node.flow, visit.node.join]
            self._jump(walk, visit, start.node, f',"ret":{join.reference}')
            visit.has_called = True
            self._open(walk, start)
            self._leave(walk, start, None)

    def _return(self, walk: _Walk, flow: str, error: FlowError | None) -> None:
        end = _Visit(self._graph[flow, "end"])
        if self._open(walk, end):
            if walk.visits and (caller := walk.visits[-1].node).join:
                walk.arrived = self._graph[caller.flow, caller.join]
                if not walk.visits[-1].has_called:
                    # The run resumed inside the called flow, so no jump has said where it returns.
                    self._emit("flow.jump", end.node.scope, f'{{"to":{walk.arrived.reference}}}')
            self._exit(end, _summary(error))

    # The events.

    def _open(self, walk: _Walk, visit: _Visit) -> bool:
        """Enter the node if it is not open and an edge led to it. Gives whether it is open now."""
        node = visit.node
        if visit.entered is None and walk.arrived is node:
            walk.arrived = None
            visit.entered = self._now
            self._attempts[node] = attempt = self._attempts.get(node, 0) + 1
            self._emit("node.enter", node.scope, f'{node.entered},"attempt":{attempt}}}')
        return visit.entered is not None

    def _leave(self, walk: _Walk, visit: _Visit, result: FlowError | str | None) -> None:
        if isinstance(result, FlowError):
            self._select(walk, visit.node, "error")
            self._exit(visit, _summary(result))
            return
        if result:
            self._select(walk, visit.node, "halt", "drop" if result == engine.DROP else "stop")
        else:
            self._select(walk, visit.node, "next")
        self._exit(visit)

    def _leave_head(
        self, walk: _Walk, visit: _Visit, join: GraphNode, result: FlowError | str | None
    ) -> None:
        """A composite ends with its head open: it ran no sub-flow, or its loop is over."""
        ports = visit.node.ports
        if isinstance(result, FlowError) or (result and "halt" in ports):
            self._leave(walk, visit, result)
        elif "done" in ports:
            self._select(walk, visit.node, "done", "done" if visit.passes else "empty")
            self._exit(visit)
        elif "pass" in ports:
            self._select(walk, visit.node, "pass")
            self._exit(visit)
        else:
            self._jump(walk, visit, join)

    def _jump(self, walk: _Walk, visit: _Visit, target: GraphNode, more: str = "") -> None:
        node = visit.node
        self._emit("flow.jump", node.scope, f'{{"to":{target.reference}{more}}}')
        self._emit("edge.select", node.scope, node.selection(()))
        self._exit(visit)
        walk.arrived = target

    def _select(self, walk: _Walk, node: GraphNode, port: str, reason: str = "") -> None:
        self._emit("edge.select", node.scope, node.selection((port,), reason))
        walk.arrived = self._graph[node.flow, node.ports[port]]

    def _exit(self, visit: _Visit, error: str = "") -> None:
        status = f'"error","error":{compact(error)}' if error else '"ok"'
        untraced = f',"untraced":{visit.untraced.passes}' if visit.untraced else ""
        detail = f'{{"status":{status},"durationMs":{self._since(visit.entered or self._now)}{untraced}}}'
        visit.entered = visit.untraced = None
        self._emit("node.exit", visit.node.scope, detail, "error" if error else "info")

    def _since(self, then: float) -> int:
        return max(0, round((self._now - then) * 1000))

    def _emit(self, kind: str, scope: str, detail: str, level: str = "info") -> None:
        text = (
            f'{{"v":1,"pid":"{self._pid}","seq":{self._seq},"ts":{int(self._now * 1000)},"kind":"{kind}",'
            f'"level":"{level}","src":"rt"{scope},"detail":{detail}}}'
        )
        self._seq += 1
        self._events.append((self._pid, kind, level, text))


def _summary(error: FlowError | None) -> str:
    """What an event may say of an error: its text can quote data."""
    return f"{error.code} at {error.origin}" if error else ""


_MOVES: dict[int, Any] = {
    engine.ENTER: _Process._enter_block,
    engine.EXIT: _Process._exit_block,
    engine.BRANCH: _Process._branch,
    engine.UNTRACED: _Process._untraced,
    engine.LOG: _Process._log,
    engine.SPLIT: _Process._split,
    engine.CALL: _Process._call,
    engine.RETURN: _Process._return,
    engine.RESUME: _Process._resume,
}
