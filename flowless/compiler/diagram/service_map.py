"""How sources, flows, queues and topics connect, within services and between them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from flowless.compiler.diagram.labels import source_label
from flowless.compiler.needs.queues import CHANNELS, Queue
from flowless.compiler.needs.subjects import Send
from flowless.compiler.service import Function, Service
from flowless.compiler.tree import Block


def flow_id(service: str, flow: str) -> str:
    return f"flow:{service}/{flow}"


def channel_id(queue: Queue) -> str:
    """The node that stands for the queue. A flow stands for those that only lead to it."""
    service = queue.function.service.name
    if kind := CHANNELS.get(queue.kind):
        return f"{kind}:{service}/{queue.subject}"
    return flow_id(service, queue.function.name)


def service_map(services: Sequence[Service]) -> dict[str, Any]:
    drawn = _Map()
    functions = [function for service in services for function in service.functions.values()]
    for function in functions:
        drawn.add_flow(function)
    for function in functions:
        drawn.add_sends(function)
    return {"nodes": list(drawn.nodes.values()), "edges": list(drawn.edges.values())}


class _Map:
    def __init__(self) -> None:
        self.nodes: dict[str, dict[str, Any]] = {}
        self.edges: dict[tuple[str, str], dict[str, Any]] = {}

    def add_flow(self, function: Function) -> None:
        service, source = function.service.name, function.flow.source
        flow = flow_id(service, function.name)
        queue = function.needs.queues.source
        if source and (not queue or queue.kind == "outside"):
            id = f"source:{service}/{function.name}"
            self._node(id, service, source_label(function), type=source.type)
            self._edge(id, flow, "starts")
        if queue and queue.kind in CHANNELS:
            self._node(channel_id(queue), service, queue.subject)
            self._edge(channel_id(queue), flow, "delivers")
        self._node(flow, service, function.name)

    def add_sends(self, function: Function) -> None:
        service = function.service.name
        for block in function.flow.walk():
            if block.calls:
                self._sent(function, block, flow_id(service, block.calls), "calls")
        # The sends of a flow that this one calls are drawn from that flow.
        for send in function.needs.queues.sends:
            if send.site.flow is function.flow and isinstance(sender := send.site.use, Block):
                for subject in send.targets:
                    edge = self._sent(function, sender, self._target(service, send, subject), "sends")
                    edge["computed"] = edge.get("computed", True) and send.subject is None

    def _target(self, sender: str, send: Send, subject: str) -> str:
        if send.kind == "call":
            return flow_id(sender, subject)
        target = send.targets[subject]
        service = target.get("service", sender)
        id = f"{CHANNELS[send.kind]}:{service}/{subject}"
        self._node(id, service, subject, external=True, arn=target.get("plain"))
        return id

    def _sent(self, function: Function, block: Block, target: str, kind: str) -> dict[str, Any]:
        edge = self._edge(flow_id(function.service.name, function.name), target, kind)
        edge.setdefault("blocks", []).append(f"{function.name}:{block.id}")
        return edge

    def _node(self, id: str, service: str, label: str, **more: Any) -> None:
        kind = id.partition(":")[0]
        self.nodes.setdefault(id, {"id": id, "kind": kind, "service": service, "label": label, **more})

    def _edge(self, source: str, target: str, kind: str) -> dict[str, Any]:
        return self.edges.setdefault((source, target), {"from": source, "to": target, "kind": kind})
