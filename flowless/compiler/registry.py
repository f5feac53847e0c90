"""Finds definitions by their type name: the built-in ones, and a service's plugins."""

from __future__ import annotations

import pkgutil
from collections.abc import Iterable, Iterator
from functools import cache
from importlib import import_module
from types import ModuleType

from flowless.language.problems import unknown
from flowless.runtime.definitions import Definition

# Parts of Octo that a flow file may name, and why they do not run here.
_VENDOR = "flowless has no such connector; call the service's HTTP API with a `rest` block, or write a plugin"
_REFUSED = {
    **dict.fromkeys(
        ("slack", "notion", "mongodb", "odoo", "pinecone", "tavily", "parallel", "email", "crypto"), _VENDOR
    ),
    "cli-run": "a Lambda function has no local programs to run; use a `python` block or a plugin",
    "sse-event": "an API Gateway HTTP API cannot stream a response",
    "mcp-router": "flowless has no MCP server; write a plugin",
}


class Registry:
    def __init__(self, plugins: Iterable[Definition] = ()) -> None:
        self._plugins = {(definition.kind, definition.type): definition for definition in plugins}

    def find(self, kind: str, type: str) -> Definition | None:
        """`kind` is block, source or connector."""
        return self._plugins.get((kind, type)) or built_in(kind, type)

    def names(self, kind: str) -> list[str]:
        return sorted({*_built_in_modules(kind), *(type for found, type in self._plugins if found == kind)})

    def all(self, kind: str) -> list[Definition]:
        return [definition for type in self.names(kind) if (definition := self.find(kind, type))]

    def explain_missing(self, kind: str, type: str) -> str:
        if reason := _REFUSED.get(type) or _REFUSED.get(type.partition("-")[0]):
            return f'{kind} type "{type}" is not supported: {reason}'
        return unknown(f"{kind} type", type, self.names(kind))


def definitions_in(module: ModuleType) -> Iterator[Definition]:
    """Those that the module itself defines."""
    for value in vars(module).values():
        definition = (
            vars(value).get("__flowless__") if callable(value) and hasattr(value, "__dict__") else None
        )
        if isinstance(definition, Definition) and definition.factory.__module__ == module.__name__:
            yield definition


@cache
def built_in(kind: str, type: str) -> Definition | None:
    """A built-in's module is named after it, so only those in use are imported."""
    module = _built_in_modules(kind).get(type)
    definitions = definitions_in(import_module(module)) if module else ()
    return next((definition for definition in definitions if definition.type == type), None)


@cache
def _built_in_modules(kind: str) -> dict[str, str]:
    package = import_module(f"flowless.{kind}s")
    names = (
        module.name for module in pkgutil.iter_modules(package.__path__) if not module.name.startswith("_")
    )
    return {name.rstrip("_").replace("_", "-"): f"{package.__name__}.{name}" for name in names}
