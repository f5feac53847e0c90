"""Finds the block that an address such as `flow.gate[then].price` names."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from flowless.compiler.service import Service
from flowless.compiler.tree import Block, SubFlow
from flowless.language.problems import UserError, unknown

BlockKey = tuple[str, str, str]
"""Service, flow and node id: the same however often the service is compiled."""


class Address(NamedTuple):
    text: str
    key: BlockKey
    enclosing: tuple[BlockKey, ...]


def resolve(text: str, services: Sequence[Service]) -> Address:
    """Where services share a flow's name, the first has it. Raises UserError, which lists the choices."""
    try:
        return _resolve(text, services)
    except UserError as error:
        raise UserError(f'address "{text}": {error}') from None


def _resolve(text: str, services: Sequence[Service]) -> Address:
    owners = {name: service for service in reversed(services) for name in service.flows}
    name, rest = _take(text, "flow", owners)
    flow = owners[name].flows[name]
    chain = flow.process
    if rest.startswith("["):
        chain, rest = _take_branch(rest, [flow.process, flow.error], f'flow "{name}"')
    while True:
        if not rest.startswith(".") or rest == ".":
            choices = ", ".join(dict.fromkeys(map(_label, chain.blocks))) or "none"
            raise UserError(f'expected "." and a block; the choices are {choices}')
        block, rest = _take_block(rest[1:], chain)
        if not rest:
            own, *around = ((owners[name].name, name, each.id) for each in _outwards(block))
            return Address(text, own, tuple(around))
        chain, rest = _take_branch(rest, block.chains, f'block "{_label(block)}"')


def _outwards(block: Block | None) -> Iterator[Block]:
    while block:
        yield block
        block = block.parent.owner if block.parent else None


def _take(text: str, what: str, names: Iterable[str]) -> tuple[str, str]:
    """The name that the text starts with, and the rest. A name may itself hold dots and brackets."""
    known = set(filter(None, names))
    fitting = [name for name in known if text == name or text.startswith((f"{name}.", f"{name}["))]
    if not fitting:
        raise UserError(unknown(what, text.replace("[", ".").partition(".")[0], known))
    name = max(fitting, key=len)
    return name, text[len(name) :]


def _label(block: Block) -> str:
    return block.name or block.ref or block.type


def _own_label(block: Block) -> str:
    """Where siblings share a label, it is followed by which of them the block is: `rest#2`."""
    assert block.parent
    alike = [each for each in block.parent.blocks if _label(each) == _label(block)]
    return f"{_label(block)}#{alike.index(block) + 1}" if alike[1:] else _label(block)


def _take_block(text: str, chain: SubFlow) -> tuple[Block, str]:
    labels = [
        label for block in chain.blocks for label in (block.name, block.type, block.ref, _own_label(block))
    ]
    step, rest = _take(text, "block", [*labels, *(block.name for block in chain.walk())])
    found = (
        [block for block in chain.blocks if block.name == step]
        or [block for block in chain.blocks if step in (_label(block), _own_label(block))]
        or [block for block in chain.blocks if step in (block.type, block.ref)]
        or [block for block in chain.walk() if block.name == step]
    )
    if len(found) > 1:
        choices = ", ".join(f"{_own_label(block)} (line {block.at.line})" for block in found)
        raise UserError(f'"{step}" is ambiguous: it matches {choices}; give one a name of its own')
    return found[0], rest


def _branch_names(chains: Sequence[SubFlow]) -> Iterator[tuple[str, SubFlow]]:
    yield from ((chain.key, chain) for chain in chains if chain.index is None)
    yield from ((chain.name, chain) for chain in chains if chain.name)
    yield from ((str(chain.index), chain) for chain in chains if chain.index is not None)


def _take_branch(text: str, chains: Sequence[SubFlow], owner: str) -> tuple[SubFlow, str]:
    branches = dict(reversed(list(_branch_names(chains))))
    if not branches:
        raise UserError(f"{owner} has no blocks inside it")
    for name, chain in branches.items():
        if text.startswith(f"[{name}]"):
            return chain, text[len(name) + 2 :]
    if not text.startswith("[") or "]" not in text:
        raise UserError(f"{owner} needs a [branch] here; the choices are {', '.join(sorted(branches))}")
    raise UserError(unknown("branch", text[1:].partition("]")[0], branches))


def address_of(flow: str, block: Block) -> str:
    assert block.parent
    return f"{chain_address(flow, block.parent)}.{_own_label(block)}"


def chain_address(flow: str, chain: SubFlow) -> str:
    if chain.owner is None:
        return flow if chain.key == "process" else f"{flow}[{chain.key}]"
    branch = chain.key if chain.index is None else chain.name or chain.index
    return f"{address_of(flow, chain.owner)}[{branch}]"
