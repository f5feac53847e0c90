"""A service's blocks and their keys, in a form that is stored with it, for the next version to match against.

Settings enter it only as fingerprints.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from flowless.compiler import names
from flowless.compiler.edits.state import StoredState, state_of
from flowless.compiler.registry import built_in
from flowless.compiler.tree import Block, EnvSetting, Expression, Struct, SubFlow, Use, values_in
from flowless.compiler.waits import Key, waits_of
from flowless.language.problems import Position, UserError

if TYPE_CHECKING:
    from flowless.compiler.service import Function, Service

VERSION = 1

Json = dict[str, Any]

_OPTIONAL_IN_FLOW = ("source", "entrance", "queues", "takes_batches", "lacks_inbox")
_OPTIONAL_IN_BLOCK = ("calls", "waits", "facts", "neighbours")


@dataclass(eq=False)
class ChainOutline:
    label: str
    """What tells it from its block's other chains: its port, or for a case a fingerprint of that."""
    blocks: list[BlockOutline]
    shape: str | None = None
    """As in `waits.Step`. None unless a message can wait inside it."""
    is_loop: bool = False


@dataclass(eq=False)
class BlockOutline:
    type: str
    name: str
    key: Key
    first_id: str = ""
    settings: str = ""
    """A fingerprint of all but its chains."""
    chains: list[ChainOutline] = field(default_factory=list)
    calls: str = ""
    waits: str = ""
    """As `Block.waits`, if a message can in fact wait at it."""
    facts: Json = field(default_factory=dict)
    """The settings that its stored state depends on."""
    neighbours: list[str] = field(default_factory=list)
    """Of a retired block: fingerprints of what stood before it, of itself, and of what followed."""
    source: Block | None = None
    """None in an outline that was read back."""

    @property
    def label(self) -> str:
        return self.name or self.type

    @property
    def at(self) -> Position | None:
        return self.source.at if self.source else None

    @property
    def is_removed(self) -> bool:
        return bool(self.neighbours)

    @cached_property
    def state(self) -> StoredState:
        return state_of(self.source.definition if self.source else built_in("block", self.type))

    @cached_property
    def content(self) -> str:
        """A fingerprint of it and its nested blocks, without any of their names."""
        return names.digest(self.type, self.settings, self.nested_content, length=12)

    @cached_property
    def nested_content(self) -> str:
        return content_of(self.chains)

    @cached_property
    def nested(self) -> list[BlockOutline]:
        """The blocks inside this one, at any depth."""
        return list(walk(self.chains))

    def __str__(self) -> str:
        return f'{self.type} "{self.name}"' if self.name else self.type


@dataclass(eq=False)
class FlowOutline:
    name: str
    origin: str
    """The first part of its blocks' keys: the name that it was first deployed under."""
    chains: list[ChainOutline]
    """`process`, and then `error`."""
    source: str = ""
    """Its source's type."""
    entrance: str = ""
    """A fingerprint of the queue or route that it takes messages from."""
    queues: dict[str, list[str]] = field(default_factory=dict)
    """Its `source` queue and its `own`, each as its key, its name and its dead-letter queue's name."""
    takes_batches: bool = False
    lacks_inbox: bool = False
    """Then it cannot tell that a message of its source has a checkpoint."""

    @property
    def process(self) -> ChainOutline:
        return self.chains[0]

    @cached_property
    def blocks(self) -> list[BlockOutline]:
        return list(walk(self.chains))


@dataclass(eq=False)
class Outline:
    flows: dict[str, FlowOutline]
    retired: list[BlockOutline] = field(default_factory=list)
    """Blocks that were removed, oldest first. No other block may have their keys."""
    forgotten: int = 0
    """How many have dropped out of `retired`."""
    has_old_checkpoints: bool = False
    """Whether flowless 0.2 could defer its messages, whose checkpoints may then remain."""
    is_partial: bool = False
    """Of flowless 0.2, which recorded only the blocks that park messages."""
    doubts: dict[Key, list[BlockOutline]] = field(default_factory=dict)
    """For each block that this version could not recognise, those that it may have become. Not stored."""

    @property
    def blocks(self) -> Iterator[BlockOutline]:
        return (block for flow in self.flows.values() for block in flow.blocks)

    def to_json(self) -> Json:
        retired = [[block.key[0], _pack_block(block)] for block in self.retired]
        history = {
            "retired": retired,
            "forgotten": self.forgotten,
            "oldCheckpoints": self.has_old_checkpoints,
        }
        flows = {name: pack_flow(flow) for name, flow in self.flows.items()}
        return {"v": VERSION, "flows": flows, **_given(history)}

    @classmethod
    def from_json(cls, data: Json) -> Outline:
        if data["v"] > VERSION:
            raise UserError("a newer flowless last ran this service; use that one")
        flows = {name: _unpack_flow(name, flow) for name, flow in data["flows"].items()}
        retired = [_unpack_block(origin, block) for origin, block in data.get("retired", ())]
        return cls(flows, retired, data.get("forgotten", 0), data.get("oldCheckpoints", False))


def outline_of(service: Service) -> Outline:
    """With the keys that its blocks have now."""
    return service.outline or plain_outline(service)


