"""A service's flows after their settings have been checked: what plans see and code is made from."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from flowless.cel import ExpressionFunction, syntax
from flowless.cel.interpolation import Interpolation
from flowless.compiler.shapes import Shape, parameters_of
from flowless.language.models import FlowEntry
from flowless.language.nodes import Node
from flowless.language.problems import Position
from flowless.runtime.definitions import Definition
from flowless.runtime.recovery import ACTION


@dataclass(eq=False)
class Expression:
    source: str
    name: str
    """Of its function in the generated module."""
    function: ExpressionFunction
    node: Node

    @property
    def tree(self) -> syntax.Node:
        return self.function.translation.tree

    @property
    def is_constant(self) -> bool:
        return self.function.is_constant

    @property
    def constant(self) -> Any:
        return self.function.constant


@dataclass(eq=False)
class Template:
    parts: list[str | Expression]
    spans: dict[Expression, Interpolation]
    language: str
    """From its entry's `contentType` or its extension. Empty if neither has one."""

    @property
    def text(self) -> str:
        """Without the spans."""
        return "".join(part for part in self.parts if isinstance(part, str))


@dataclass(eq=False)
class EnvSetting:
    """A setting with `${NAME}` in it, whose value the function looks up when it starts."""

    parts: list[str]
    """Text and variable names in turn."""
    shape: Shape
    known: Any
    """Its value with the env at hand, else None. For checks only: it must not reach a template."""


@dataclass(eq=False)
class Struct:
    """The settings of a definition, or nested ones. Parameters read as attributes, with defaults."""

    owner: Any
    node: Node
    given: dict[str, Any] = field(default_factory=dict)
    """By parameter name."""
    is_valid: bool = True

    def __getattr__(self, name: str) -> Any:
        if name in self.given:
            return self.given[name]
        for parameter in parameters_of(self.owner):
            if parameter.name == name:
                return parameter.default
        raise AttributeError(name)

    def __getitem__(self, name: str) -> Any:
        """The same, for a parameter that shares its name with an attribute of this class."""
        return self.__getattr__(name)

    def naming(self, what: str) -> list[Any]:
        """The values of its parameters with `Setting(names=what)`."""
        marked = (each for each in parameters_of(self.owner) if each.shape.options.names == what)
        return [self[each.name] for each in marked] if self.is_valid else []

    def position(self, *keys: str | int) -> Position:
        """Where the value at these YAML keys stands, or else the settings."""
        return self.node.find(keys).at


@dataclass(eq=False)
class Use:
    """A definition with its settings: a source, a connector or a block."""

    definition: Definition
    settings: Struct
    at: Position
    name: str = ""

    @property
    def type(self) -> str:
        return self.definition.type

    @property
    def label(self) -> str:
        return self.name or self.type


@dataclass(eq=False)
class Block(Use):
    ref: str = ""
    id: str = ""
    """Its node's id in the flow's graph."""
    chains: list[SubFlow] = field(default_factory=list)
    parent: SubFlow | None = None
    calls: str = ""
    """The flow that it runs as part of its own run."""
    key: tuple[str, str] = ("", "")
    """Its identity, which stored state and waiting messages go by: a flow's name, and a name within that.

    A deploy replaces it with the key that the block had, so only the generated module may depend on it.
    """
    written_key: tuple[str, str] = ("", "")
    """The key that it has where no earlier version was deployed."""
    first_id: str = ""
    """Its node's id when flowless 0.2 last deployed it. That release's messages make their ids from it."""
    variant: str = ""
    """Set by its plan, if a setting changes what the block keeps while a message waits inside it."""
    waits: Literal["", "sometimes", "stored", "inside"] = ""
    """Whether a message can wait at it: if it cannot sleep, always, or only if one can wait inside it."""
    drop_advice: str = ""
    """Set by the plan of a block whose drop should guard later blocks, which a flow-ref would defeat."""

    @property
    def is_followed(self) -> bool:
        """Whether another block runs on its message after it."""
        chain = self.parent
        if chain and chain.blocks[-1] is not self:
            return True
        return bool(chain and chain.owner and not chain.takes_skips and chain.owner.is_followed)

    @property
    def effect(self) -> str:
        """What it counts as in a flow's `error:` chain: see `runtime.recovery`."""
        if self.definition.effect is not None:
            return self.definition.effect
        return "" if self.chains or self.calls else ACTION


@dataclass(eq=False)
class SubFlow:
    key: str
    """The setting that holds it: `then`, `cases`, `branches`."""
    port: str
    name: str = ""
    index: int | None = None
    """Its place in a list of cases or branches."""
    blocks: list[Block] = field(default_factory=list)
    owner: Block | None = None
    returns: set[str] = field(default_factory=set)
    """Of a loop: which of next, halt and error lead back to the head. A plan may change it."""
    catches: str = ""
    is_loop: bool = False
    needs_blocks: bool = False
    """Set by a plan, if its block does not enter it when it is empty."""
    takes_skips: bool = False
    """Of a loop: whether it goes on after a pass that ends in SKIP."""
    is_concurrent: bool = False
    """Of a loop: whether its passes run side by side."""
    resumable: bool | None = None
    """Whether a run can go on in the middle of it. By default it can, unless this is a loop."""

    def __bool__(self) -> bool:
        return bool(self.blocks)

    @property
    def can_resume(self) -> bool:
        return not self.is_loop if self.resumable is None else self.resumable

    def walk(self) -> Iterator[Block]:
        for block in self.blocks:
            yield block
            for chain in block.chains:
                yield from chain.walk()


@dataclass(eq=False)
class FlowTree:
    entry: FlowEntry
    source: Use | None
    process: SubFlow
    error: SubFlow

    @property
    def name(self) -> str:
        return self.entry.name

    def walk(self) -> Iterator[Block]:
        yield from self.process.walk()
        yield from self.error.walk()


@dataclass(eq=False)
class PlaceOf:
    """A value for generated code, where it becomes the block's `Place`."""

    flow: FlowTree
    block: Block


def values_in(value: Any) -> Iterator[Any]:
    """A setting's value and everything nested in it, short of sub-flows and connectors."""
    yield value
    inner = value.given if isinstance(value, Struct) else value
    if isinstance(inner, dict | list):
        for item in inner.values() if isinstance(inner, dict) else inner:
            yield from values_in(item)
