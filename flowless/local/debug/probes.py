"""Puts mocks, spies and a breakpoint on the blocks of local hosts."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from threading import Lock
from typing import TYPE_CHECKING, Any

from flowless.compiler.service import Service
from flowless.language.problems import UserError
from flowless.local.debug.addresses import Address, BlockKey, resolve
from flowless.runtime.engine import DROP, STOP, Halt, Step
from flowless.runtime.errors import Suspend, Timeout
from flowless.runtime.message import Message
from flowless.runtime.recovery import ACTION, BODY, VARIABLES, with_effect

if TYPE_CHECKING:
    from flowless.compiler.tree import Block
    from flowless.local.debug.mocks import Mock
    from flowless.local.host import LocalHost

Record = dict[str, Any]
"""One crossing of a block: `seq`, `at`, `input`, and `output`, `dropped` or `error`."""


def check_reachable(address: Address, mocked: Iterable[Address]) -> None:
    for mock in mocked:
        if mock.key in address.enclosing:
            raise UserError(f'address "{address.text}" is inside "{mock.text}", which a mock replaces whole')


def _effect_of(block: Block, service: Service) -> str:
    """The strongest of the block's own and those of the blocks inside it."""
    chains = [service.flows[block.calls].process] if block.calls else block.chains
    effects = {block.effect, *(_effect_of(each, service) for chain in chains for each in chain.blocks)}
    return next((effect for effect in (ACTION, BODY, VARIABLES) if effect in effects), "")


class Probes:
    """One run's, or one test case's. The hosts of a world share it."""

    def __init__(
        self,
        services: Sequence[Service],
        mocks: Mapping[str, Mock] | None = None,
        spies: Iterable[str] = (),
        break_at: str | None = None,
    ) -> None:
        """Raises UserError for a wrong address."""
        self._services = services
        self._lock = Lock()
        self._seq = 0
        self._stand_ins: dict[BlockKey, Step] = {}
        self._mocked: dict[BlockKey, Address] = {}
        for text, mock in (mocks or {}).items():
            address = resolve(text, services)
            if (first := self._mocked.setdefault(address.key, address)) is not address:
                raise UserError(f'"{first.text}" and "{text}" mock the same block')
            self._stand_ins[address.key] = mock.step()
        for address in self._mocked.values():
            check_reachable(address, self._mocked.values())
        spied = {text: self._find(text) for text in spies}
        self._spied: dict[BlockKey, list[Record]] = {key: [] for key in spied.values()}
        self.records = {text: self._spied[key] for text, key in spied.items()}
        self.break_at = break_at
        self._breakpoint = self._find(break_at) if break_at else None
        self.reached: dict[str, Any] | None = None
        """The message as it first left the breakpoint's block."""

    @property
    def mocked(self) -> set[str]:
        """As `flow:node`."""
        return {f"{flow}:{node}" for _, flow, node in self._mocked}

    def _find(self, text: str) -> BlockKey:
        address = resolve(text, self._services)
        check_reachable(address, self._mocked.values())
        return address.key

    def attach(self, host: LocalHost) -> None:
        service = host.function.service
        if self._stand_ins or self._spied or self._breakpoint:
            host.overlaps = False
        blocks = {(flow.name, block.id): block for flow in host.function.flows for block in flow.walk()}
        for node in host.nodes:
            key = (host.service, node.flow, node.id)
            if stand_in := self._stand_ins.get(key):
                host.request_checks.pop(f"{node.flow}:{node.id}", None)
                # In an error chain, a mock counts as what it stands in for.
                effect = _effect_of(blocks[node.flow, node.id], service)
                node.step = with_effect(stand_in, effect) if effect else stand_in
            if key in self._spied:
                node.step = self._spy(node.step, self._spied[key])
            if key == self._breakpoint:
                node.step = self._stop_after(node.step)

    def envelope(self, outcome: Mapping[str, Any]) -> dict[str, Any]:
        """The outcome of the invoked flow, with what the breakpoint and the spies saw."""
        envelope = dict(outcome)
        if self.reached is not None:
            envelope = {"reached": True, "block": self.break_at, "message": self.reached}
        elif self.break_at:
            envelope = {"reached": False, "block": self.break_at, **outcome}
        if self.records:
            envelope["spies"] = [{"address": text, "records": seen} for text, seen in self.records.items()]
        return envelope

    def _spy(self, step: Step, records: list[Record]) -> Step:
        def record(message: Message, before: dict[str, Any], **outcome: Any) -> None:
            at = datetime.fromtimestamp(message.host.clock.time(), UTC).isoformat().replace("+00:00", "Z")
            with self._lock:
                self._seq += 1
                records.append({"seq": self._seq, "at": at, "input": before, **outcome})

        def run(message: Message) -> Halt:
            # A run on its way back to a wait has yet to be given the message that it had there.
            resumed, _ = next(iter(message.run.saved_frames.values()), (message, None))
            before = resumed.to_dict()
            try:
                halt = step(message)
            except Suspend as wait:
                dropped = wait.outcome == DROP
                record(message, before, **({"dropped": True} if dropped else {"output": message.to_dict()}))
                raise
            except Timeout:
                record(message, before, error="context deadline exceeded")
                raise
            except Exception as error:
                record(message, before, error=message.redact(str(error)))
                raise
            if halt == DROP:
                record(message, before, dropped=True)
            else:
                record(message, before, output=message.to_dict())
            return halt

        return run

    def _stop_after(self, step: Step) -> Step:
        def run(message: Message) -> Halt:
            halt = step(message)
            if halt and halt != STOP:
                return halt
            with self._lock:
                self.reached = self.reached or message.to_dict()
            # Unlike an interrupt, a stop lets the other branches of a fork finish.
            return STOP

        return run
