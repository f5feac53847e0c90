"""The plan of a `schema` setting."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from flowless.components.core.schemas import Schema
from flowless.plugin.planning import Site, Struct

if TYPE_CHECKING:
    from flowless.components.core.schema_files import SchemaSet


def plan_schema(site: Site, written: Any) -> SchemaSet | None:
    """Gives the definition `schema`, as the arguments of `Schema`, and that class as `checker`."""
    # Its libraries would slow down every command.
    from flowless.components.core.schema_files import read_schema

    if found := read_schema(site, written):
        site.provide(checker=Schema, schema=(found.text(), found.longest_required))
    return found


def plan_validate(site: Site, *, schema: Any, rules: Sequence[Struct] | None) -> None:
    if schema is not None:
        plan_schema(site, schema)
    elif not rules:
        site.problem('validate needs "rules" or "schema"')
