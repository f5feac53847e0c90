"""XML."""

from __future__ import annotations

from flowless.runtime.cel.results import json_value
from flowless.runtime.errors import EvaluationError, FlowError
from flowless.runtime.formats.charsets import declared_charset, decode
from flowless.runtime.formats.xml_values import XmlError, parse_xml
from flowless.runtime.formats.xml_writing import write_xml

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any


def from_xml(text: str | bytes, lists: Sequence[Any] = ()) -> Any:
    if not all(type(name) is str for name in lists):
        raise EvaluationError("fromXml(): the second argument is a list of the names of elements")
    try:
        return parse_xml(
            text if isinstance(text, str) else decode("XML", text, declared_charset(text)), lists
        )
    except (XmlError, FlowError) as error:
        raise EvaluationError(f"fromXml(): {error}") from None


def to_xml(value: dict[Any, Any]) -> str:
    try:
        return write_xml(json_value(value))
    except FlowError as error:
        raise EvaluationError(f"toXml(): {error}") from None
