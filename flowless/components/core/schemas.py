"""Checks a body against a JSON Schema."""

from __future__ import annotations

from itertools import islice

from flowless.plugin import to_json

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator
    from typing import Any

    Fault = dict[str, str]

MAX_FAULTS = 100
_MOST_COLLECTED = 20_000
"""The library collects every fault before it gives one, in a kilobyte each."""
_LONGEST_TEXT = 300


class Schema:
    """`text` is the schema, with all that it refers to. `required` is the length of its longest such list."""

    def __init__(self, text: str, required: int) -> None:
        from jsonschema_rs import JsonTextValidator

        # Faults are logged and kept with dead letters, so they quote no value.
        self._validator = JsonTextValidator(text, validate_formats=True, mask="the value", offline=True)
        self._required = required

    def faults(self, value: Any) -> list[Fault]:
        """Each has a JSON Pointer as its `path`, and a `message`."""
        # As text, a number keeps every digit.
        text = to_json(value)
        if self._validator.is_valid(text):
            return []
        if text.count(",") + text.count("{") * self._required <= _MOST_COLLECTED:
            return list(islice(_faults(self._validator.iter_errors(text)), MAX_FAULTS))
        from jsonschema_rs import ValidationError

        try:
            self._validator.validate(text)
        except ValidationError as first:
            return list(islice(_faults([first]), MAX_FAULTS))
        raise AssertionError("the validator disagrees with itself")

    @staticmethod
    def rejection(faults: list[Fault]) -> dict[str, Any]:
        """The body of the answer."""
        messages = [f"{fault['path'] or 'the body'}: {fault['message']}" for fault in faults]
        return {"error": "validation_failed", "messages": messages, "faults": faults}


def _faults(errors: Iterable[Any]) -> Iterator[Fault]:
    """The library reports a missing or an unexpected member at the object that holds it."""
    for error in errors:
        kind, details, path = type(error.kind).__name__, error.kind.as_dict(), error.instance_path
        if kind == "Required":
            yield _fault([*path, details["property"]], "it is required")
        elif kind in ("AdditionalProperties", "UnevaluatedProperties"):
            yield from (_fault([*path, name], "it is not allowed") for name in details["unexpected"])
        else:
            yield _fault(path, error.message)


def _fault(path: list[Any], message: str) -> Fault:
    pointer = "".join(f"/{str(step).replace('~', '~0').replace('/', '~1')}" for step in path)
    return {"path": pointer[:_LONGEST_TEXT], "message": message[:_LONGEST_TEXT]}