def plain_outline(service: Service) -> Outline:
    """An outline with no history."""
    shapes: dict[SubFlow | None, str] = {}
    waiting = set()
    for wait in (wait for function in service.functions.values() for wait in waits_of(function)):
        waiting.add(wait.block)
        shapes.update((inner.block.parent, outer.shape) for outer, inner in pairwise(wait.route))

    def of_chain(chain: SubFlow, label: str) -> ChainOutline:
        shape = shapes.get(chain) if chain.owner else None
        return ChainOutline(label, list(map(of_block, chain.blocks)), shape, chain.is_loop)

    def of_block(block: Block) -> BlockOutline:
        cases = _cases_of(block)
        chains = [of_chain(chain, cases.get(chain, chain.port)) for chain in block.chains]
        settings, waits = fingerprint(block.settings), block.waits if block in waiting else ""
        made = BlockOutline(block.type, block.name, block.key, block.first_id, settings, chains, block.calls)
        made.waits, made.source = waits, block
        made.facts = made.state.facts(block.settings)
        return made

    def of_flow(function: Function) -> FlowOutline:
        flow = function.flow
        chains = [of_chain(chain, chain.port) for chain in (flow.process, flow.error)]
        queues = {
            "own" if queue.kind == "own" else "source": [queue.key, queue.name, queue.dead_letter_name]
            for queue in function.needs.queues.consumes
        }
        source = flow.source.type if flow.source else ""
        made = FlowOutline(flow.name, flow.name, chains, source, _entrance_of(function), queues)
        if queue := function.needs.queues.source:
            made.takes_batches, made.lacks_inbox = bool(queue.batch), not function.config["queue"]["inbox"]
        return made

    return Outline({name: of_flow(function) for name, function in service.functions.items()})


def walk(chains: Iterable[ChainOutline]) -> Iterator[BlockOutline]:
    for chain in chains:
        for block in chain.blocks:
            yield block
            yield from block.nested


def content_of(chains: Iterable[ChainOutline]) -> str:
    parts = (part for chain in chains for part in (chain.label, *(block.content for block in chain.blocks)))
    return names.digest(*parts, length=12)


def _entrance_of(function: Function) -> str:
    if queue := function.needs.queues.source:
        return names.digest(queue.kind, queue.key)
    written = (route for route in function.needs.routes.routes if not (route.allow or route.is_preflight))
    routes = sorted(route.key for route in written)
    return names.digest(*routes) if routes else ""


def _cases_of(block: Block) -> dict[SubFlow, str]:
    """A case keeps its fingerprint when another is put before it, which its port does not."""
    cases = [value for value in values_in(block.settings.given) if isinstance(value, Struct)]
    return {
        chain: fingerprint(case)
        for case in cases
        for chain in case.given.values()
        if isinstance(chain, SubFlow) and chain.index is not None
    }


def fingerprint(value: Any) -> str:
    return names.digest(ascii(_plain(value)))


def _plain(value: Any) -> Any:
    match value:
        case Struct():
            return _plain(value.given)
        case dict():
            return sorted((str(key), _plain(each)) for key, each in value.items() if each is not None)
        case list():
            return list(map(_plain, value))
        case Expression():
            return " ".join(value.source.split())
        case EnvSetting():
            return value.parts
        case Use():
            return value.label
        case SubFlow():
            return ""
        case float():
            return float(value)
    return value


def _given(values: Json) -> Json:
    return {name: value for name, value in values.items() if value}


def pack_flow(flow: FlowOutline) -> Json:
    more = {name: getattr(flow, name) for name in _OPTIONAL_IN_FLOW}
    origin = {"origin": flow.origin} if flow.origin != flow.name else {}
    return {"chains": list(map(_pack_chain, flow.chains)), **origin, **_given(more)}


def _pack_chain(chain: ChainOutline) -> list[Any]:
    more = [chain.shape, int(chain.is_loop)] if chain.shape is not None or chain.is_loop else []
    return [chain.label, list(map(_pack_block, chain.blocks)), *more]


def _pack_block(block: BlockOutline) -> list[Any]:
    more = {name: getattr(block, name) for name in _OPTIONAL_IN_BLOCK}
    more = _given({**more, "chains": list(map(_pack_chain, block.chains))})
    return [block.type, block.name, block.key[1], block.first_id, block.settings, *filter(None, [more])]


def _unpack_flow(name: str, packed: Json) -> FlowOutline:
    origin = packed.get("origin", name)
    chains = [_unpack_chain(origin, *chain) for chain in packed["chains"]]
    return FlowOutline(name, **{**packed, "origin": origin, "chains": chains})


def _unpack_chain(
    origin: str, label: str, blocks: list[Any], shape: str | None = None, is_loop: int = 0
) -> ChainOutline:
    return ChainOutline(label, [_unpack_block(origin, block) for block in blocks], shape, bool(is_loop))


def _unpack_block(origin: str, packed: list[Any]) -> BlockOutline:
    type, name, identity, first_id, settings, more, *_ = (*packed, {})
    chains = [_unpack_chain(origin, *chain) for chain in more.get("chains", ())]
    return BlockOutline(type, name, (origin, identity), first_id, settings, **{**more, "chains": chains})
