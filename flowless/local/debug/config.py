"""Reads the file of `invoke --run-debug-config`, and mocks that come as data."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pydantic import Field

from flowless.language.entries import Entry, Raw, Text, read_entry
from flowless.language.nodes import Node
from flowless.language.problems import Position, Problems, UserError
from flowless.language.yaml_reader import read_yaml
from flowless.local.debug.mocks import Mock, read_mocks
from flowless.local.debug.reading import Input, read_input
from flowless.runtime.values import to_text


class _ConfigEntry(Entry):
    input: Raw = None
    break_at: Text | None = None
    spies: list[Text] = Field(default_factory=list)
    mocks: Raw = None


@dataclass
class DebugConfig:
    input: Input = field(default_factory=Input)
    break_at: str | None = None
    spies: list[str] = field(default_factory=list)
    mocks: dict[str, Mock] = field(default_factory=dict)

    def with_input(self, body: Any, vars: dict[str, Any] | None, content_type: str | None) -> DebugConfig:
        """Without `vars`, its own stay."""
        if content_type:
            body = "" if body is None else to_text(body)
        return replace(self, input=Input(body, self.input.vars if vars is None else vars, content_type))


def read_debug_config(
    path: Path | None, break_at: str | None, spies: list[str] | None, mocks: Mapping[str, Any] | None
) -> DebugConfig:
    """Each argument that is not None replaces its section of the file. Raises UserError."""
    config = _read_file(path) if path else DebugConfig()
    return DebugConfig(
        config.input,
        config.break_at if break_at is None else break_at,
        config.spies if spies is None else spies,
        config.mocks if mocks is None else mocks_from(mocks),
    )


def _read_file(path: Path) -> DebugConfig:
    problems = Problems()
    document = read_yaml(path, problems)
    config = DebugConfig()
    if document.value is not None and (entry := read_entry(_ConfigEntry, document, problems)):
        input, mocks = read_input(entry.input, problems), read_mocks(entry.mocks, problems)
        config = DebugConfig(input, entry.break_at, entry.spies, mocks)
    problems.raise_errors()
    return config


def mocks_from(data: Mapping[str, Any]) -> dict[str, Mock]:
    """From JSON values by address. Raises UserError."""
    problems = Problems()
    nodes = {address: _node(mock, Position(f'mock "{address}"')) for address, mock in data.items()}
    keys = {address: node.at for address, node in nodes.items()}
    mocks = read_mocks(Node(nodes, Position(""), keys=keys), problems)
    if problems.count:
        raise UserError("\n".join(f"{problem.at.file}: {problem.message}" for problem in problems.all))
    return mocks


def _node(value: Any, at: Position) -> Node:
    if isinstance(value, dict):
        return Node({key: _node(item, at) for key, item in value.items()}, at, keys=dict.fromkeys(value, at))
    if isinstance(value, list):
        return Node([_node(item, at) for item in value], at)
    return Node(value, at, to_text(value))
