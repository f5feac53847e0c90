from __future__ import annotations

from flowless.plugin import Expr, FlowError, Message, Site, Step, block


def plan(site: Site) -> None:
    if site.settings.raw_body and not site.settings.content_type:
        site.problem('"rawBody" needs "contentType"', "rawBody")


@block("set-payload", plan=plan)
def set_payload(value: Expr, raw_body: bool = False, content_type: str = "") -> Step:
    """Replace the body.

    value: The new body.
    rawBody: Make it raw content, sent as it is and not as JSON. The value must be a string.
    contentType: The media type of raw content.
    """

    def set_json(message: Message) -> None:
        message.body = value(message)
        message.raw = False

    def set_raw(message: Message) -> None:
        if not isinstance(text := value(message), str):
            raise FlowError("set-payload value: rawBody needs a string")
        message.set_raw(content_type, text)

    return set_raw if raw_body else set_json
