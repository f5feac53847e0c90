"""One flow's nodes and edges, with the ids that its process events use."""

from __future__ import annotations

from typing import Any

from flowless.compiler.diagram.labels import chain_label, source_label, summary
from flowless.compiler.graph import enterable_chains
from flowless.compiler.service import Function
from flowless.compiler.tree import SubFlow
from flowless.runtime.events.graph import edge


def flow_diagram(function: Function) -> dict[str, Any]:
    flow = function.flow
    graph = function.graphs[flow.name]
    nodes = {id: {"id": id, **{k: v for k, v in node.items() if k != "ports"}} for id, node in graph.items()}
    nodes["start"].update(join="end", chains=[_chain(flow.process, ""), _chain(flow.error, "on error")])
    for block in flow.walk():
        nodes[block.id].update(summary=summary(block.settings.node), at=str(block.at))
        if chains := enterable_chains(block):
            nodes[block.id]["chains"] = [_chain(chain, chain_label(block, chain)) for chain in chains]
    edges = []
    for id, node in graph.items():
        for port, target in node["ports"].items():
            named = edge(flow.name, id, port, target)
            edges.append(
                {"id": named["edgeId"], "from": id, "port": port, "to": target, "tags": named["tags"]}
            )
    return {
        "name": flow.name,
        "source": flow.source and {"type": flow.source.type, "label": source_label(function)},
        "nodes": list(nodes.values()),
        "edges": edges,
    }


def _chain(chain: SubFlow, label: str) -> dict[str, Any]:
    return {
        "port": chain.port,
        "label": label,
        "blocks": [block.id for block in chain.blocks],
        "loop": chain.is_loop,
        "catches": bool(chain.catches),
    }
