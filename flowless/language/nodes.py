"""YAML values that know where they were written."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from flowless.language.problems import Position

PLACEHOLDER = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*)\}")

_ESCAPE_LENGTHS = {"x": 4, "u": 6, "U": 10}


@dataclass(slots=True, eq=False)
class Node:
    value: Any
    """A dict or list of nodes, or a scalar."""
    at: Position
    text: str = ""
    """A scalar as it was written, before it was typed."""
    style: str = ""
    keys: dict[str, Position] = field(default_factory=dict)
    """Where each key of a mapping stands."""
    lines: list[str] | None = field(default=None, repr=False)

    @property
    def is_scalar(self) -> bool:
        return not isinstance(self.value, dict | list)

    @property
    def kind(self) -> str:
        """What to call this value in a message."""
        if not self.style and (slip := re.match(r"(?:-|[\w-]+:)(\xa0)|[A-Za-z]+:[^/\s]", self.text)):
            cause = "a no-break space where YAML needs a plain one" if slip[1] else "no space after its colon"
            return f"text, with {cause}"
        names = {dict: "a mapping", list: "a list", str: "text", bool: "a boolean", type(None): "empty"}
        return names.get(type(self.value), "a number")

    def get(self, key: str) -> Node | None:
        """A mapping's value for the key. A key with no value counts as absent."""
        node = self.value.get(key) if isinstance(self.value, dict) else None
        return None if node is None or node.value is None else node

    def find(self, path: Iterable[Any]) -> Node:
        """The deepest node that exists along the path."""
        node = self
        for step in path:
            if (isinstance(node.value, dict) and step in node.value) or (
                isinstance(node.value, list) and isinstance(step, int) and step < len(node.value)
            ):
                node = node.value[step]
        return node

    def plain(self) -> Any:
        if isinstance(self.value, dict):
            return {key: node.plain() for key, node in self.value.items()}
        if isinstance(self.value, list):
            return [node.plain() for node in self.value]
        return self.value

    def merged_under(self, other: Node) -> Node:
        """This mapping's entries, overridden by the other's."""
        return Node({**self.value, **other.value}, other.at, keys={**self.keys, **other.keys})

    def without(self, *keys: str) -> Node:
        return Node(
            {key: node for key, node in self.value.items() if key not in keys}, self.at, keys=self.keys
        )

    def renamed(self, old: str, new: str) -> Node:
        value = {new if key == old else key: node for key, node in self.value.items()}
        return Node(value, self.at, keys={**self.keys, new: self.keys.get(old, self.at)})

    def position_of(self, offset: int) -> Position:
        """Where the character at this offset of a scalar stands, past quotes, escapes and folds."""
        if self.lines is None:
            return self.at
        line, column = self.at.line - 1, self.at.column - 1
        if self.style in ("|", ">"):
            line, column = line + 1, 0
        elif self.style:
            column = self.lines[line].find(self.style, column) + 1
        # Only white space differs between a scalar and its source, but for escapes.
        remaining = sum(not character.isspace() for character in self.text[:offset])
        at_end = not self.text[offset:].strip()
        while line < len(self.lines) and not (at_end and not remaining):
            source = self.lines[line][column : column + 2]
            if not source or (source == "\\" and self.style == '"'):
                line, column = line + 1, 0
                continue
            width, visible = 1, not source[0].isspace()
            if source[0] == "\\" and self.style == '"':
                width, visible = _ESCAPE_LENGTHS.get(source[1], 2), source[1] not in "ntr "
            elif source == "''" and self.style == "'":
                width = 2
            if visible and not remaining:
                break
            remaining -= visible
            column += width
        return Position(self.at.file, line + 1, column + 1) if line < len(self.lines) else self.at
