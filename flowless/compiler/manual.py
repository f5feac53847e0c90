"""The reference of blocks, sources and connectors, written from their definitions."""

from __future__ import annotations

import inspect
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from flowless.compiler.registry import Registry
from flowless.compiler.shapes import REQUIRED, Parameter, Shape, parameters_of
from flowless.runtime.definitions import Definition
from flowless.runtime.formats.options import FormatOptions
from flowless.runtime.values import to_text

_DAY = 86_400
_KINDS = {
    "str": "text",
    "int": "integer",
    "float": "number",
    "bool": "boolean",
    "duration": "duration",
    "any": "any",
    "chain": "blocks",
    "loop": "blocks",
    "connector": "connector name",
    "settings": "mapping",
}
_SHARED = {FormatOptions: "formatOptions"}
"""Groups of settings that many definitions take. Each is described once, under this heading."""
_INTRODUCTION = """\
# Blocks, sources and connectors

<!-- Written by `flowless schema --markdown`, from the definitions. -->

A block's settings may stand beside its `type` or under `settings:`. *CEL* is an
[expression](expressions.md), written as a YAML string. *blocks* is a list of blocks, or
`{name, process: [...]}`. A *duration* has a unit: `250ms`, `30s`, `1h30m`.
[Guarantees](guarantees.md) says what holds across failures, and [Recipes](recipes.md) has whole examples.
"""


@dataclass(frozen=True)
class Docstring:
    prose: str
    settings: dict[str, str]

    @property
    def summary(self) -> str:
        return " ".join(self.prose.partition("\n\n")[0].split())


def docstring_of(owner: Any) -> Docstring:
    """Prose, then a line `key: text` for each setting."""
    keys = {parameter.key for parameter in parameters_of(owner)}
    prose: list[str] = []
    settings: dict[str, str] = {}
    key = ""
    for line in inspect.cleandoc(vars(owner).get("__doc__") or owner.__doc__ or "").split("\n"):
        if (match := re.match(r"(\w+): (.*)", line)) and match[1] in keys:
            key, settings[match[1]] = match[1], match[2]
        elif key and line.strip():
            settings[key] += f" {line.strip()}"
        else:
            key = ""
            prose.append(line)
    return Docstring("\n".join(prose).strip(), settings)


def settings_of(owner: Any, kind: str = "") -> list[Parameter]:
    """Those that users write. A source's connector is named beside its type."""
    return [p for p in parameters_of(owner) if p.is_setting and (kind, p.name) != ("source", "connector")]


def reference(registry: Registry) -> str:
    sections = [_INTRODUCTION]
    kinds = {kind: registry.all(kind) for kind in ("block", "source", "connector")}
    for kind, definitions in kinds.items():
        links = ", ".join(f"[{d.type}](#{_heading(d).replace(' ', '-')})" for d in definitions)
        sections.append(f"**{kind.capitalize()}s:** {links}\n")
    for kind, definitions in kinds.items():
        sections += [f"## {kind.capitalize()}s\n", *map(_entry, definitions)]
    sections += ["## Shared settings\n", *(_section(heading, group) for group, heading in _SHARED.items())]
    return "\n".join(sections)


def _heading(definition: Definition) -> str:
    return definition.type if definition.kind == "block" else f"{definition.type} {definition.kind}"


def _entry(definition: Definition) -> str:
    return _section(_heading(definition), definition.factory, definition.kind)


def _section(heading: str, owner: Any, kind: str = "") -> str:
    lines = [f"### {heading}", "", docstring_of(owner).prose]
    if rows := list(_rows(owner, "", kind)):
        lines += ["", "| Setting | Type | Default | Meaning |", "|---|---|---|---|", *rows]
    return "\n".join(lines) + "\n"


def _rows(owner: Any, prefix: str, kind: str = "") -> Iterator[str]:
    described = docstring_of(owner).settings
    for parameter in settings_of(owner, kind):
        shape, key = parameter.shape, f"{prefix}{parameter.key}"
        cells = (
            f"`{key}`",
            _type(shape) + _largest(shape),
            _default(parameter),
            described.get(parameter.key, ""),
        )
        yield "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"
        if (inner := shape.item or shape).kind == "settings" and inner.cls not in _SHARED:
            yield from _rows(inner.cls, f"{key}{'[]' if shape.item else ''}.")


def _type(shape: Shape) -> str:
    if shape.choices:
        return ", ".join(f"`{to_text(choice)}`" for choice in shape.choices)
    if shape.kind == "settings" and shape.cls in _SHARED:
        return f"[mapping](#{_SHARED[shape.cls].lower()})"
    if shape.item:
        return f"{shape.kind} of {_type(shape.item)}"
    return "CEL" if shape.kind == "expression" else _KINDS[shape.kind]


def _largest(shape: Shape) -> str:
    most = shape.options.most
    if most is None or shape.kind == "expression":
        return ""
    if shape.kind == "duration":
        return f", up to {most / _DAY:,g} days" if most > _DAY else f", up to {_duration(most)}"
    return f", up to {most:,}" if shape.kind in ("int", "float") else f", of length up to {most:,}"


def _duration(seconds: float) -> str:
    units = (("h", 3600), ("m", 60), ("s", 1))
    return next(
        (f"{seconds / size:g}{unit}" for unit, size in units if seconds and seconds % size == 0),
        f"{seconds:g}s",
    )


def plain_default(parameter: Parameter) -> Any:
    """The default as a user would write it, or None if there is nothing to show."""
    value = parameter.default
    if not isinstance(value, str | int | float) or value == "":
        return None
    if parameter.shape.kind != "duration" or isinstance(value, str):
        return value
    return _duration(value)


def _default(parameter: Parameter) -> str:
    if parameter.default is REQUIRED:
        return "required"
    value = plain_default(parameter)
    return "" if value is None else f"`{to_text(value)}`"
