"""Parses YAML into nodes, typed by the 1.2 core rules."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from flowless.language.nodes import Node
from flowless.language.problems import LoadError, Position, Problem, Problems
from flowless.language.text_files import read_text
from flowless.runtime.scalars import typed_scalar

MAX_DEPTH = 150
MAX_VALUES = 500_000
"""With every alias counted as what it stands for."""

_CORE_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("str", "int", "float", "bool", "null", "map", "seq")}
_LONG_FORMS = {
    f"!{key.removeprefix('Fn::')}": f"write CloudFormation's long form, {{{key}: ...}}"
    for key in ("Ref", "Fn::GetAtt", "Fn::Sub", "Fn::Join", "Fn::If", "Fn::ImportValue", "Fn::Select")
}


def read_yaml(path: Path, problems: Problems) -> Node:
    """The file's one document. Raises LoadError if there is nothing to go on with."""
    return parse_yaml(read_text(path), str(path), problems)


def parse_yaml(text: str, file: str, problems: Problems) -> Node:
    reader = _Reader(text, file, problems)
    try:
        return reader.document()
    except yaml.MarkedYAMLError as error:
        raise LoadError([reader.explain(error)]) from None
    except yaml.reader.ReaderError as error:
        before = text.encode()[: error.position].decode(errors="ignore")
        at = Position(file, before.count("\n") + 1, len(before.rpartition("\n")[2]) + 1)
        raise LoadError([Problem(at, f"invalid YAML: {error.reason}")]) from None


class _Reader:
    def __init__(self, text: str, file: str, problems: Problems) -> None:
        self._file = file
        self._lines = text.split("\n")
        self._problems = problems
        self._events: Iterator[Any] = iter(yaml.CSafeLoader(text).get_event, None)
        self._anchors: dict[str, tuple[Node, int, int]] = {}
        self._values = 0
        self._deepest = 0

    def document(self) -> Node:
        documents = []
        for event in self._events:
            if isinstance(event, yaml.NodeEvent) and (node := self._node(event, 0)).value is not None:
                documents.append(node)
        if len(documents) > 1:
            self._problems.add(
                documents[1].at, "a file holds one YAML document; move this one to its own file"
            )
        return documents[0] if documents else Node(None, Position(self._file))

    def explain(self, error: yaml.MarkedYAMLError) -> Problem:
        mark = error.problem_mark
        at = self._position(mark) if mark else Position(self._file)
        line = self._lines[min(at.line, len(self._lines)) - 1]
        indent = line[: len(line) - len(line.lstrip())]
        hint = ""
        if "\t" in indent:
            hint = "; indent with spaces, not tabs"
        elif line.startswith("```"):
            hint = "; remove the Markdown fence"
        elif any("\xa0" in near for near in self._lines[max(at.line - 2, 0) : at.line]):
            hint = "; there is a no-break space on this line or the one above, where YAML needs a plain one"
        elif "mapping values are not allowed" in str(error.problem):
            hint = '; check the indentation, and put quotes around a value that holds ": "'
        elif "expected ',' or" in str(error.problem) and line[at.column - 1 : at.column] in ("{", "["):
            hint = "; between brackets, a value that holds { or [ needs quotes around all of it"
        elif "did not find expected" in str(error.problem) and line.count('"') + line.count("'") > 1:
            hint = "; an expression that starts with a quote or a bracket needs quotes around all of it"
        elif error.context and error.context_mark:
            hint = f" ({error.context} at line {error.context_mark.line + 1})"
        return Problem(at, f"invalid YAML: {error.problem}{hint}")

    def _position(self, mark: Any) -> Position:
        return Position(self._file, mark.line + 1, mark.column + 1)

    def _count(self, at: Position, values: int, depth: int) -> None:
        self._values += values
        self._deepest = max(self._deepest, depth)
        if self._values > MAX_VALUES:
            raise LoadError(
                [Problem(at, f"the file holds more than {MAX_VALUES:,} values, counting aliases")]
            )
        if depth > MAX_DEPTH:
            raise LoadError([Problem(at, f"the YAML nests more than {MAX_DEPTH} levels deep")])

    def _node(self, event: Any, depth: int) -> Node:
        at = self._position(event.start_mark)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise LoadError([Problem(at, f"alias *{event.anchor} has no finished anchor before it")])
            node, values, height = self._anchors[event.anchor]
            self._count(at, values, depth + height)
            return node
        values_before, deepest_before, self._deepest = self._values, self._deepest, 0
        self._count(at, 1, depth)
        is_mistagged = event.tag and event.tag not in _CORE_TAGS
        if is_mistagged:
            advice = _LONG_FORMS.get(event.tag, "put quotes around the whole value")
            self._problems.add(at, f'"{event.tag}" is read as a YAML tag; {advice}')
        if isinstance(event, yaml.ScalarEvent) and is_mistagged and event.tag not in _LONG_FORMS:
            # Go on with what was surely meant: an expression that starts with `!`.
            text = f"{event.tag} {event.value}".strip()
            node = Node(text, at, text)
        elif isinstance(event, yaml.ScalarEvent):
            is_text = event.tag.endswith(":str") if event.tag else event.style
            value = event.value if is_text else typed_scalar(event.value or "null")
            node = Node(value, at, event.value, event.style or "", lines=self._lines)
        elif isinstance(event, yaml.SequenceStartEvent):
            node = Node(list(self._children(depth)), at)
        else:
            node = self._mapping(at, self._children(depth))
        if event.anchor:
            self._anchors[event.anchor] = (node, self._values - values_before, self._deepest - depth)
        self._deepest = max(self._deepest, deepest_before)
        return node

    def _children(self, depth: int) -> Iterator[Node]:
        for event in self._events:
            if isinstance(event, yaml.CollectionEndEvent):
                return
            yield self._node(event, depth + 1)

    def _mapping(self, at: Position, children: Iterator[Node]) -> Node:
        mapping = Node({}, at)
        inherited: list[Node] = []
        for key, value in zip(children, children, strict=True):
            if not key.is_scalar:
                self._problems.add(key.at, "a key must be text; put quotes around a value that starts with {")
            elif key.text == "<<" and not key.style:
                inherited += value.value if isinstance(value.value, list) else [value]
            elif key.text in mapping.value:
                first = mapping.keys[key.text].line
                self._problems.add(key.at, f'duplicate key "{key.text}"; it is also on line {first}')
            else:
                mapping.value[key.text] = value
                mapping.keys[key.text] = key.at
        for parent in inherited:
            if isinstance(parent.value, dict):
                mapping = parent.merged_under(mapping)
            else:
                self._problems.add(parent.at, "<< merges only mappings")
        return mapping
