"""Reads the parts that suites and debug configs share: data, inputs and conditions."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from flowless.cel import ExpressionError
from flowless.language.entries import Entry, Raw, Text, read_entry
from flowless.language.nodes import Node
from flowless.language.problems import Position, Problems
from flowless.local.evaluate import message_function
from flowless.runtime import direct
from flowless.runtime.cel.results import json_value
from flowless.runtime.message import Message


def data_of(node: Node | None) -> Any:
    """The value as a flow would get it from JSON, where `10.0` is `10`."""
    return json_value(node.plain()) if node else None


def members(node: Node | None, problems: Problems) -> Iterator[tuple[str, Position, Node]]:
    """A mapping's keys, with where each stands and its value."""
    if node and not isinstance(node.value, dict):
        problems.add(node.at, f"expected a mapping, but this is {node.kind}")
    elif node:
        yield from ((key, node.keys.get(key, node.at), value) for key, value in node.value.items())


def vars_of(node: Node | None, problems: Problems) -> dict[str, Any]:
    return {name: data_of(value) for name, _, value in members(node, problems)}


@lru_cache(maxsize=4096)
def _condition(source: str) -> Callable[[Message], Any]:
    return message_function(source, "bool")


def condition_of(node: Node, problems: Problems) -> Callable[[Message], Any] | None:
    if not node.is_scalar:
        problems.add(node.at, f"expected a CEL expression, but this is {node.kind}; put quotes around it")
        return None
    try:
        return _condition(node.text)
    except ExpressionError as error:
        problems.add(node.position_of(error.offset), error.message)
        return None


class _InputEntry(Entry):
    data: Raw = None
    vars: Raw = None
    content_type: Text | None = None


@dataclass(frozen=True)
class Input:
    body: Any = None
    vars: dict[str, Any] = field(default_factory=dict)
    content_type: str | None = None

    def request(self, timeout: float | None = None) -> dict[str, Any]:
        return direct.request(self.body, self.vars, self.content_type, timeout)


def read_input(node: Node | None, problems: Problems) -> Input:
    entry = read_entry(_InputEntry, node, problems) if node else None
    if entry is None:
        return Input()
    body = data_of(entry.data)
    if entry.content_type and not isinstance(body, str):
        problems.add(entry.at("data"), 'with "contentType", "data" must be text')
    return Input(body, vars_of(entry.vars, problems), entry.content_type)
