"""Writes a dead letter: the message exactly as it came, with its failure in one more attribute.

flowless.failure: {"v": 1, "id", "flow", "block", "error", "kind", "status", "attempts", "time", "group"}
A message of a held group also has "order", which takes the place of "time" when it is redriven.
"""

from __future__ import annotations

from base64 import b64decode

from flowless.runtime.queues.envelope import byte_size, queue_json, text_attribute
from flowless.runtime.queues.limits import (
    FAILURE,
    FROM_START,
    MAX_ATTRIBUTES,
    OVERTAKE,
    REDRIVEN,
    RENEWED,
    SQS_BYTES,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from flowless.runtime.errors import FlowError
    from flowless.runtime.queues.delivery import Delivery

    Json = dict[str, Any]

VERSION = 1
NOT_PASSED_ON = (FAILURE, FROM_START, OVERTAKE, REDRIVEN, RENEWED)
"""The attributes that belong to one dead letter or one redrive, and not to the message."""
_LONGEST_ERROR = 2000


def send_dead_letter(delivery: Delivery, error: FlowError, attempts: int, order: float | None = None) -> None:
    host, record = delivery.invocation.host, delivery.record
    group = record["attributes"].get("MessageGroupId")
    failure = {
        "v": VERSION,
        "id": delivery.id,
        "flow": host.flow.name,
        "block": error.block[:200],
        "error": error.text[:_LONGEST_ERROR],
        "kind": error.kind,
        "status": error.status,
        "attempts": attempts,
        "time": host.clock.time(),
        "group": group,
        **({} if order is None else {"order": order}),
    }
    given = record.get("messageAttributes") or {}
    original = {name: as_sent(value) for name, value in given.items() if name not in NOT_PASSED_ON}
    attributes = {**original, FAILURE: text_attribute(queue_json(failure))}
    # Only an outside producer's message can leave no room. Then the failure is in the log alone.
    described = fits(record["body"], attributes)
    name = delivery.queue["deadLetters"]
    params = {"MessageBody": record["body"], "MessageAttributes": attributes if described else original}
    if name.endswith(".fifo"):
        # SQS shows only the head of a group. With a group each, all dead letters can be listed.
        params["MessageGroupId"] = record["messageId"] if described else group
        params["MessageDeduplicationId"] = record["messageId"]
    host.aws.client("sqs").send_message(QueueUrl=host.aws.queue_url(name), **params)


def fits(body: str, attributes: Json) -> bool:
    parts = [body, *attributes, *(part for value in attributes.values() for part in value.values())]
    size = sum(byte_size(part) if isinstance(part, str) else len(part) for part in parts)
    return len(attributes) <= MAX_ATTRIBUTES and size <= SQS_BYTES


def as_sent(attribute: Json) -> Json:
    if attribute.get("binaryValue"):
        return {"DataType": attribute["dataType"], "BinaryValue": b64decode(attribute["binaryValue"])}
    return {"DataType": attribute["dataType"], "StringValue": attribute["stringValue"]}
