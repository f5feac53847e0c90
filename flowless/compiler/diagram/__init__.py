"""Services as graphs to look at: for `flowless graph` and the inspector."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from flowless.compiler.diagram.flows import flow_diagram
from flowless.compiler.diagram.service_map import service_map
from flowless.compiler.service import Service
from flowless.language.problems import UserError, unknown

VERSION = 1


def diagram(services: Sequence[Service]) -> dict[str, Any]:
    """Every flow's graph, and the map of how they connect."""
    return {
        "version": VERSION,
        "services": [
            {"name": service.name, "flows": list(map(flow_diagram, service.functions.values()))}
            for service in services
        ],
        "map": service_map(services),
    }


def find_flow(whole: dict[str, Any], name: str) -> dict[str, Any]:
    """The graph of the first flow with that name."""
    flows = {flow["name"]: flow for service in reversed(whole["services"]) for flow in service["flows"]}
    if name not in flows:
        raise UserError(unknown("flow", name, flows))
    found: dict[str, Any] = flows[name]
    return found
