"""Diagrams as Mermaid flowcharts.

Mermaid cannot take most ids as they are (`end` is a keyword), so each node and edge gets a short one,
and a comment gives the id that process events use.
"""

from __future__ import annotations

import json
import re
from typing import Any

_FLOW_SHAPES = {"start": "([{}])", "end": "([{}])", "join": "(({}))"}
_MAP_SHAPES = {"source": "([{}])", "flow": "[{}]", "queue": "[({})]", "topic": "{{{{{}}}}}"}
_MEANINGFUL = re.compile(r"[^\w ,./?!=+-]|(?<![^\W_])_|_(?![^\W_])|^[+-]|(?<=\d)\.(?= )|(?<=direction) ")
"""Whatever Mermaid, its Markdown or HTML might act on. It finds `direction LR` even between quotes."""


def flow_chart(flow: dict[str, Any], every_edge: bool = False) -> str:
    """Most blocks can fail or stop. Unless `every_edge` is set, only ways into an error chain show that."""
    names = {node["id"]: f"n{index}" for index, node in enumerate(flow["nodes"])}
    chains = [(node["id"], chain) for node in flow["nodes"] for chain in node.get("chains", ())]
    labels = {(id, chain["port"]): chain["label"] for id, chain in chains}
    handlers = {chain["blocks"][0] for _, chain in chains if chain["catches"] and chain["blocks"]}
    lines = ["flowchart TD"]
    for node in flow["nodes"]:
        shape = "{{{{{}}}}}" if node.get("chains") else "[[{}]]" if node.get("calls") else "[{}]"
        text = _FLOW_SHAPES.get(node["type"], shape).format(_quoted(*_node_lines(node, flow)))
        lines += [_comment(node["id"]), f"  {names[node['id']]}{text}"]
        if node.get("calls"):
            lines.append(f"  {names[node['id']]} --> {names[node['join']]}")
    for edge in flow["edges"]:
        port = edge["port"]
        is_rare = port in ("error", "halt")
        if not is_rare or every_edge or edge["to"] in handlers:
            label = labels.get((edge["from"], port), "" if port == "next" else port)
            arrow = ("-.->" if is_rare else "-->") + (f"|{_quoted(label)}|" if label else "")
            lines += [_comment(edge["id"]), f"  {names[edge['from']]} {arrow} {names[edge['to']]}"]
    return "\n".join(lines)


def map_chart(service_map: dict[str, Any]) -> str:
    nodes = service_map["nodes"]
    names = {node["id"]: f"n{index}" for index, node in enumerate(nodes)}
    services = list(dict.fromkeys(node["service"] for node in nodes))
    lines = ["flowchart LR"]
    for index, service in enumerate(services):
        own = []
        for node in nodes:
            if node["service"] == service:
                shape = _MAP_SHAPES[node["kind"]].format(_quoted(node["label"]))
                own += [_comment(node["id"]), f"  {names[node['id']]}{shape}"]
        if len(services) > 1:
            own = [f"  subgraph s{index}[{_quoted(service)}]", *(f"  {line}" for line in own), "  end"]
        lines += own
    for edge in service_map["edges"]:
        arrow = "-.->|calls|" if edge["kind"] == "calls" else "-->"
        lines.append(f"  {names[edge['from']]} {arrow} {names[edge['to']]}")
    return "\n".join(lines)


def _node_lines(node: dict[str, Any], flow: dict[str, Any]) -> list[str]:
    if node["type"] == "join":
        return [" "]
    if node["id"] == "start" and flow["source"]:
        return [flow["source"]["label"]]
    kind = node["type"] if node["type"] != node["title"] else ""
    return list(filter(None, [node["title"], " ".join(filter(None, [kind, node.get("summary")]))]))


def _quoted(*lines: str) -> str:
    escaped = (_MEANINGFUL.sub(lambda found: f"#{ord(found[0])};", line) for line in lines)
    return f'"{"<br>".join(escaped)}"'


def _comment(id: str) -> str:
    # Mermaid finds `%%{` directives even inside a comment.
    return "  %% " + json.dumps(id)[1:-1].replace("%", r"\u0025")
