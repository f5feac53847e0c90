"""URL-encoded forms."""

from __future__ import annotations

from urllib.parse import parse_qs, quote, urlencode

from flowless.runtime.cel.convert import to_string
from flowless.runtime.cel.encoders import field_text
from flowless.runtime.cel.results import json_value
from flowless.runtime.errors import EvaluationError
from flowless.runtime.values import to_text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def form_text(fields: dict[Any, Any]) -> str:
    return urlencode(
        [
            (key, field_text(item, key, "toFormData"))
            for key, value in sorted(json_value(fields).items())
            for item in (value if type(value) is list else [value])
        ]
    )


def url_encode(value: Any) -> str:
    return quote(value if type(value) is bytes else to_text(json_value(value)), safe="")


def parse_form(text: str | bytes) -> dict[str, Any]:
    try:
        fields = parse_qs(to_string(text), keep_blank_values=True, errors="strict")
    except UnicodeDecodeError:
        raise EvaluationError("fromFormData(): a percent-encoded value is not UTF-8") from None
    return {key: values[0] if len(values) == 1 else values for key, values in fields.items()}
