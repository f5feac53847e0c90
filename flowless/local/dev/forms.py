"""Reads the fields of the inspector's forms, which are all text."""

from __future__ import annotations

from typing import Any

from flowless.compiler.service import Function, Service
from flowless.language.problems import UserError, unknown
from flowless.local.debug.masks import Mask, parsed, unmasked
from flowless.local.debug.records import Snapshot
from flowless.local.dev.entry import Entry
from flowless.local.dev.workspace import Workspace
from flowless.runtime.values import dumps, from_json

Fields = dict[str, str]


def service_in(fields: Fields, workspace: Workspace) -> Service:
    services = {service.name: service for service in workspace.services}
    if (name := fields.get("service", "")) not in services:
        raise UserError(unknown("service", name, services))
    return services[name]


def function_in(fields: Fields, workspace: Workspace) -> Function:
    return service_in(fields, workspace).function(fields.get("flow", ""))


def entry_in(fields: Fields, workspace: Workspace) -> Entry:
    if entry := workspace.journal.entries().get(fields.get("run", "")):
        return entry
    raise UserError("this run is no longer kept")


def json_in(fields: Fields, name: str) -> Any:
    text = fields.get(name, "")
    try:
        return from_json(text) if text.strip() else None
    except ValueError as error:
        raise UserError(f"{name} is not valid JSON: {error}") from None


def message_in(fields: Fields) -> tuple[Any, dict[str, Any]]:
    body, vars = json_in(fields, "body"), json_in(fields, "vars")
    if not isinstance(vars, dict | None):
        raise UserError("vars must be a JSON object")
    return body, vars or {}


def edited_message(fields: Fields, original: Snapshot, mask: Mask) -> tuple[Any, dict[str, Any]]:
    """With the real values wherever the form's masks were left as they were."""
    (body, vars), shown = message_in(fields), mask.message(original)
    real = {name: parsed(text) for name, text in original.vars.items()}
    own = {name: value for name, value in real.items() if name.startswith("__")}
    return unmasked(body, shown["body"], parsed(original.body)), own | unmasked(vars, shown["vars"], real)


def headers_in(fields: Fields) -> list[tuple[str, str]]:
    headers = []
    for line in filter(str.strip, fields.get("headers", "").split("\n")):
        name, colon, value = line.partition(":")
        if not colon or not name.strip():
            raise UserError(f'a header is written "name: value", but this is "{line}"')
        headers.append((name.strip(), value.strip()))
    return headers


def pretty(value: Any) -> str:
    """As text, since the page would round long numbers."""
    return dumps(value, indent=2, ensure_ascii=False)
