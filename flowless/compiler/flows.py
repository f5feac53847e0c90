"""Reads a service's flows into trees of blocks."""

from __future__ import annotations

import re
from collections import Counter, defaultdict

from flowless.compiler.expressions import Expressions
from flowless.compiler.registry import Registry
from flowless.compiler.settings import SettingsReader
from flowless.compiler.shapes import REQUIRED, parameters_of
from flowless.compiler.tree import Block, FlowTree, SubFlow, Use
from flowless.language.entries import read_entry
from flowless.language.loader import ServiceFiles
from flowless.language.models import ComponentEntry, FlowEntry, SourceEntry
from flowless.language.nodes import Node
from flowless.language.problems import Position, Problems, nearest, unknown
from flowless.runtime.definitions import Definition

MAX_NESTING = 32
MAX_BLOCKS = 5_000
"""In one flow, with each use of a processor counted."""

_OWN_KEYS = ("type", "ref", "name", "settings")
_NODE_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]*")


class FlowReader:
    def __init__(
        self, files: ServiceFiles, registry: Registry, expressions: Expressions, problems: Problems
    ) -> None:
        self._files = files
        self._registry = registry
        self._problems = problems
        self._settings = SettingsReader(files.env, expressions, self, problems)
        self._depth = 0
        self._open_refs: list[str] = []
        self._blocks_read = 0
        self.connectors: dict[str, Use | None] = {}
        for name, entry in files.connectors.items():
            self.connectors[name] = self._connector(entry)
        self._unused = dict(files.processors)

    def check_unused_processors(self) -> None:
        """Call it after the flows are read. A use could still give the settings that one lacks."""
        for name in list(self._unused):
            processor = self._files.processors[name]
            if definition := self._find("block", processor.type, processor.at("type")):
                self._blocks_read = 0
                self._open_refs = [name]
                settings = self._mapping(processor.settings, processor.node)
                self._settings.read(definition.factory, processor.type, settings, partial=True)

    def read_flow(self, entry: FlowEntry) -> FlowTree:
        self._blocks_read = 0
        process = self.read_chain(entry.process, SubFlow("process", "process"))
        error = self.read_chain(entry.error, SubFlow("error", "error", catches="process"))
        flow = FlowTree(entry, self.read_source(entry.source) if entry.source else None, process, error)
        names = Counter(block.name for block in flow.walk())
        usable = {name for name, count in names.items() if count == 1 and _NODE_NAME.fullmatch(name)}
        for chain in (process, error):
            _assign_ids(chain, "", usable - {"start", "end"})
        _assign_keys(flow)
        return flow

    def read_source(self, node: Node) -> Use | None:
        entry = read_entry(SourceEntry, node, self._problems, self._files.env.resolve_now)
        if entry is None:
            return None
        named = self._files.connectors.get(entry.connector or "")
        if entry.connector and named is None:
            self._problems.add(entry.at("connector"), unknown("connector", entry.connector, self.connectors))
            return None
        type = entry.type or (named and named.type)
        if not type:
            self._problems.add(node.at, 'a source needs "type"')
            return None
        definition = self._find("source", type, entry.at("type"))
        if definition is None:
            return None
        supplied = {}
        parameter = next((p for p in parameters_of(definition.factory) if p.name == "connector"), None)
        if parameter and parameter.shape.cls:
            supplied["connector"] = self._source_connector(entry, type, parameter.shape.cls)
        elif named and named.type != type:
            self._problems.add(
                entry.at("connector"), f'connector "{named.name}" has type {named.type}, not {type}'
            )
        settings, _ = self._settings.read(
            definition.factory, type, self._mapping(entry.settings, node), supplied, entry.has_unknown_keys
        )
        settings.is_valid &= all(supplied.values())
        return Use(definition, settings, node.at)

    def read_chain(self, node: Node | None, chain: SubFlow) -> SubFlow:
        """Fill the chain from a list of blocks, or from `{name, process}`."""
        if node and isinstance(node.value, dict) and not node.value.keys() & {"type", "ref"}:
            for key in node.value.keys() - {"name", "process"}:
                self._problems.add(node.keys[key], unknown("sub-flow key", key, ("name", "process")))
            chain.name = self._text(node, "name") or chain.name
            node = node.get("process")
        if node is None:
            return chain
        if not isinstance(node.value, list):
            wanted = 'expected a list of blocks, with "- " before each, or {process: [...]}'
            found = "one block" if node.get("type") or node.get("ref") else node.kind
            self._problems.add(node.at, f"{wanted}, but this is {found}")
        elif self._depth > MAX_NESTING:
            self._problems.add(node.at, f"blocks nest more than {MAX_NESTING} deep")
        else:
            self._depth += 1
            chain.blocks = [block for item in node.value if (block := self._block(item, chain))]
            self._depth -= 1
        return chain

    def find_connector(self, node: Node, base: type) -> Use | None:
        if node.text not in self._files.connectors:
            self._problems.add(node.at, unknown("connector", node.text, self._files.connectors))
            return None
        use = self.connectors.get(node.text)
        type = self._files.connectors[node.text].type
        if (use and not _is_a(use.definition, base)) or (use is None and self._registry.find("source", type)):
            fitting = " or ".join(d.type for d in self._registry.all("connector") if _is_a(d, base))
            self._problems.add(node.at, f'connector "{node.text}" has type {type}, and this needs {fitting}')
            return None
        return use if use and use.settings.is_valid else None

    def _connector(self, entry: ComponentEntry) -> Use | None:
        settings = self._mapping(entry.settings, entry.node)
        if not self._registry.find("connector", entry.type) and self._registry.find("source", entry.type):
            for key, at in settings.keys.items():
                self._problems.add(at, f'unknown setting "{key}"; a {entry.type} connector has none')
            return None
        definition = self._find("connector", entry.type, entry.at("type"))
        if definition is None:
            return None
        struct, _ = self._settings.read(
            definition.factory, entry.type, settings, partial=entry.has_unknown_keys
        )
        return Use(definition, struct, entry.at(), entry.name)

    def _source_connector(self, entry: SourceEntry, type: str, base: type) -> Use | None:
        if entry.connector:
            return self.find_connector(Node(entry.connector, entry.at("connector"), entry.connector), base)
        fitting = [use for use in self.connectors.values() if use and _is_a(use.definition, base)]
        if len(fitting) == 1:
            return fitting[0] if fitting[0].settings.is_valid else None
        definition = self._registry.find("connector", type)
        if fitting:
            self._problems.add(
                entry.at(), f'say which "connector": {" or ".join(use.name for use in fitting)}'
            )
        elif not definition or any(
            p.is_setting and p.default is REQUIRED for p in parameters_of(definition.factory)
        ):
            self._problems.add(entry.at(), f"a {type} source needs a {type} connector under connectors:")
        else:
            return Use(
                definition, self._settings.read(definition.factory, type, Node({}, entry.at()))[0], entry.at()
            )
        return None

    def _block(self, node: Node, parent: SubFlow) -> Block | None:
        if not isinstance(node.value, dict):
            self._problems.add(node.at, f"a block is a mapping with a type, but this is {node.kind}")
            return None
        self._blocks_read += 1
        if self._blocks_read > MAX_BLOCKS:
            if self._blocks_read == MAX_BLOCKS + 1:
                self._problems.add(node.at, f"the flow has more than {MAX_BLOCKS:,} blocks")
            return None
        type, ref, name = (self._text(node, key) for key in ("type", "ref", "name"))
        at = node.find(["type"]).at
        settings, partial = self._own_settings(node), False
        if ref:
            if (processor := self._processor(ref, type, node)) is None:
                return None
            type, at, partial = processor.type, processor.at("type"), processor.has_unknown_keys
            settings = self._mapping(processor.settings, node).merged_under(settings)
        elif not type:
            self._problems.add(node.at, self._explain_untyped(node))
            return None
        definition = self._find("block", type, at)
        if definition is None:
            return None
        self._open_refs.append(ref)
        struct, chains = self._settings.read(definition.factory, type, settings, partial=partial)
        self._open_refs.pop()
        block = Block(definition, struct, node.at, name, ref, chains=chains, parent=parent)
        for chain in chains:
            chain.owner = block
        return block

    def _explain_untyped(self, node: Node) -> str:
        for key in node.without(*_OWN_KEYS).value:
            if nearest(key, ("type", "ref")):
                return unknown("key", key, ("type", "ref"))
        named = next((key for key in node.value if self._registry.find("block", key)), None)
        return 'a block needs "type", or "ref" to a processor' + (f"; write `type: {named}`" if named else "")

    def _processor(self, ref: str, type: str, node: Node) -> ComponentEntry | None:
        self._unused.pop(ref, None)
        processor = self._files.processors.get(ref)
        at = node.find(["ref"]).at
        if processor is None:
            self._problems.add(at, unknown("processor", ref, self._files.processors))
        elif ref in self._open_refs:
            self._problems.add(at, f'processor "{ref}" holds itself')
        elif type and type != processor.type:
            self._problems.add(
                node.find(["type"]).at, f'processor "{ref}" has type {processor.type}, not {type}'
            )
        else:
            return processor
        return None

    def _own_settings(self, node: Node) -> Node:
        """Settings may stand beside the block's type or under `settings`."""
        nested, beside = self._mapping(node.get("settings"), node), node.without(*_OWN_KEYS)
        for key in nested.value.keys() & beside.value.keys():
            self._problems.add(nested.keys[key], f'"{key}" is given both here and beside settings:')
        return nested.merged_under(beside)

    def _mapping(self, node: Node | None, owner: Node) -> Node:
        if node and not isinstance(node.value, dict):
            self._problems.add(node.at, f'"settings" must be a mapping, but this is {node.kind}')
        return node if node and isinstance(node.value, dict) else Node({}, owner.at)

    def _text(self, node: Node, key: str) -> str:
        value = node.get(key)
        if value and not value.is_scalar:
            self._problems.add(value.at, f'"{key}" must be text, but this is {value.kind}')
        return self._files.env.resolve_now(value).text if value else ""

    def _find(self, kind: str, type: str, at: Position) -> Definition | None:
        definition = self._registry.find(kind, type)
        if definition is None:
            self._problems.add(at, self._registry.explain_missing(kind, type))
        return definition


def _is_a(definition: Definition, base: type) -> bool:
    return isinstance(definition.factory, type) and issubclass(definition.factory, base)


def _assign_ids(chain: SubFlow, prefix: str, usable_names: set[str]) -> None:
    for index, block in enumerate(chain.blocks):
        block.id = block.name if block.name in usable_names else f"{prefix}{chain.port}.{index}"
        for inner in block.chains:
            _assign_ids(inner, f"{block.id}.", usable_names)


def _assign_keys(flow: FlowTree) -> None:
    """Blocks that share a type and a name are numbered, with their count.

    Where no deployed flow says better, adding one to them then parts them all from their state, and never
    hands one block another's.
    """
    alike = defaultdict(list)
    for block in flow.walk():
        alike[f"{block.type}:{block.name}" if block.name else block.type].append(block)
    for label, blocks in alike.items():
        for number, block in enumerate(blocks, 1):
            block.key = block.written_key = (
                flow.name,
                label if len(blocks) == 1 else f"{label}:{number}/{len(blocks)}",
            )
            block.first_id = block.id
