from __future__ import annotations

from flowless.components.pubsub.intake import Intake
from flowless.components.queues.queue_source import Batch
from flowless.plugin import Duration, FlowError, Host, Message, Setting, Trigger, from_json, source
from flowless.plugin.delivery import Record, envelope
from flowless.plugin.formats import FormatOptions

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Annotated, Any, Literal


@source(
    "sns",
    plan="flowless.components.pubsub.sns_plan:plan_source",
    feed="flowless.components.pubsub.local:feed_notification",
)
def sns(
    host: Host,
    topic: Annotated[str, Setting(fixed=True, arn="sns:*")],
    filter: Annotated[dict[str, Any] | None, Setting(fixed=True)] = None,
    filter_on: Annotated[Literal["attributes", "body"], Setting(fixed=True)] = "attributes",
    format: Annotated[
        Literal["json", "text", "lines", "csv", "jsonl", "xml", "form"], Setting(fixed=True)
    ] = "json",
    format_options: FormatOptions | None = None,
    region: Annotated[str, Setting(fixed=True)] = "",
    fifo: Annotated[bool, Setting(fixed=True)] = False,
    subscription: Annotated[str, Setting(fixed=True)] = "",
    batch: Annotated[Batch | None, Setting(fixed=True)] = None,
    listeners: Annotated[int | None, Setting(fixed=True, least=2, most=1000)] = None,
    concurrency: Annotated[int | None, Setting(fixed=True, least=1, most=10)] = None,
    timeout: Annotated[Duration | None, Setting(fixed=True, least=0.001)] = None,
    take: Annotated[Any, Setting(planned=True)] = None,
    decoder: Annotated[Any, Setting(planned=True)] = None,
) -> Trigger:
    """Run the flow for each message of an SNS topic outside the service. The body is the message.

    It sets `vars.attributes`, `subject` and `time`, and for a FIFO topic `groupId`, whose messages run in
    order. They wait in a queue of the flow's own, with retries and dead letters as for a `queue` source.

    ```yaml
    source: {type: sns, settings: {topic: order-news, filter: {tenant: [acme]}}}
    ```

    `workers: 1` is refused, since SNS gives no single order to all its messages. `plan` and `deploy` stop if
    the topic does not exist or is in another region than the source says.

    In local runs, the flow gets the matching messages that `sns-publish` sends. A suite's `message` step
    brings it one message without checking the filter, and the step's `vars` give the source's variables.

    topic: Its ARN, its name in the stack's account and region, or a reference. The policy of a topic in
        another account must allow the deployer `sns:Subscribe`.
    filter: An SNS filter policy, such as `{tenant: [acme]}`.
    filterOn: What the filter looks at.
    format: How a message becomes the body. One that does not fit is dead-lettered.
    formatOptions: Further settings for the `format`.
    region: The topic's, if that is not the stack's. SNS then has no dead-letter queue for what it cannot
        deliver.
    fifo: Says that a topic which is given by a reference is a FIFO topic.
    subscription: Names the queue. It is the flow's name by default; when you rename the flow, give the old
        name here to keep the queue.
    batch: As for `queue`.
    listeners: As for `queue`, but at least 2.
    concurrency: As for `queue`.
    timeout: As for `queue`.
    """

    def decode(message: Message) -> None:
        if decoder:
            # SNS has decoded it already, whatever an XML declaration says.
            message.body, message.raw = decoder(message.body.encode(), "text/plain; charset=utf-8")
        elif format == "json":
            try:
                message.body = from_json(message.body.removeprefix("\ufeff"))
            except ValueError as error:
                raise FlowError(f'the message is not JSON ({error}); see the source\'s "format"') from None

    return Intake(host, "SNS", _read, decode, take)


def _read(notification: dict[str, Any], queued: dict[str, Any]) -> Record:
    attributes = {name: _value(each) for name, each in (notification.get("MessageAttributes") or {}).items()}
    # With this, a publish that is repeated runs once.
    id = attributes.pop(envelope.PLAIN_ID, notification["MessageId"])
    variables = {
        "attributes": attributes,
        "subject": notification.get("Subject"),
        "time": notification["Timestamp"],
    }
    if "MessageGroupId" in queued:
        variables["groupId"] = queued["MessageGroupId"]
    return Record(str(id), notification["Message"], variables, headers=attributes)


def _value(attribute: dict[str, Any]) -> Any:
    try:
        is_json = attribute["Type"] == "String.Array" or attribute["Type"].startswith("Number")
        return from_json(attribute["Value"]) if is_json else attribute["Value"]
    except ValueError:
        # SNS takes numbers that JSON does not, such as 007.
        return attribute["Value"]
