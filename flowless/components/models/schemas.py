"""Checks values against a JSON Schema."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from jsonschema import Draft202012Validator, SchemaError
from jsonschema.exceptions import best_match
from jsonschema.validators import validator_for
from jsonschema_specifications import REGISTRY
from referencing import Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

_LONGEST_REASON = 300


def check_schema(schema: Any) -> None:
    """Raises ValueError."""
    if not isinstance(schema, dict) or not isinstance(schema.get("$schema", ""), str):
        raise ValueError('it must be an object, with text as any "$schema"')
    try:
        _dialect_of(schema).check_schema(schema)
    except SchemaError as error:
        raise ValueError(f"at {error.json_path}, {error.message}") from None
    root = Resource.from_contents(schema, DRAFT202012)
    _check_references(root, REGISTRY.resolver_with_root(root))


def _check_references(resource: Resource[Any], resolver: Any) -> None:
    if isinstance(resource.contents, dict) and (reference := resource.contents.get("$ref")):
        try:
            resolver.lookup(reference)
        except Unresolvable:
            raise ValueError(f'the "$ref" {reference} is not in it, and nothing is fetched') from None
    for part in resource.subresources():
        _check_references(part, resolver.in_subresource(part))


def _dialect_of(schema: Any) -> Any:
    return validator_for(schema, Draft202012Validator)


def checker(schema: Any) -> Callable[[Any], str]:
    # Given a registry, a `$ref` is never fetched.
    validator = _dialect_of(schema)(schema, registry=REGISTRY)

    def check(value: Any) -> str:
        error = best_match(validator.iter_errors(value))
        return f"at {error.json_path}: {error.message[-_LONGEST_REASON:]}" if error else ""

    return check
