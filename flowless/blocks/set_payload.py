from __future__ import annotations

from flowless.plugin import Expr, FlowError, Message, Site, Step, block

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Literal


def plan(site: Site) -> None:
    if site.settings.raw_body and not site.settings.content_type:
        site.problem('"rawBody" needs "contentType"', "rawBody")
    if site.settings.encoding != "text" and not site.settings.raw_body:
        site.problem('"encoding" needs "rawBody"', "encoding")
    site.expect_markup(site.settings.content_type, value=site.settings.value)


@block("set-payload", plan=plan, effect="body")
def set_payload(
    value: Expr, raw_body: bool = False, content_type: str = "", encoding: Literal["text", "base64"] = "text"
) -> Step:
    """Replace the body.

    value: The new body.
    rawBody: Make it raw content, sent as it is and not as JSON. The value must be a string.
    contentType: The media type of raw content.
    encoding: With `base64`, the raw content is binary, and the value gives its bytes or their base64.
    """

    def set_json(message: Message) -> None:
        message.body = value(message)
        message.raw = False

    def set_raw(message: Message) -> None:
        if not isinstance(text := value(message), str):
            raise FlowError("set-payload value: rawBody needs a string")
        if encoding == "base64":
            message.set_base64(content_type, _checked(text))
        else:
            message.set_raw(content_type, text)

    return set_raw if raw_body else set_json


def _checked(text: str) -> str:
    from binascii import a2b_base64

    text = "".join(text.split())
    try:
        a2b_base64(text, strict_mode=True)
    except ValueError as error:
        raise FlowError(f"set-payload value: it is not base64: {error}") from None
    return text
