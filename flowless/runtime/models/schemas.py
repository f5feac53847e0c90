"""Checks values against a JSON Schema."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match
from jsonschema.validators import validator_for
from referencing import Registry

_LONGEST_REASON = 300


def dialect_of(schema: Any) -> Any:
    return validator_for(schema, Draft202012Validator)


def checker(schema: Any) -> Callable[[Any], str]:
    # With a registry of its own, a `$ref` is never fetched.
    validator = dialect_of(schema)(schema, registry=Registry())

    def check(value: Any) -> str:
        error = best_match(validator.iter_errors(value))
        return f"at {error.json_path}: {error.message[-_LONGEST_REASON:]}" if error else ""

    return check
