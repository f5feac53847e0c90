"""A function's graph, with the parts of its events that never change already written as JSON."""

from __future__ import annotations

import json

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

compact = json.JSONEncoder(separators=(",", ":")).encode

_TAGS: dict[str, list[str]] = {"next": [], "halt": ["drop", "stop"], "done": ["done", "empty"]}


def edge(flow: str, source: str, port: str, target: str, target_flow: str = "") -> dict[str, Any]:
    """An edge as events name it."""
    return {
        "flow": target_flow or flow,
        "node": target,
        "edgeId": f"{flow}:{source}:{port}",
        "tags": _TAGS.get(port, [port]),
    }


class GraphNode:
    def __init__(self, flow: str, id: str, entry: dict[str, Any]) -> None:
        self.flow = flow
        self.id = id
        self.ports: dict[str, str] = entry["ports"]
        self.title: str = entry["title"]
        self.join: str | None = entry.get("join")
        self.reference = compact({"flow": flow, "node": id})
        self.scope = f",{self.reference[1:-1]}"
        self.entered = compact({"type": entry["type"], "title": entry["title"]})[:-1]
        self._selections: dict[tuple[tuple[str, ...], str], str] = {}

    def leading_to(self, target: GraphNode) -> str:
        """The selection at the start of a run that resumes part of the way through."""
        return compact({"taken": [edge(self.flow, self.id, "next", target.id, target.flow)], "pruned": []})

    def selection(self, taken: tuple[str, ...], reason: str = "") -> str:
        """The detail of an `edge.select` that takes these ports."""
        if (taken, reason) not in self._selections:
            edges = {port: edge(self.flow, self.id, port, target) for port, target in self.ports.items()}
            detail: dict[str, Any] = {
                "taken": [edges[port] for port in taken],
                "pruned": [edges[port] for port in edges if port not in taken],
            }
            if tags := [reason or port for port in taken if port != "next"]:
                detail["reason"] = {"tags": tags}
            self._selections[taken, reason] = compact(detail)
        return self._selections[taken, reason]


def read_graph(text: str) -> dict[tuple[str, str], GraphNode]:
    """The nodes of a generated module's `GRAPH`, by flow and id."""
    flows = json.loads(text)
    return {(flow, id): GraphNode(flow, id, entry) for flow in flows for id, entry in flows[flow].items()}
