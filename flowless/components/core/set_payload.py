from __future__ import annotations

from flowless.plugin import ContentExpr, FlowError, Message, Step, block

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Literal


@block("set-payload", plan="flowless.components.core.markup_plan:plan_set_payload", effect="body")
def set_payload(
    value: ContentExpr,
    raw_body: bool = False,
    content_type: str = "",
    encoding: Literal["text", "base64"] = "text",
) -> Step:
    """Replace the body.

    value: The new body. Raw content stays raw content, and bytes become it.
    rawBody: Make it raw content, sent as it is and not as JSON. The value must be a string, bytes or
        raw content.
    contentType: The media type of raw content. Data that the value joins into HTML, XML, JSON or CSV is
        escaped for it. For bytes, the default is `application/octet-stream`.
    encoding: With `base64`, a string is the base64 of binary content.
    """

    def set_value(message: Message) -> None:
        message.set_result(value(message))
        if content_type and message.raw:
            message.body = {**message.body, "contentType": content_type}

    def set_raw(message: Message) -> None:
        given = value(message)
        if type(given) is str and encoding == "base64":
            message.set_base64(content_type, _checked(given))
            return
        result = message.copy()
        result.set_result(given)
        if result.raw:
            message.body, message.raw = {**result.body, "contentType": content_type}, True
        elif type(given) is str:
            message.set_raw(content_type, given)
        else:
            raise FlowError("set-payload value: rawBody needs a string, bytes or raw content")

    return set_raw if raw_body else set_value


def _checked(text: str) -> str:
    from binascii import a2b_base64

    text = "".join(text.split())
    try:
        a2b_base64(text, strict_mode=True)
    except ValueError as error:
        raise FlowError(f"set-payload value: it is not base64: {error}") from None
    return text
