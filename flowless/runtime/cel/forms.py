"""URL-encoded forms."""

from __future__ import annotations

from urllib.parse import quote, urlencode

from flowless.runtime.cel.encoders import field_text
from flowless.runtime.cel.results import json_value
from flowless.runtime.errors import EvaluationError
from flowless.runtime.formats.charsets import charset_of
from flowless.runtime.formats.forms import read_form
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


def parse_form(text: str | bytes, charset: str = "") -> dict[str, Any]:
    """`charset` may be a whole content type, whose charset counts if the form is not UTF-8."""
    try:
        if "/" not in charset:
            return read_form(text, charset)
        try:
            return read_form(text)
        except ValueError:
            return read_form(text, charset_of(charset))
    except ValueError as error:
        raise EvaluationError(f"fromFormData(): {error}") from None
