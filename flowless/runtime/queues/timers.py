"""Tasks that are due later than SQS can delay a message, as one-time schedules of EventBridge Scheduler.

The plan calls `site.needs.waits.use_timers(site)`.
"""

from __future__ import annotations

import math
import time

from flowless.runtime.aws.errors import flow_error
from flowless.runtime.message import Message
from flowless.runtime.queues.limits import MAX_DELAY
from flowless.runtime.queues.own import Task, own_queue

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from flowless.runtime.host import Host
    from flowless.runtime.run import Invocation


def set_timer(invocation: Invocation, kind: str, id: str, data: dict[str, Any], at: float) -> None:
    """Have the handler of `kind` called at that time, or within a minute of it, once or more often.

    `id` has up to 32 letters and digits. Raises FlowError.
    """
    host = invocation.host
    task = Task(kind, id, Message(host), at - host.clock.time(), {"data": data, "repeatable": True})
    if task.delay <= MAX_DELAY:
        own_queue(host).send([task], invocation)
        return
    aws, queue, timers = host.aws, host.config["ownQueue"], host.config["timers"]
    queues = f"arn:{aws.partition}:sqs:{aws.region}:{aws.account}:"
    role = timers["role"].format(region=aws.region)
    _call(
        host,
        "create_schedule",
        "ConflictException",
        id,
        ScheduleExpression=time.strftime("at(%Y-%m-%dT%H:%M:%S)", time.gmtime(math.ceil(at))),
        FlexibleTimeWindow={"Mode": "OFF"},
        ActionAfterCompletion="DELETE",
        Target={
            "Arn": queues + queue["name"],
            "RoleArn": f"arn:{aws.partition}:iam::{aws.account}:role/{role}",
            "Input": task.pack(),
            "DeadLetterConfig": {"Arn": queues + queue["deadLetters"]},
        },
    )


def clear_timer(host: Host, id: str) -> None:
    """One that is due within 15 minutes of being set still fires. Raises FlowError."""
    _call(host, "delete_schedule", "ResourceNotFoundException", id)


def _call(host: Host, operation: str, when_done: str, id: str, **params: Any) -> None:
    try:
        getattr(host.aws.client("scheduler"), operation)(Name=host.config["timers"]["prefix"] + id, **params)
    except Exception as cause:
        if getattr(error := flow_error(cause), "aws_code", "") != when_done:
            raise error from cause
