"""Checks the flows that call each other within one run."""

from __future__ import annotations

from graphlib import CycleError, TopologicalSorter

from flowless.compiler.service import Service
from flowless.compiler.tree import Block, FlowTree, SubFlow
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
    is_sound = len(problems.all) == before
    for flow in service.flows.values():
        for block in flow.walk():
            if block.calls and block.is_followed:
                _check_drops(block, service.flows[block.calls], problems)
    return is_sound


def _check_drops(call: Block, callee: FlowTree, problems: Problems) -> None:
    """A flow-ref ignores a drop, so a guard in the called flow guards nothing in the caller."""
    for block in callee.process.walk():
        chain = block.parent
        while chain and chain.owner and not chain.takes_skips:
            chain = chain.owner.parent
        if chain is callee.process and block.drop_advice:
            text = f'the blocks after this still run when the {block.type} in "{callee.name}" drops a message'
            problems.add(call.at, f"{text}; move it into this flow, {block.drop_advice}", "warning")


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
