"""Checks what a user wrote against the settings that a definition takes."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple, Protocol

from pydantic import TypeAdapter, ValidationError

from flowless.compiler.expressions import Expressions
from flowless.compiler.shapes import REQUIRED, Parameter, Shape, parameters_of
from flowless.compiler.tree import EnvSetting, Struct, SubFlow, Use
from flowless.language.entries import plain_words
from flowless.language.env import Environment
from flowless.language.nodes import Node
from flowless.language.problems import Problems, nearest, unknown
from flowless.runtime import env_settings
from flowless.runtime.scalars import parse_duration

_INVALID = object()


class Parts(Protocol):
    """Reads the settings that refer to other parts of the service."""

    def read_chain(self, node: Node | None, chain: SubFlow) -> SubFlow: ...
    def find_connector(self, node: Node, base: type) -> Use | None: ...


class _Spot(NamedTuple):
    """Where in a definition's settings a value stands."""

    type: str
    chains: list[SubFlow]
    key: str = ""
    siblings: Node | None = None
    number: int | None = None
    """Its index in a list."""
    list_key: str = ""
    port: str = ""
    entry: str = ""
    """Its key in a map."""


class SettingsReader:
    def __init__(self, env: Environment, expressions: Expressions, parts: Parts, problems: Problems) -> None:
        self._env = env
        self._expressions = expressions
        self._parts = parts
        self._problems = problems
        self._readers: dict[str, Callable[[Node, Shape, _Spot], Any]] = {
            "expression": self._expression,
            "chain": self._chain,
            "loop": self._chain,
            "connector": self._connector,
            "settings": self._nested,
            "list": self._list,
            "map": self._map,
            "any": self._any,
            **dict.fromkeys(("str", "int", "float", "bool", "duration"), self._scalar),
        }

    def read(
        self, owner: Any, type: str, node: Node, supplied: dict[str, Any] | None = None, partial: bool = False
    ) -> tuple[Struct, list[SubFlow]]:
        """The settings, and the sub-flows among them.

        `supplied` has values that are already known. With `partial`, missing ones are not reported.
        """
        spot = _Spot(type, [])
        return self._struct(owner, node, spot, supplied or {}, partial), spot.chains

    def _struct(
        self, owner: Any, node: Node, spot: _Spot, supplied: dict[str, Any], partial: bool = False
    ) -> Struct:
        struct = Struct(owner, node, dict(supplied))
        settings = {p.key: p for p in parameters_of(owner) if p.is_setting and p.name not in supplied}
        strays = [key for key in node.value if key not in settings]
        misspelt = {key: _meant(key, node, settings) for key in strays}
        for key, meant in misspelt.items():
            text = unknown(f"{spot.type} setting", key, () if meant else settings)
            self._problems.add(node.keys[key], f'{text}; did you mean "{meant}"?' if meant else text)
        for key, parameter in settings.items():
            if (child := node.get(key)) and not self._is_left_blank(child, parameter):
                value = self._value(child, parameter.shape, spot._replace(key=key, siblings=node))
            elif parameter.default is REQUIRED:
                if not partial and key not in misspelt.values():
                    needy = f'"{spot.key}" of {spot.type}' if spot.key and spot.number is None else spot.type
                    self._problems.add(node.at, f'{needy} needs "{key}"{_hint(parameter, node)}')
                value = _INVALID
            elif parameter.shape.kind in ("chain", "loop"):
                value = self._chain(None, parameter.shape, spot._replace(key=key, siblings=node))
            else:
                continue
            struct.is_valid &= _is_valid(value)
            if value is not _INVALID:
                struct.given[parameter.name] = value
        return struct

    def _is_left_blank(self, node: Node, parameter: Parameter) -> bool:
        """As in Octo, an optional setting that is empty takes its default."""
        shape = parameter.shape
        if parameter.default is REQUIRED:
            return False
        if shape.kind == "settings" and shape.cls and node.value == {}:
            return any(p.default is REQUIRED for p in parameters_of(shape.cls))
        if node.value != "":
            return False
        if shape.kind == "expression":
            text = f'"{parameter.key}" is empty, so it counts as left out; empty text is "\'\'"'
            self._problems.add(node.at, text, "warning")
        if shape.kind == "str":
            return bool(parameter.default or shape.choices or shape.options.least)
        return shape.kind in ("expression", "connector", "duration")

    def _value(self, node: Node, shape: Shape, spot: _Spot) -> Any:
        try:
            return self._readers[shape.kind](node, shape, spot)
        except ValueError as error:
            self._problems.add(node.at, f'"{spot.entry or spot.key}" {error}')
            return _INVALID

    def _expression(self, node: Node, shape: Shape, spot: _Spot) -> Any:
        if not isinstance(node.value, str):
            example = (
                f': "{node.text}"' if node.is_scalar else f" around all of it; YAML reads it as {node.kind}"
            )
            raise ValueError(f"is a CEL expression, so it needs quotes{example}")
        options = shape.options
        if options.words and re.fullmatch(options.words, node.text):
            node = Node(text := json.dumps(node.text, ensure_ascii=False), node.at, text)
        siblings = spot.siblings.value if spot.siblings else {}
        known = {key: sibling.text for key, sibling in siblings.items()} | {"index": str(spot.number)}
        default = f'{spot.type} {spot.key} "{spot.entry}"' if spot.entry else f"{spot.type} {spot.key}"
        context = re.sub(r"\{(\w+)\}", lambda name: known.get(name[1], ""), options.context) or default
        return self._expressions.read(node, shape.result, context, options.extra, options.message) or _INVALID

    def _chain(self, node: Node | None, shape: Shape, spot: _Spot) -> SubFlow:
        options = shape.options
        port = options.port or spot.key if spot.number is None else f"{spot.port}.{spot.number}"
        chain = SubFlow(spot.list_key or spot.key, port, index=spot.number)
        is_in_a_case = spot.number is not None and spot.key != spot.list_key
        if is_in_a_case and spot.siblings and (name := spot.siblings.get("name")):
            chain.name = self._env.resolve_now(name).text
        chain.catches = options.catches
        if shape.kind == "loop":
            chain.is_loop, chain.returns = True, {"next"}
        spot.chains.append(chain)
        problems = self._problems.count
        self._parts.read_chain(node, chain)
        if node and self._problems.count == problems:
            env_settings.check_bounds(chain.blocks, options.least, options.most)
        return chain

    def _connector(self, node: Node, shape: Shape, spot: _Spot) -> Any:
        if not node.is_scalar or shape.cls is None:
            raise ValueError("must be the name of a connector")
        return self._parts.find_connector(self._env.resolve_now(node), shape.cls) or _INVALID

    def _nested(self, node: Node, shape: Shape, spot: _Spot) -> Struct:
        _expect(node, dict)
        return self._struct(shape.cls, node, spot._replace(entry=""), {})

    def _list(self, node: Node, shape: Shape, spot: _Spot) -> Any:
        _expect(node, list)
        env_settings.check_bounds(node.value, shape.options.least, shape.options.most)
        spot = spot._replace(list_key=spot.key, port=shape.options.port or spot.key)
        items = [
            self._value(item, shape.item or shape, spot._replace(number=i))
            for i, item in enumerate(node.value)
        ]
        return items if all(map(_is_valid, items)) else _INVALID

    def _map(self, node: Node, shape: Shape, spot: _Spot) -> Any:
        _expect(node, dict)
        env_settings.check_bounds(node.value, shape.options.least, shape.options.most)
        items = {
            key: self._value(item, shape.item or shape, spot._replace(entry=key))
            for key, item in node.value.items()
        }
        return items if all(map(_is_valid, items.values())) else _INVALID

    def _any(self, node: Node, shape: Shape, spot: _Spot) -> Any:
        if isinstance(node.value, dict):
            return self._map(node, shape, spot)
        return (
            self._list(node, shape, spot) if isinstance(node.value, list) else self._scalar(node, shape, spot)
        )

    def _scalar(self, node: Node, shape: Shape, spot: _Spot) -> Any:
        options = shape.options
        if options.fixed:
            problems = self._problems.count
            if options.arn:
                node = self._env.read_arn(node, options.arn)
            node = self._env.resolve_now(node, is_route=options.names == "route")
            if self._problems.count > problems:
                return _INVALID
        elif "${" in node.text and len(parts := self._env.use(node)) > 1:
            values = self._env.values
            known = None
            if all(name in values for name in parts[1::2]):
                known = env_settings.resolve(
                    values, parts, shape.kind, shape.choices, options.least, options.most
                )
            return EnvSetting(parts, shape, known)
        value = _typed(node, shape.kind)
        if shape.choices and value not in shape.choices:
            raise ValueError(f"has an {unknown('value', node.text, map(str, shape.choices))}")
        env_settings.check_bounds(value, options.least, options.most, "s" if shape.kind == "duration" else "")
        return value


