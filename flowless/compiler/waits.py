"""The places in a function at which a message can be stored, and the way back to each."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

from flowless.compiler.tree import Block, FlowTree, SubFlow

if TYPE_CHECKING:
    from flowless.compiler.service import Function

MAX_WAITS = 10_000
"""In one function. A block in a called flow counts once for each way in which it is reached."""

Key = tuple[str, str]


class Step(NamedTuple):
    """One of the blocks that lead to a wait."""

    flow: FlowTree
    block: Block
    shape: str
    """What it keeps for a message that waits inside it. Empty if it keeps nothing."""


class Wait(NamedTuple):
    """A stored message goes on only where a wait has the same `at` and `frames` as the one that it left."""

    route: tuple[Step, ...]
    """From a top-level block of the function's flow down to the waiting block."""

    @property
    def flow(self) -> FlowTree:
        return self.route[-1].flow

    @property
    def block(self) -> Block:
        return self.route[-1].block

    @property
    def at(self) -> list[Key]:
        """The keys of the flow-refs on the way, and then the block's."""
        return [*(step.block.key for step in self.route[:-1] if step.block.calls), self.block.key]

    @property
    def frames(self) -> list[tuple[Key, str]]:
        return [(step.block.key, step.shape) for step in self.route[:-1] if step.shape]


def waits_of(function: Function) -> list[Wait]:
    """Cut off just past MAX_WAITS. The function's flow-refs must hold no cycle."""
    flows = function.service.flows

    def inside(flow: FlowTree, block: Block) -> Iterator[tuple[Step, ...]]:
        if block.calls:
            step = Step(flow, block, block.type)
            yield from ((step, *route) for route in routes(flows[block.calls], flows[block.calls].process))
        for chain in block.chains:
            if chain.can_resume:
                shape = " ".join(filter(None, (block.type, block.variant, chain.port)))
                step = Step(flow, block, "" if block.definition.branching else shape)
                yield from ((step, *route) for route in routes(flow, chain))

    @cache
    def routes(flow: FlowTree, chain: SubFlow) -> list[tuple[Step, ...]]:
        found: list[tuple[Step, ...]] = []
        for block in chain.blocks:
            nested = list(islice(inside(flow, block), MAX_WAITS + 1))
            if block.waits and (nested or block.waits != "inside"):
                found.append((Step(flow, block, block.type),))
            found += nested
            del found[MAX_WAITS + 1 :]
        return found

    return list(map(Wait, routes(function.flow, function.flow.process)))
