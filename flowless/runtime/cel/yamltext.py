"""YAML text, typed by the 1.2 core rules as flow files are."""

from __future__ import annotations

import re
from typing import Any

import yaml

from flowless.runtime.cel.kinds import MAX_LENGTH, brief
from flowless.runtime.cel.results import json_number, json_value
from flowless.runtime.errors import EvaluationError
from flowless.runtime.scalars import typed_scalar
from flowless.runtime.values import MAX_JSON_DEPTH

MAX_ALIASED_VALUES = 100_000

_INDENT = 4
_STRING_TAG = "tag:yaml.org,2002:str"
_TYPED_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("int", "float", "bool", "null")}


class _Dumper(yaml.SafeDumper):
    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        """As Go's YAML library does: past the dash of an item, and else to the next multiple of four."""
        outer = self.indent
        super().increase_indent(flow)
        if outer is not None:
            is_item = self.states[-1] == self.expect_block_sequence_item
            self.indent = outer + 2 if is_item else outer + _INDENT - outer % _INDENT

    def ignore_aliases(self, data: Any) -> bool:
        return True


def _represent_text(dumper: _Dumper, text: str) -> yaml.Node:
    # PyYAML knows what YAML 1.1 would misread; 1.2 has more, such as 1e3.
    old_tag = dumper.resolve(yaml.ScalarNode, text, (True, False))
    is_ambiguous = old_tag != _STRING_TAG or typed_scalar(text) is not text or text.isdigit()
    style = None
    if is_ambiguous or text in ("y", "Y", "n", "N") or re.search("[\x85\u2028\u2029]", text):
        style = '"'
    elif "\n" in text:
        # Text that starts with a blank would need its indent stated, which PyYAML takes to be even.
        style = '"' if text[0].isspace() else "|"
    return dumper.represent_scalar(_STRING_TAG, text, style)


def _represent_exactly(dumper: _Dumper, number: float) -> yaml.Node:
    return dumper.represent_scalar("tag:yaml.org,2002:float", repr(number))


_Dumper.add_representer(str, _represent_text)
# Subclasses only: a plain float has a representer of its own.
_Dumper.add_multi_representer(float, _represent_exactly)


def yaml_text(value: Any) -> str:
    text: str = yaml.dump(
        json_value(value), Dumper=_Dumper, allow_unicode=True, indent=_INDENT, width=MAX_LENGTH
    )
    return text.removesuffix("...\n") if text.endswith("\n...\n") else text


class _Reader:
    """Builds JSON values from the parser's events, which lets it stop at a limit before it costs anything."""

    def __init__(self, text: str | bytes) -> None:
        self._events = yaml.parse(text, yaml.CBaseLoader)
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._values = 0
        self._aliased = 0

    def documents(self) -> list[Any]:
        starts = (event for event in self._events if isinstance(event, yaml.DocumentStartEvent))
        return [self._value(next(self._events), 1) for _ in starts]

    def _value(self, event: Any, depth: int) -> Any:
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event)
        before = self._values
        self._values += 1
        value: Any
        if isinstance(event, yaml.ScalarEvent):
            self._values += len(event.value) // 100
            value = _scalar(event)
        elif depth > MAX_JSON_DEPTH:
            raise _problem(event, f"nested deeper than the limit of {MAX_JSON_DEPTH}")
        elif isinstance(event, yaml.SequenceStartEvent):
            value = []
            while not isinstance(item := next(self._events), yaml.SequenceEndEvent):
                value.append(self._value(item, depth + 1))
        else:
            value = self._mapping(depth)
        if event.anchor:
            self._anchors[event.anchor] = value, self._values - before
        return value

    def _alias(self, event: Any) -> Any:
        if event.anchor not in self._anchors:
            raise _problem(event, f"no finished anchor is named {brief(event.anchor)}")
        value, size = self._anchors[event.anchor]
        self._values += size
        self._aliased += size
        if self._aliased > MAX_ALIASED_VALUES:
            raise _problem(event, f"aliases repeat more than the limit of {MAX_ALIASED_VALUES:,} values")
        return value

    def _mapping(self, depth: int) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        while not isinstance(key := next(self._events), yaml.MappingEndEvent):
            if not isinstance(key, yaml.ScalarEvent):
                raise _problem(key, "a key must be a scalar")
            if key.value in own:
                raise _problem(key, f'repeated key "{brief(key.value)}"')
            value = self._value(next(self._events), depth + 1)
            if key.value != "<<" or key.style:
                own[key.value] = value
                continue
            for source in value if type(value) is list else [value]:
                if type(source) is not dict:
                    raise _problem(key, "<< merges only maps")
                merged = source | merged
        return merged | own


def _scalar(event: yaml.ScalarEvent) -> Any:
    if event.tag not in _TYPED_TAGS and (event.style or event.tag):
        return event.value
    return json_number(typed_scalar(event.value)) if event.value else None


def _problem(event: Any, text: str) -> EvaluationError:
    return EvaluationError(f"fromYaml(): line {event.start_mark.line + 1}: {text}")


def parse_yaml(text: str | bytes) -> Any:
    try:
        documents = _Reader(text).documents()
    except yaml.YAMLError as error:
        raise EvaluationError(f"fromYaml(): {' '.join(str(error).split())}") from None
    if len(documents) > 1:
        raise EvaluationError(f"fromYaml(): expected one document, but there are {len(documents)}")
    return documents[0] if documents else None
