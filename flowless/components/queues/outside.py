"""Reads the message of a producer outside flowless, for a source that has `format` or `attributesVar`."""

from __future__ import annotations

from flowless.plugin import from_json
from flowless.plugin.formats import Decoder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


class OutsideMessages:
    def __init__(self, decoder: Decoder | None, attributes_var: str) -> None:
        self._decoder = decoder
        self._variable = attributes_var

    def __call__(self, record: dict[str, Any], as_json: Callable[[], Any]) -> dict[str, Any]:
        """The message's content. Raises FlowError."""
        if self._decoder:
            # SQS has decoded it already, whatever an XML declaration says.
            body, is_raw = self._decoder(record["body"].encode(errors="replace"), "text/plain; charset=utf-8")
        else:
            body, is_raw = as_json(), False
        return {
            "body": body,
            "raw": is_raw,
            "vars": {self._variable: _attributes(record)} if self._variable else {},
        }


def _attributes(record: dict[str, Any]) -> dict[str, Any]:
    found = (record.get("messageAttributes") or {}).items()
    return {name: _value(each) for name, each in found if name.partition(".")[0] != "flowless"}


def _value(attribute: dict[str, Any]) -> Any:
    text = attribute.get("binaryValue") or attribute.get("stringValue") or ""
    try:
        return from_json(text) if attribute["dataType"].startswith("Number") else text
    except ValueError:
        # SQS also takes forms such as `+1` and `.5`.
        return text
