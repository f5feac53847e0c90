"""Validates YAML nodes with pydantic models, and reports each mistake where it was written."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import Annotated, Any, Self, TypeVar, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, PrivateAttr, ValidationError, WithJsonSchema
from pydantic.alias_generators import to_camel

from flowless.language.nodes import Node
from flowless.language.problems import Position, Problems, nearest, unknown
from flowless.runtime.scalars import parse_duration


class _Written:
    """A number that remembers its spelling: `1.10` must not become "1.1" where text is wanted."""

    text: str


class _WrittenInt(int, _Written): ...


class _WrittenFloat(float, _Written): ...


def _as_written(value: Any) -> Any:
    if isinstance(value, bool):
        return str(value).lower()
    return value.text if isinstance(value, _Written) else value


def _as_seconds(value: Any) -> Any:
    return parse_duration(value) if isinstance(value, str) else value


Text = Annotated[str, BeforeValidator(_as_written), WithJsonSchema({"type": ["string", "number", "boolean"]})]
"""Text, which may be written without quotes even if it looks like a number."""
Seconds = Annotated[float, BeforeValidator(_as_seconds), WithJsonSchema({"type": ["string", "number"]})]
"""A Go duration, or a number of seconds."""
Raw = Annotated[Node | None, WithJsonSchema({})]
"""A top-level field that is handed on as a node, with its `${NAME}`s in place."""


class Entry(BaseModel):
    """A part of a user's file. Keys are the fields' names in camelCase."""

    model_config = ConfigDict(
        extra="forbid",
        strict=True,
        alias_generator=to_camel,
        defer_build=True,
        use_attribute_docstrings=False,
        hide_input_in_errors=True,
    )
    _node: Node = PrivateAttr(default_factory=lambda: Node({}, Position("")))

    @property
    def node(self) -> Node:
        """What this entry was read from. Nested entries have none of their own."""
        return self._node

    @property
    def has_unknown_keys(self) -> bool:
        return not self._node.value.keys() <= set(_keys_at(type(self), ()))

    def at(self, *path: str | int) -> Position:
        """Where the value at this path of YAML keys stands."""
        return self._node.find(path).at

    def located(self, node: Node) -> Self:
        self._node = node
        return self


Model = TypeVar("Model", bound=Entry)
Resolver = Callable[[Node], Any]


def read_entry(
    model: type[Model], node: Node, problems: Problems, resolve: Resolver | None = None
) -> Model | None:
    """The entry, without any optional keys that are wrong; or None. `resolve` gives each text's value."""
    if not isinstance(node.value, dict):
        problems.add(node.at, f"expected a mapping, but this is {node.kind}")
        return None
    known = {field.alias or name: field for name, field in model.model_fields.items()}
    node = _with_typos_corrected(node, known, problems)
    raw = {key for key, field in known.items() if field.annotation == Node | None}
    data = {
        key: child if key in raw else _data(child, resolve)
        for key, child in node.value.items()
        if node.get(key) or key not in known
    }
    try:
        return model.model_validate(data).located(node)
    except ValidationError as error:
        wrong = {found["loc"][0] for found in error.errors() if found["loc"]}
        for found in error.errors():
            problems.add(*_explain(model, node, found))
    sound = dict.fromkeys(raw) | {key: data[key] for key in data if key not in wrong}
    try:
        return model.model_validate(sound).located(node)
    except ValidationError:
        return None


def _with_typos_corrected(node: Node, known: Collection[str], problems: Problems) -> Node:
    """The mapping with its slips of the pen reported and put right, so that they cause no further errors."""
    for key in [key for key in node.value if key not in known]:
        if meant := nearest(key, [name for name in known if name not in node.value], cutoff=0.8):
            problems.add(node.keys.get(key, node.at), unknown("key", key, [meant]))
            node = node.renamed(key, meant)
    return node


def read_entries(
    model: type[Model], node: Node | None, problems: Problems, resolve: Resolver | None = None
) -> list[Model]:
    """The readable entries of a list."""
    return [entry for item in items(node, problems) if (entry := read_entry(model, item, problems, resolve))]


def items(node: Node | None, problems: Problems) -> list[Node]:
    if node and not isinstance(node.value, list):
        problems.add(node.at, f'expected a list, with "- " before each entry, but this is {node.kind}')
        return []
    return node.value if node else []


def plain_words(error: Any) -> str:
    """One of pydantic's messages, in the language of YAML."""
    if error["type"] in ("model_type", "dict_type", "model_attributes_type"):
        return "must be a mapping"
    text: str = error["msg"].removeprefix("Value error, ").replace("a valid ", "a ")
    for start in ("Input should", "String should", "List should"):
        text = text.replace(start, "must")
    return (
        text.replace("a integer", "a whole number")
        .replace("a string", "text")
        .replace("a boolean", "true or false")
    )


def _data(node: Node, resolve: Resolver | None) -> Any:
    if isinstance(node.value, dict):
        return {key: _data(child, resolve) for key, child in node.value.items()}
    if isinstance(node.value, list):
        return [_data(child, resolve) for child in node.value]
    if resolve and isinstance(node.value, str):
        node = resolve(node)
    if type(node.value) is not int and not isinstance(node.value, float):
        return node.value
    number = (_WrittenInt if type(node.value) is int else _WrittenFloat)(node.value)
    number.text = node.text
    return number


def _explain(model: type[Entry], node: Node, error: Any) -> tuple[Position, str]:
    path = error["loc"]
    key = next((str(step) for step in reversed(path) if isinstance(step, str)), "")
    parent = node.find(path[:-1])
    if error["type"] == "extra_forbidden":
        keys = _keys_at(model, path[:-1])
        is_setting = "settings" in keys and not nearest(key, keys)
        text = (
            f'unknown key "{key}"; a setting goes under settings:'
            if is_setting
            else unknown("key", key, keys)
        )
        return parent.keys.get(key, parent.at), text
    if error["type"] == "missing":
        if key in parent.keys:
            return parent.keys[key], f'"{key}" has no value'
        return parent.at, f'"{key}" is required'
    words = plain_words(error)
    return node.find(path).at, f'"{key}" {words}' if key else words


def _keys_at(model: type[Entry], path: Sequence[str | int]) -> list[str]:
    fields = {field.alias or name: field.annotation for name, field in model.model_fields.items()}
    for index, step in enumerate(path):
        if inner := _entry_within(fields.get(str(step))):
            return _keys_at(inner, path[index + 1 :])
    return list(fields)


def _entry_within(annotation: Any) -> type[Entry] | None:
    if isinstance(annotation, type) and issubclass(annotation, Entry):
        return annotation
    return next(filter(None, map(_entry_within, get_args(annotation))), None)
