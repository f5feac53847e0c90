"""Handles one batch from an SQS event source mapping."""

from __future__ import annotations

import math

from flowless.runtime.queues.attempts import attempt, report
from flowless.runtime.queues.delivery import Delivery, receives_of
from flowless.runtime.queues.limits import RESERVE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from flowless.runtime.queues.attempts import Handler
    from flowless.runtime.run import Invocation

    Json = dict[str, Any]

_LONGEST_WAIT = 41_000
"""SQS hides a message for 12 hours from its receipt, which can be half an hour ago."""


def queue_of(event: Any) -> str:
    """The name of the queue that an event comes from, or nothing if it is not SQS's."""
    try:
        record = event["Records"][0]
        return record["eventSourceARN"].rpartition(":")[2] if record["eventSource"] == "aws:sqs" else ""
    except (LookupError, TypeError):
        return ""


def consume(event: Json, invocation: Invocation, queue: Json, handler: Handler = Delivery.run) -> Json:
    """Run the records one by one, and give Lambda's partial batch response."""
    fifo = queue["name"].endswith(".fifo")
    # Those handed back before go first, or SQS's limit on receives could take a message that never ran.
    records = event["Records"] if fifo else sorted(event["Records"], key=receives_of, reverse=True)
    timeout = queue["timeout"]
    needed = timeout + RESERVE if timeout else invocation.time_left() / 2
    waits: list[tuple[Delivery, float]] = []
    for index, record in enumerate(records):
        delivery = Delivery(record, queue, invocation)
        if (fifo and waits) or (index and invocation.time_left() < needed):
            waits.append((delivery, 0))
        elif (wait := attempt(delivery, handler, hurried=bool(index) and not timeout)) is not None:
            waits.append((delivery, wait))
    if waits:
        _set_waits(waits)
    return {"batchItemFailures": [{"itemIdentifier": delivery.record["messageId"]} for delivery, _ in waits]}


def _set_waits(waits: list[tuple[Delivery, float]]) -> None:
    """If this fails, the messages come back after the queue's own visibility timeout."""
    first = waits[0][0]
    aws = first.invocation.host.aws
    *_, account, name = first.record["eventSourceARN"].split(":")
    entries = [
        {
            "Id": str(index),
            "ReceiptHandle": delivery.record["receiptHandle"],
            "VisibilityTimeout": math.ceil(min(seconds, _LONGEST_WAIT)),
        }
        for index, (delivery, seconds) in enumerate(waits)
    ]
    try:
        for start in range(0, len(entries), 10):
            aws.client("sqs").change_message_visibility_batch(
                QueueUrl=aws.queue_url(name, account), Entries=entries[start : start + 10]
            )
    except Exception as error:
        report(first, "the time of the next attempt could not be set", error)
