from __future__ import annotations

import time

from flowless.components.pubsub.publishing import address_of, publish_once
from flowless.plugin import (
    ContentExpr,
    Expr,
    FlowError,
    Host,
    Message,
    Place,
    Setting,
    Step,
    TextExpr,
    block,
    to_text,
    trace_beside,
)
from flowless.plugin.content import as_text
from flowless.plugin.delivery import envelope
from flowless.plugin.sending import group_id_of, publish

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Annotated, Any, Literal

_RAW_DELIVERY_ATTRIBUTES = 10
"""With more, SNS drops a message that a subscriber takes raw."""


@block("sns-publish", plan="flowless.components.pubsub.sns_plan:plan_publish", network=True)
def sns_publish(
    host: Host,
    place: Place,
    topic: Annotated[str, Setting(fixed=True, arn="sns:*")],
    value: ContentExpr | None = None,
    format: Literal["json", "text"] = "json",
    attributes: dict[str, Expr] | None = None,
    subject: TextExpr | None = None,
    group_id: TextExpr | None = None,
    fifo: Annotated[bool, Setting(fixed=True)] = False,
    local_name: Annotated[str, Setting(planned=True)] = "",
) -> Step:
    """Publish to an SNS topic outside the service, and wait until SNS has the message. The message passes on.

    A run that is retried or redriven does not repeat a publish that has finished. A crash or a lost answer
    can repeat it. For that case the block adds the attribute `flowless.id`, if the message has fewer than
    ten, and an `sns` source runs each id once. A FIFO topic gets the same id for its own deduplication. A
    suite checks a publish under `dispatched`, by the topic's name.

    The role is granted only this topic. If the topic has a KMS key of your own, add the key under
    `aws.permissions`. The policy of a topic in another account must allow the flow's role.

    topic: Its ARN, which can be in another account or region, or its name in the stack's.
    value: What to publish. By default, the body. Raw text is sent as it is.
    format: With `text`, a string is sent without JSON's quotes.
    attributes: What subscribers can filter on: text, numbers and lists. One that is null or empty is left
        out.
    subject: The subject line, for subscribers by email.
    groupId: A FIFO topic needs it, and keeps the order of each group's messages.
    fifo: Says that a topic which is given by a reference is a FIFO topic. Only local runs need that.
    """
    encode = envelope.queue_json if format == "json" else to_text

    def run(message: Message) -> None:
        outgoing = message.copy()
        if value:
            outgoing.set_result(value(message))
        text = as_text(outgoing.body) if outgoing.raw else encode(outgoing.body)
        if text is None:
            raise FlowError("a topic takes no binary body; send its base64, body.rawData")
        given = {name: each(message) for name, each in (attributes or {}).items()}
        given = {name: each for name, each in given.items() if each not in (None, "")}
        outgoing.vars = {"attributes": given}
        params = {
            "Message": text,
            "MessageAttributes": {name: typed_attribute(given[name]) for name in given},
        }
        if subject:
            params["Subject"] = outgoing.vars["subject"] = subject(message)
        if group_id:
            group = outgoing.vars["groupId"] = group_id(message)
            if group in ("", "null"):
                raise FlowError(f"the groupId is {group or 'empty'}")
            params["MessageGroupId"] = group_id_of(group)
        publish_once(outgoing, place, topic, local_name, lambda id: send(id, params, message))

    def send(id: str, params: dict[str, Any], message: Message) -> None:
        arn, region = address_of(host, topic, local_name)
        sent = params["MessageAttributes"]
        for name, text in {envelope.PLAIN_ID: id, **trace_beside(sent, message)}.items():
            if len(sent) < _RAW_DELIVERY_ATTRIBUTES:
                sent.setdefault(name, envelope.text_attribute(text))
        if arn.endswith(".fifo"):
            params["MessageDeduplicationId"] = id
        publish(host.aws, {"TopicArn": arn, **params}, region, deadline=time.time() + message.run.time_left())

    return run


def typed_attribute(value: Any) -> dict[str, str]:
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    kind = "Number" if is_number else "String.Array" if isinstance(value, list) else "String"
    return {"DataType": kind, "StringValue": to_text(value)}
