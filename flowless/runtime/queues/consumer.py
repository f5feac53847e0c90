"""Handles one batch from an SQS event source mapping."""

from __future__ import annotations

import math

from flowless.runtime.queues.attempts import attempt, report
from flowless.runtime.queues.delivery import Delivery, receives_of
from flowless.runtime.queues.limits import LONGEST_WAIT, RESERVE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from flowless.runtime.queues.attempts import Handler
    from flowless.runtime.run import Invocation

    Json = dict[str, Any]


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
    unfinished: list[Json] = []
    for index, record in enumerate(records):
        delivery = Delivery(record, queue, invocation, hurried=bool(index) and not timeout)
        if (fifo and unfinished) or (index and invocation.time_left() < needed):
            wait: float | None = 0
        else:
            wait = attempt(delivery, handler)
        if wait is not None:
            set_wait(delivery, wait)
            unfinished.append({"itemIdentifier": record["messageId"]})
    return {"batchItemFailures": unfinished}


def set_wait(delivery: Delivery, seconds: float) -> None:
    """If this fails, the message comes back after the queue's own visibility timeout."""
    aws = delivery.invocation.host.aws
    *_, account, name = delivery.record["eventSourceARN"].split(":")
    try:
        from flowless.runtime.aws.sqs import SQS

        message = {
            "QueueUrl": aws.queue_url(name, account),
            "ReceiptHandle": delivery.record["receiptHandle"],
        }
        hidden_for = math.ceil(min(seconds, LONGEST_WAIT))
        aws.call(SQS, "ChangeMessageVisibility", {**message, "VisibilityTimeout": hidden_for})
    except Exception as error:
        report(delivery, "the time of the next attempt could not be set", error)
