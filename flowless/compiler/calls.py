"""Checks the flows that call each other within one run."""

from __future__ import annotations

from graphlib import CycleError, TopologicalSorter

from flowless.compiler.service import Service
from flowless.compiler.tree import SubFlow
from flowless.language.problems import Problems

MAX_DEPTH = 64
"""Blocks inside each other, across flow-refs. Each level takes a few of Python's stack frames."""


def check_calls(service: Service, problems: Problems) -> bool:
    """Says whether the calls can be followed to their ends."""
    depths: dict[str, int] = {}
    before = len(problems.all)

    def chain_depth(chain: SubFlow) -> int:
        deepest = 0
        for block in chain.blocks:
            inner = max(map(chain_depth, block.chains), default=depths.get(block.calls, 0))
            deepest = max(deepest, inner + 1)
        return deepest

    for name in _callees_first(service, problems):
        flow = service.flows[name]
        depths[name] = max(chain_depth(flow.process), chain_depth(flow.error))
        calls = [block for block in flow.walk() if block.calls in depths]
        if calls and depths[name] > MAX_DEPTH:
            deepest_call = max(calls, key=lambda block: depths[block.calls])
            # Its callers are too deep as well, for the same reason.
            if depths[deepest_call.calls] <= MAX_DEPTH:
                problems.add(deepest_call.at, f"blocks and flow-refs nest more than {MAX_DEPTH} deep")
    return len(problems.all) == before


def _callees_first(service: Service, problems: Problems) -> list[str]:
    """The flows' names. Each cycle is reported, and cut."""
    calls = {
        name: {block.calls: block for block in flow.walk() if block.calls}
        for name, flow in service.flows.items()
    }
    while True:
        try:
            return list(TopologicalSorter(calls).static_order())
        except CycleError as error:
            cycle = error.args[1][::-1]
            closing = calls[cycle[-2]].pop(cycle[-1])
            problems.add(closing.at, f"flow-ref cycle: {' -> '.join(cycle)}")
