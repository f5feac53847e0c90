from __future__ import annotations

from flowless.components.streams.shards import HALF_A_MINUTE, WAITING_SHARE, Batch, shard_trigger
from flowless.plugin import Duration, Host, Message, Setting, Trigger, from_json, source
from flowless.plugin.content import utc_text
from flowless.plugin.delivery import Record
from flowless.plugin.limits import DAY

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Annotated, Any, Literal

IMAGES = {"keys": "Keys", "new": "NewImage", "old": "OldImage"}
EXPIRY = {"type": "Service", "principalId": "dynamodb.amazonaws.com"}
"""Who removes an item whose time to live has passed."""


@source(
    "dynamodb",
    plan="flowless.components.streams.plan:plan_dynamodb",
    driver="flowless.components.streams.local:drive_dynamodb",
    feed="flowless.components.streams.local:feed_dynamodb",
    state="flowless.components.streams.stored:PositionState",
)
def dynamodb(
    host: Host,
    stream: Annotated[str, Setting(fixed=True, arn="dynamodb:table/*/stream/*")],
    changes: Annotated[
        list[Literal["insert", "modify", "remove"]] | None, Setting(fixed=True, least=1)
    ] = None,
    start_at: Annotated[Literal["earliest", "latest"], Setting(fixed=True)] = "earliest",
    batch: Batch | None = None,
    timeout: Annotated[Duration, Setting(fixed=True, least=0.1, most=600)] = HALF_A_MINUTE,
) -> Trigger:
    """Run the flow for each change to a DynamoDB table, in order for each item.

    The body has the item's `keys`, and its `new` and `old` states as plain JSON, or null where there is none.
    `vars.change` is `insert`, `modify` or `remove`, and `vars.expired` says whether the item's time to live
    removed it. It also sets `vars.sequenceNumber` and `time`. An intermittent failure is retried while its
    shard waits. A final one is dead-lettered, and the shard goes on.

    ```yaml
    source: {type: dynamodb, settings: {stream: {Fn::ImportValue: orders-stream}, changes: [insert]}}
    ```

    In an item, numbers are exact, sets are lists, and binary values are base64.
    [Guarantees](guarantees.md#streams-and-kafka) says more about failures.

    `plan` and `deploy` stop if the stream does not exist, is turned off or is in another region. They warn if
    it has no new images. They cannot check a stream that is given by a reference.

    Under `flowless dev`, the flow reads what local flows write to the table with `dynamodb-write` or
    `aws-call`. A suite's `message` step brings it one change, such as `{keys: {id: 7}, new: {id: 7, total:
    12.5}}`.

    stream: The ARN of the table's stream, or a reference to it. The resource policy of a stream in another
        account must allow the flow's role.
    changes: The only kinds of change that run the flow. By default, all do.
    startAt: Where the first deploy begins to read. A stream keeps the last 24 hours.
    batch: Makes the body a list of one shard's changes, which succeeds or fails whole. `vars.batchVars` is
        then the list of their variables, and `vars.batchSize` their number.
    timeout: For one run.
    """
    return shard_trigger(host, "dynamodb", _read, _decode, batch is not None)


def _read(record: dict[str, Any]) -> Record:
    found = record["dynamodb"]
    made = found["ApproximateCreationDateTime"]
    variables = {
        "change": record["eventName"].lower(),
        "expired": record.get("userIdentity") == EXPIRY,
        "sequenceNumber": found["SequenceNumber"],
        "time": utc_text(made),
    }
    body = {name: found.get(member) for name, member in IMAGES.items()}
    return Record(record["eventID"], body, variables, waits_until=made + DAY * WAITING_SHARE)


def _decode(message: Message) -> None:
    message.body = {name: image and _plain({"M": image}) for name, image in message.body.items()}


def _plain(attribute: dict[str, Any]) -> Any:
    """Binary values stay base64. The SDK's reader would load boto3, and give decimals, sets and bytes."""
    ((kind, value),) = attribute.items()
    match kind:
        case "M":
            return {name: _plain(each) for name, each in value.items()}
        case "L":
            return [_plain(each) for each in value]
        case "N":
            return from_json(value)
        case "NS":
            return [from_json(each) for each in value]
    return None if kind == "NULL" else value
