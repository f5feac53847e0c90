"""Finds where a block reads a variable, or a member of one, by a name that is written out."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from flowless.cel import syntax
from flowless.cel.parser import parse
from flowless.compiler.service import Service
from flowless.compiler.tree import Block, Expression, values_in
from flowless.language.problems import Position


class Read(NamedTuple):
    path: tuple[str, ...]
    """`("query", "page")` for `vars.query.page`."""
    at: Position


def reads_of(block: Block, service: Service) -> Iterator[Read]:
    """Those of its expressions and templates, but not of its sub-flows. A test for presence counts."""
    yield from (Read((name,), block.at) for name in block.settings.naming("token"))
    values = list(values_in(block.settings))
    own, templates = block.settings.naming("template"), set[str]()
    # The list grows by the parts of each template.
    for value in values:
        named = [value] if isinstance(value, str) and value in own else []
        if isinstance(value, Expression):
            named = sorted(value.function.templates)
            yield from reads_in(value)
        for name in set(named) - templates:
            templates.add(name)
            values += service.templates[name].spans if name in service.templates else ()


def reads_in(expression: Expression) -> Iterator[Read]:
    if "vars" in expression.source:
        for path, offset in _paths_in(parse(expression.source, placeholders=True)):
            yield Read(path, expression.node.position_of(offset))


def _paths_in(node: syntax.Node) -> Iterator[tuple[tuple[str, ...], int]]:
    match _keys_of(node):
        case ("vars", first, *rest):
            yield (first, *rest), node.offset
        case _:
            for child in _children(node):
                yield from _paths_in(child)


def _keys_of(node: syntax.Node) -> tuple[str, ...]:
    match node:
        case syntax.Name(name=name):
            return (name,)
        case (
            syntax.Select(target=target, key=syntax.Literal(value=str(key)))
            | syntax.Operation(operator="in", operands=[syntax.Literal(value=str(key)), target])
        ):
            return (*keys, key) if (keys := _keys_of(target)) else ()
    return ()


def _children(node: syntax.Node) -> list[syntax.Node]:
    match node:
        case syntax.Select():
            return [node.target, node.key]
        case syntax.Operation():
            return node.operands
        case syntax.Call():
            return [*filter(None, [node.target]), *node.arguments]
        case syntax.ListOf():
            return [item for item, _ in node.items]
        case syntax.MapOf():
            return [part for key, value, _ in node.entries for part in (key, value)]
    return []
