"""Reads the body of a request on a route that has a `format`."""

from __future__ import annotations

from binascii import a2b_base64

from flowless.components.http.content import request_bytes
from flowless.components.http.serving import INVALID_BODY, Refusal
from flowless.plugin import FlowError
from flowless.plugin.formats import Decoder, TooLarge

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from flowless.plugin import Message


class FormattedBody:
    def __init__(self, decoder: Decoder, variable: str, limit: int) -> None:
        self._decoder = decoder
        self._variable = variable
        self._limit = limit

    def __call__(self, event: dict[str, Any], content_type: str, message: Message) -> None:
        data = request_bytes(event, self._limit)
        if self._variable:
            message.vars[self._variable] = _exact_text(data)
        if not data:
            return
        try:
            if content_type.lower().startswith("multipart/form-data"):
                data, content_type = _uploaded_file(data, content_type)
            message.body, message.raw = self._decoder(data, content_type)
        except FlowError as error:
            raise Refusal(413 if isinstance(error, TooLarge) else 400, INVALID_BODY, error.text) from None


def _exact_text(data: bytes) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError as error:
        raise Refusal(
            400, INVALID_BODY, f"the body is not UTF-8 at byte {error.start}, as rawBodyVar needs"
        ) from None


def _uploaded_file(data: bytes, content_type: str) -> tuple[bytes, str]:
    from flowless.plugin.http import decode_parts

    found = decode_parts(data, content_type).values()
    files = [part for each in found for part in (each if type(each) is list else [each]) if part["filename"]]
    if len(files) != 1:
        raise FlowError(f"the form has {len(files)} files, and this route reads one")
    return a2b_base64(files[0]["data"]), files[0]["contentType"]
