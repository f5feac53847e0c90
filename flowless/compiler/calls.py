"""Checks the flows that call each other within one run."""

from __future__ import annotations

from flowless.compiler.service import Service
from flowless.compiler.tree import SubFlow
from flowless.language.problems import Problems

MAX_DEPTH = 64
"""Blocks inside each other, across flow-refs. Each level takes a few of Python's stack frames."""


def check_calls(service: Service, problems: Problems) -> None:
    depths: dict[str, int] = {}
    calling: list[str] = []

    def flow_depth(name: str) -> int:
        if name not in depths:
            calling.append(name)
            flow = service.flows[name]
            depths[name] = max(chain_depth(flow.process), chain_depth(flow.error))
            calling.pop()
        return depths[name]

    def chain_depth(chain: SubFlow) -> int:
        deepest = 0
        for block in chain.blocks:
            inner = max(map(chain_depth, block.chains), default=0)
            if block.calls in calling:
                cycle = " -> ".join([*calling[calling.index(block.calls) :], block.calls])
                problems.add(block.at, f"flow-ref cycle: {cycle}")
            elif block.calls and (
                len(calling) > MAX_DEPTH or (inner := flow_depth(block.calls)) >= MAX_DEPTH
            ):
                problems.add(block.at, f"blocks and flow-refs nest more than {MAX_DEPTH} deep")
                inner = 0
            deepest = max(deepest, inner + 1)
        return deepest

    for name in service.flows:
        flow_depth(name)
