from __future__ import annotations

import time

from flowless.components.queues.subjects import WORD
from flowless.plugin import (
    ContentExpr,
    FlowError,
    Host,
    Message,
    Place,
    Setting,
    Step,
    TextExpr,
    block,
)
from flowless.plugin.delivery import envelope
from flowless.plugin.limits import SNS_BYTES
from flowless.plugin.sending import lineage, publish

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Annotated


@block("publish-event", plan="flowless.components.queues.plan:plan_publish")
def publish_event(
    subject: Annotated[TextExpr, Setting(words=WORD)],
    host: Host,
    place: Place,
    value: ContentExpr | None = None,
) -> Step:
    """Send a copy of the message to every flow of this service with an `events` source on the subject.

    The copy has the variables and the correlation id. The block ends when SNS has stored it.

    subject: A computed one can be any subject that has subscribers.
    value: The event's body. By default, the message's.
    """

    def run(message: Message) -> None:
        name = subject(message).strip()
        event = message
        if value:
            event = message.copy()
            event.set_result(value(message))
        try:
            _publish(host, place, name, event)
        except FlowError as error:
            error.within(f'publish-event "{name}"')
            raise

    return run


def _publish(host: Host, place: Place, subject: str, event: Message) -> None:
    topic = lineage.find_target(host, "topics", subject)
    sys = lineage.sys_of(event, place)
    if host.post and not host.post.sending("topics", subject, event, place):
        return
    content = envelope.content_of(event)
    id, mark = lineage.send_id(event, place, "topics", subject)
    sent = event.run.progress.sent
    if mark in sent:
        return
    text = envelope.pack(host, topic, id, event.correlation_id, sys, content, SNS_BYTES)
    aws = host.aws
    arn = f"arn:{aws.partition}:sns:{aws.region}:{aws.account}:{topic['name']}"
    params = {"TopicArn": arn, "Message": text, "MessageAttributes": envelope.ATTRIBUTES}
    if "fifo" in topic:
        params.update(MessageGroupId="all", MessageDeduplicationId=id)
    publish(aws, params, deadline=time.time() + event.run.time_left())
    sent[mark] = None
