"""Finds definitions by their type name: the built-in ones, and a service's plugins."""

from __future__ import annotations

import pkgutil
import sys
from collections.abc import Iterable
from functools import cache
from importlib import import_module

from flowless.compiler.plugins import Plugin, definitions_in, installed_plugins, project_plugin
from flowless.language.loader import ServiceFiles
from flowless.language.problems import Position, Problems, unknown
from flowless.runtime.definitions import Definition

# Parts of Octo that a flow file may name, and why they do not run here.
_VENDOR = "flowless has no such connector; call the service's HTTP API with a `rest` block, or write a plugin"
_REFUSED = {
    **dict.fromkeys(
        ("slack", "notion", "mongodb", "odoo", "pinecone", "tavily", "parallel", "email"), _VENDOR
    ),
    "crypto": "ciphers need no connector; use the functions toAes and fromAes, or toChacha and fromChacha",
    "cli-run": "a Lambda function has no local programs to run; use a `python` block or a plugin",
    "sse-event": "an API Gateway HTTP API cannot stream a response",
    "mcp-router": "flowless has no MCP server; write a plugin",
}


class Registry:
    """`kind` is block, source or connector."""

    def __init__(self, files: ServiceFiles | None = None, problems: Problems | None = None) -> None:
        self._problems = problems or Problems()
        self._at = files.at if files else Position("flowless")
        self._project = project_plugin(files, self._problems) if files else None
        self._plugins: dict[tuple[str, str], tuple[Definition, Plugin]] = {}
        self._has_installed = False
        self._add([self._project] if self._project else [])

    def find(self, kind: str, type: str) -> Definition | None:
        if definition := built_in(kind, type):
            return definition
        if (kind, type) not in self._plugins:
            self._add_installed()
        return self._plugins[kind, type][0] if (kind, type) in self._plugins else None

    def plugin_of(self, definition: Definition) -> Plugin | None:
        found, plugin = self._plugins.get((definition.kind, definition.type), (None, None))
        return plugin if found is definition else None

    def names(self, kind: str) -> list[str]:
        self._add_installed()
        return sorted({*_built_in_modules(kind), *(type for found, type in self._plugins if found == kind)})

    def all(self, kind: str) -> list[Definition]:
        return [definition for type in self.names(kind) if (definition := self.find(kind, type))]

    def explain_missing(self, kind: str, type: str) -> str:
        if reason := _REFUSED.get(type) or _REFUSED.get(type.partition("-")[0]):
            return f'{kind} type "{type}" is not supported: {reason}'
        if (kind, type) == ("block", "http"):
            return 'unknown block type "http"; a "rest" block makes an HTTP call'
        return unknown(f"{kind} type", type, self.names(kind))

    def _add_installed(self) -> None:
        # Listing what is installed is slow, so it waits for a type that nothing else defines.
        if not self._has_installed:
            self._has_installed = True
            self._add(installed_plugins(self._at, self._problems))

    def _add(self, plugins: Iterable[Plugin]) -> None:
        for plugin in plugins:
            for definition in plugin.definitions:
                kind, type = definition.kind, definition.type
                first, _ = self._plugins.setdefault((kind, type), (definition, plugin))
                if (first := built_in(kind, type) or first) is not definition:
                    at = Position(str(sys.modules[definition.factory.__module__].__file__))
                    self._problems.add(
                        at, f'{kind} type "{type}" is already defined, by {first.factory.__name__}'
                    )


@cache
def built_in(kind: str, type: str) -> Definition | None:
    """Only the modules of the definitions in use are imported."""
    if (module := _built_in_modules(kind).get(type)) is None:
        return None
    return next(d for d in definitions_in(import_module(module)) if (d.kind, d.type) == (kind, type))


def built_ins(kind: str) -> list[Definition]:
    return [definition for type in _built_in_modules(kind) if (definition := built_in(kind, type))]


@cache
def _built_in_modules(kind: str) -> dict[str, str]:
    package = import_module("flowless.components")
    return {
        type: f"{component.name}.{module}"
        for component in pkgutil.iter_modules(package.__path__, f"{package.__name__}.")
        for (each, type), module in import_module(component.name).DEFINITIONS.items()
        if each == kind
    }
