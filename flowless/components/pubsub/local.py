"""Puts a suite's or the inspector's message in a flow's queue, as a rule or a subscription would."""

from __future__ import annotations

import uuid
from typing import Any

from flowless.components.pubsub.sns_publish import typed_attribute
from flowless.plugin import to_json
from flowless.plugin.content import utc_text
from flowless.plugin.dev import World, record_bytes
from flowless.plugin.planning import Function


def feed_event(world: World, function: Function, body: Any, vars: dict[str, Any]) -> None:
    """What `vars` leaves out is the first value that the pattern names."""
    assert function.flow.source
    pattern = function.flow.source.settings.pattern

    def field(name: str, variable: str, default: str) -> Any:
        named = (each for each in pattern.get(name, ()) if isinstance(each, str))
        return vars.get(variable, next(named, default))

    event = {
        "id": str(uuid.uuid4()),
        "source": field("source", "source", "local"),
        "detail-type": field("detail-type", "detailType", "local"),
        "account": field("account", "account", world.aws.account),
        "region": field("region", "region", world.aws.region),
        "time": vars.get("time", utc_text(world.clock.time())),
        "resources": vars.get("resources", []),
        "detail": body,
    }
    _send(world, function, event, vars)


def feed_notification(world: World, function: Function, body: Any, vars: dict[str, Any]) -> None:
    assert function.flow.source
    attributes = {name: typed_attribute(value) for name, value in vars.get("attributes", {}).items()}
    notification = {
        "MessageId": str(uuid.uuid4()),
        "Subject": vars.get("subject"),
        "Message": record_bytes(body, function.flow.source.settings.format).decode(),
        "Timestamp": vars.get("time", utc_text(world.clock.time())),
        "MessageAttributes": {
            name: {"Type": each["DataType"], "Value": each["StringValue"]}
            for name, each in attributes.items()
        },
    }
    _send(world, function, notification, vars)


def _send(world: World, function: Function, message: dict[str, Any], vars: dict[str, Any]) -> None:
    queue = function.needs.queues.source
    assert queue
    params = {"QueueUrl": world.aws.queue_url(queue.name), "MessageBody": to_json(message)}
    if queue.fifo:
        params.update(MessageGroupId=str(vars.get("groupId", "all")), MessageDeduplicationId=uuid.uuid4().hex)
    world.aws.client("sqs").send_message(**params)
