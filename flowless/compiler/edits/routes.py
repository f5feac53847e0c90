"""The waits of an outlined flow, and which blocks a message at each has behind it and ahead."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from functools import cache
from typing import NamedTuple

from flowless.compiler.edits.outline import BlockOutline, ChainOutline, FlowOutline, Outline
from flowless.compiler.waits import Key


class Step(NamedTuple):
    chain: ChainOutline
    block: BlockOutline


class Route(NamedTuple):
    """A `waits.Wait`, as an outline has it."""

    steps: tuple[Step, ...]

    @property
    def block(self) -> BlockOutline:
        return self.steps[-1].block

    @property
    def around(self) -> list[tuple[BlockOutline, ChainOutline]]:
        """The enclosing blocks, each with its chain that leads on."""
        return [(outer.block, inner.chain) for outer, inner in zip(self.steps, self.steps[1:], strict=False)]

    @property
    def at(self) -> tuple[Key, ...]:
        return (*(block.key for block, _ in self.around if block.calls), self.block.key)

    @property
    def frames(self) -> dict[tuple[Key, str | None], BlockOutline]:
        return {(block.key, chain.shape): block for block, chain in self.around if chain.shape or block.calls}


class Progress(NamedTuple):
    """Blocks as they stand to a waiting message."""

    behind: Counter[Hashable]
    ahead: Counter[Hashable]
    entered: Counter[Hashable]
    looped: Counter[Hashable]
    """Those behind it that a loop will run again."""


def routes_of(outline: Outline, flow: FlowOutline) -> dict[tuple[Key, ...], Route]:
    @cache
    def within(chain: ChainOutline) -> list[tuple[Step, ...]]:
        found: list[tuple[Step, ...]] = []
        for block in chain.blocks:
            step = Step(chain, block)
            inner = [each for each in _chains_of(outline, block) if block.calls or each.shape is not None]
            found += [(step,)] if block.waits else []
            found += [(step, *steps) for each in inner for steps in within(each)]
        return found

    return {route.at: route for route in map(Route, within(flow.process))}


class Tally:
    """Counts blocks by their keys where both versions have those, and otherwise by their settings."""

    def __init__(self, outline: Outline, shared: set[Key]) -> None:
        self._outline = outline
        self._shared = shared
        self._counts: dict[BlockOutline, Counter[Hashable]] = {}
        self.blocks: dict[Hashable, BlockOutline] = {}
        """One block for each thing that has been counted."""

    def progress(self, route: Route) -> Progress:
        made = Progress(Counter(), Counter(), Counter(), Counter())
        is_in_loop = False
        for chain, block in route.steps:
            index, is_in_loop = chain.blocks.index(block), is_in_loop or chain.is_loop
            made.behind.update(earlier := self._sum(chain.blocks[:index]))
            made.looped.update(earlier if is_in_loop else {})
            made.ahead.update(self._sum(chain.blocks[index + 1 :]))
        made.entered.update(self._token(block) for block, _ in route.around)
        loops = (chain for chain in route.block.chains if chain.is_loop)
        made.ahead.update(self._sum(block for chain in loops for block in chain.blocks))
        return made

    def _sum(self, blocks: Iterable[BlockOutline]) -> Counter[Hashable]:
        total: Counter[Hashable] = Counter()
        for block in blocks:
            if block not in self._counts:
                inner = (each for chain in _chains_of(self._outline, block) for each in chain.blocks)
                self._counts[block] = Counter([self._token(block)]) + self._sum(inner)
            total.update(self._counts[block])
        return total

    def _token(self, block: BlockOutline) -> Hashable:
        token = block.key if block.key in self._shared else (block.type, block.settings, None)
        self.blocks.setdefault(token, block)
        return token


def flows_run_by(outline: Outline, flow: FlowOutline) -> Iterator[FlowOutline]:
    """Itself, and those that it calls."""
    found = [flow]
    for each in found:
        yield each
        called = dict.fromkeys(outline.flows[block.calls] for block in each.blocks if block.calls)
        found += [other for other in called if other not in found]


def _chains_of(outline: Outline, block: BlockOutline) -> list[ChainOutline]:
    return [outline.flows[block.calls].process] if block.calls else block.chains
