"""Request bodies that arrive as bytes: forms, uploads, and those without a type."""

from __future__ import annotations

from binascii import a2b_base64, b2a_base64

from flowless.components.http.serving import INVALID_BODY, Refusal, read_text
from flowless.plugin import EvaluationError, FlowError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from flowless.plugin import Message


def request_bytes(event: dict[str, Any], limit: int) -> bytes:
    sent = event.get("body") or ""
    data = a2b_base64(sent) if event.get("isBase64Encoded") else sent.encode(errors="replace")
    if len(data) > limit:
        raise Refusal(413, INVALID_BODY, f"the body is larger than the limit of {limit:,} bytes")
    if not (data and (coding := (event.get("headers") or {}).get("content-encoding"))):
        return data

    from flowless.plugin.formats import Overflow, inflate

    try:
        return inflate(data, coding, limit)
    except ValueError as error:
        raise Refusal(413 if isinstance(error, Overflow) else 400, INVALID_BODY, str(error)) from None


def _read_declared(data: bytes, content_type: str, message: Message, raw: bool, variable: str) -> bool:
    """False unless it is text in the charset that its type, a byte order mark or its XML declares."""
    from flowless.plugin.formats import charset_of, declared_charset, text_content

    try:
        content = text_content(
            "", content_type, data, charset_of(content_type) or declared_charset(data) or "utf-8"
        )
    except FlowError:
        return False
    if variable:
        message.vars[variable] = content["rawData"]
    if raw:
        message.body, message.raw = content, True
    else:
        read_text(content["rawData"], content_type, message, False)
    return True


def read_request(
    event: dict[str, Any],
    content_type: str,
    message: Message,
    raw: bool,
    binary: bool,
    variable: str,
    limit: int,
) -> None:
    data = request_bytes(event, limit)
    is_multipart = content_type.lower().startswith("multipart/form-data")
    try:
        text = None if binary else data.decode()
    except UnicodeDecodeError as error:
        if not is_multipart and _read_declared(data, content_type, message, raw, variable):
            return
        if variable or not is_multipart:
            cause = f"the body is not UTF-8 at byte {error.start}, and this route does not set binaryBody"
            raise Refusal(400, INVALID_BODY, cause) from None
        text = None
    if text is not None:
        read_text(text, content_type, message, raw or is_multipart)
    elif data:
        message.set_base64(content_type, b2a_base64(data, newline=False).decode())
    if variable:
        message.vars[variable] = message.body["rawData"] if text is None and data else text or ""
    if is_multipart and data:
        from flowless.plugin.http import decode_parts

        try:
            message.body["parts"] = decode_parts(data, content_type)
        except EvaluationError as error:
            raise Refusal(400, INVALID_BODY, error.text) from None
