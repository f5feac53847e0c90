"""Finds the blocks and branches that no case reached."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from flowless.compiler.service import Service
from flowless.compiler.tree import Block, SubFlow
from flowless.language.problems import Position
from flowless.local.debug.addresses import BlockKey, address_of, chain_address
from flowless.runtime.engine import Halt, Step
from flowless.runtime.host import Host
from flowless.runtime.message import Message


@dataclass(frozen=True)
class Gap:
    at: Position
    address: str
    reason: str


class Coverage:
    """Of one service, over all the cases that test it."""

    def __init__(self, service: Service) -> None:
        self.service = service
        self._reached: set[BlockKey] = set()
        self._ran: set[BlockKey] = set()
        self._passed_through: set[BlockKey] = set()
        self._thread = threading.local()

    def watch_blocks(self, host: Host) -> None:
        """Before mocks are attached."""
        for node in host.nodes:
            node.step = self._recording(node.step, (host.service, node.flow, node.id), self._ran)

    def watch_mocks(self, host: Host) -> None:
        """After they are."""
        for node in host.nodes:
            node.step = self._recording(node.step, (host.service, node.flow, node.id), self._reached)

    def _recording(self, step: Step, key: BlockKey, seen: set[BlockKey]) -> Step:
        thread = self._thread

        def run(message: Message) -> Halt:
            seen.add(key)
            thread.last = mark = object()
            halt = step(message)
            if thread.last is mark and seen is self._ran:
                self._passed_through.add(key)
            return halt

        return run

    def totals(self) -> dict[str, int]:
        blocks = list(self._blocks())
        branches = [self._taken(flow, chain) for flow, block in blocks for chain in _branches(block)]
        branches += [self._taken(flow.name, flow.error) for flow in self.service.flows.values() if flow.error]
        return {
            "blocks": len(blocks),
            "blocksReached": sum(self._key(flow, block) in self._reached for flow, block in blocks),
            "branches": len(branches),
            "branchesTaken": sum(branches),
        }

    def gaps(self) -> Iterator[Gap]:
        """The outermost ones: what lies inside a gap is not listed again."""
        for name, flow in self.service.flows.items():
            if flow.process and not self._taken(name, flow.process):
                yield Gap(flow.entry.at(), name, "flow never ran")
                continue
            yield from self._gaps_in(name, flow.process.blocks)
            if flow.error:
                yield from self._branch_gaps(name, flow.error, flow.entry.at())

    def _gaps_in(self, flow: str, blocks: Iterable[Block]) -> Iterator[Gap]:
        for block in blocks:
            if (key := self._key(flow, block)) not in self._ran:
                reason = "block only mocked" if key in self._reached else "block never reached"
                yield Gap(block.at, address_of(flow, block), reason)
                continue
            for chain in _branches(block):
                yield from self._branch_gaps(flow, chain, block.at)

    def _branch_gaps(self, flow: str, chain: SubFlow, owner_at: Position) -> Iterator[Gap]:
        if self._taken(flow, chain):
            yield from self._gaps_in(flow, chain.blocks)
        else:
            yield Gap(
                chain.blocks[0].at if chain else owner_at, chain_address(flow, chain), "branch never taken"
            )

    def _taken(self, flow: str, chain: SubFlow) -> bool:
        if chain:
            return self._key(flow, chain.blocks[0]) in self._reached
        return chain.owner is not None and self._key(flow, chain.owner) in self._passed_through

    def _blocks(self) -> Iterator[tuple[str, Block]]:
        return ((name, block) for name, flow in self.service.flows.items() for block in flow.walk())

    def _key(self, flow: str, block: Block) -> BlockKey:
        return self.service.name, flow, block.id


def _branches(block: Block) -> list[SubFlow]:
    """An `else` or `default` that was left out is still a way through its block."""
    return [chain for chain in block.chains if chain or chain.key in ("else", "default")]
