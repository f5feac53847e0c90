"""A flow's graph: the nodes and edges that its process events name."""

from __future__ import annotations

from typing import Any

from flowless.compiler.tree import Block, FlowTree, SubFlow

Graph = dict[str, dict[str, Any]]
"""By node id: `type`, `title`, `ports` (port to target id), a composite's `join`, a call's `calls`."""
_Exits = dict[str, str]
"""The targets of the ports next, error and halt."""


def flow_graph(flow: FlowTree) -> Graph:
    graph: Graph = {"start": _node("start", "start", {"next": _first(flow.process, "end")})}
    to_end = dict.fromkeys(("next", "error", "halt"), "end")
    _add_chain(graph, flow.process, {**to_end, "error": _first(flow.error, "end")})
    _add_chain(graph, flow.error, to_end)
    graph["end"] = _node("end", "end", {})
    return graph


def enterable_chains(block: Block) -> list[SubFlow]:
    """Some chains, such as a `buildResponse`, are never entered without blocks, and then have no edge."""
    return [
        chain
        for chain in block.chains
        if chain.blocks or not (chain.needs_blocks or chain.port == "buildResponse")
    ]


def _node(type: str, title: str, ports: dict[str, str]) -> dict[str, Any]:
    return {"type": type, "title": title, "ports": ports}


def _first(chain: SubFlow, otherwise: str) -> str:
    return chain.blocks[0].id if chain else otherwise


def _add_chain(graph: Graph, chain: SubFlow, exits: _Exits) -> None:
    for block, following in zip(chain.blocks, [*chain.blocks[1:], None], strict=False):
        own = {**exits, "next": following.id} if following else exits
        if block.chains or block.calls:
            _add_composite(graph, block, own)
        else:
            graph[block.id] = _node(block.type, block.label, own)


def _add_composite(graph: Graph, block: Block, exits: _Exits) -> None:
    join = f"{block.id}.end"
    ports: dict[str, str] = {}
    graph[block.id] = {**_node(block.type, block.label, ports), "join": join}
    for chain in enterable_chains(block):
        inner = {port: block.id if port in chain.returns else join for port in ("next", "error", "halt")}
        for handler in block.chains:
            if handler.catches == chain.key:
                inner["error"] = _first(handler, inner["error"])
        if not chain.catches:
            ports[chain.port] = _first(chain, inner["next"])
        _add_chain(graph, chain, inner)
    if any(chain.is_loop for chain in block.chains):
        ports.update(done=join, halt=join)
    elif block.calls:
        graph[block.id]["calls"] = block.calls
    elif block.definition.skippable:
        ports["pass"] = join
    ports["error"] = join
    graph[join] = _node("join", block.label, exits)