def _is_valid(value: Any) -> bool:
    return value is not _INVALID and getattr(value, "is_valid", True)


def _meant(key: str, node: Node, settings: dict[str, Parameter]) -> str | None:
    # Some blocks call their sub-flow `body`, and some `process`.
    other = {"body": "process", "process": "body"}.get(key, "")
    if other in settings and other not in node.value and settings[other].shape.kind in ("chain", "loop"):
        return other
    return nearest(key, settings)


def _hint(parameter: Parameter, node: Node) -> str:
    if parameter.key in node.value:
        return ", which has no value here"
    return " under settings:, apart from the block's own name" if parameter.key == "name" else ""


def _expect(node: Node, container: type) -> None:
    if not isinstance(node.value, container):
        raise ValueError(f"must be {'a list' if container is list else 'a mapping'}, but this is {node.kind}")


def _typed(node: Node, kind: str) -> Any:
    if kind == "any":
        return node.value
    if kind in ("str", "duration") and node.is_scalar:
        return node.text if kind == "str" else parse_duration(node.text)
    try:
        return _adapter(kind).validate_python(node.value, strict=True)
    except ValidationError as error:
        raise ValueError(f"{plain_words(error.errors()[0])}, but this is {node.kind}") from None


@cache
def _adapter(kind: str) -> TypeAdapter[Any]:
    return TypeAdapter({"int": int, "float": float, "bool": bool}.get(kind, str))
