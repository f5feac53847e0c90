"""The service's queues, their mappings, and each function's right to consume and to send."""

from __future__ import annotations

from typing import Any

from flowless.aws.stack import peers, topics
from flowless.aws.stack.builder import Stack, arn_of, ref, sub
from flowless.compiler import names
from flowless.compiler.needs.queues import Queue, queues_of, visibility_of
from flowless.compiler.service import Function
from flowless.runtime.config import Target
from flowless.runtime.queues.limits import RETENTION, SQS_BYTES

_CONSUME = [
    "sqs:ChangeMessageVisibility",
    "sqs:DeleteMessage",
    "sqs:GetQueueAttributes",
    "sqs:ReceiveMessage",
]
_SEND = ["sqs:SendMessage"]


def add(stack: Stack) -> None:
    queues = queues_of(stack.service)
    stack.description["queues"] = {key: _add_queue(stack, consumers) for key, consumers in queues.items()}
    owned = {consumers[0].name: consumers[0].logical_id for consumers in queues.values()}
    for consumers in queues.values():
        for queue in consumers:
            _add_consumer(stack, queue)
    for function in stack.functions:
        config = function.config
        for targets in (
            config.get("subjects", {}),
            config.get("calls", {}),
            config.get("internalQueues", {}),
        ):
            _grant_sends(stack, function, targets, owned)
    firsts = [consumers[0] for consumers in queues.values()]
    peers.admit_senders(stack, {queue.logical_id: queue for queue in firsts if queue.allow})
    topics.subscribe(stack, {queue.logical_id: queue for queue in firsts if queue.kind == "subscription"})


def _add_queue(stack: Stack, consumers: list[Queue]) -> dict[str, Any]:
    queue = consumers[0]
    dead_letters = stack.add(
        queue.dead_letter_id, "AWS::SQS::Queue", _properties(queue.dead_letter_name, queue.fifo)
    )
    if not queue.arn:
        limit = max(each.receive_limit for each in consumers)
        properties = {
            **_properties(queue.name, queue.fifo),
            "VisibilityTimeout": visibility_of(consumers),
            "RedrivePolicy": {"deadLetterTargetArn": arn_of(dead_letters), "maxReceiveCount": limit},
        }
        stack.add(queue.logical_id, "AWS::SQS::Queue", properties)
    return {
        "logicalId": None if queue.arn else queue.logical_id,
        "name": queue.name,
        "arn": queue.arn,
        "deadLetterLogicalId": dead_letters,
        "deadLetterName": queue.dead_letter_name,
        "kind": queue.kind,
        "subject": queue.subject,
        "flow": queue.function.name,
        "flows": [each.function.name for each in consumers],
        "fifo": queue.fifo,
        "maxReceives": queue.entry.max_receives,
        "allow": [peers.describe(stack, allowed) for allowed in queue.allow],
        **({"entrances": queue.entrances} if queue.entrances else {}),
    }


def _properties(name: str, fifo: bool) -> dict[str, Any]:
    # Every deduplication id covers its group, so the limits can be per group and far higher.
    order = {
        "FifoQueue": True,
        "DeduplicationScope": "messageGroup",
        "FifoThroughputLimit": "perMessageGroupId",
    }
    return {
        "QueueName": name,
        "MaximumMessageSize": SQS_BYTES,
        "MessageRetentionPeriod": RETENTION,
        "SqsManagedSseEnabled": True,
        **(order if fifo else {}),
    }


def _add_consumer(stack: Stack, queue: Queue) -> None:
    function = queue.function
    arn = queue.arn or arn_of(queue.logical_id)
    stack.grant(function, _CONSUME, [arn])
    stack.grant(function, _SEND, [arn_of(queue.dead_letter_id)])
    if queue.renews:
        stack.grant(function, _SEND, [arn])
        # Lambda would otherwise cut off a function that feeds itself, after about 16 invocations.
        stack.function_properties[function.name]["RecursiveLoop"] = "Allow"
    mapping = {
        "EventSourceArn": arn,
        "FunctionName": ref(function.logical_id),
        "BatchSize": queue.batch_size,
        "FunctionResponseTypes": ["ReportBatchItemFailures"],
    }
    if queue.window:
        mapping["MaximumBatchingWindowInSeconds"] = queue.window
    # Lambda would throttle what goes beyond a reserved concurrency, and each time costs a message a receive.
    share = (function.aws.reserved_concurrency or 0) // len(function.needs.queues.consumes)
    if most := min(filter(None, (queue.listeners, share)), default=0):
        # The least is 2. One at a time comes from a FIFO queue's single group.
        mapping["ScalingConfig"] = {"MaximumConcurrency": min(max(most, 2), 1000)}
    mapping_id = names.logical_id("Mapping", f"{function.name} {queue.logical_id}")
    stack.add(mapping_id, "AWS::Lambda::EventSourceMapping", mapping)


def _grant_sends(stack: Stack, function: Function, targets: dict[str, Target], owned: dict[str, str]) -> None:
    arns = []
    for subject, target in sorted(targets.items()):
        if "plain" in target:
            arns.append(target["plain"])
        elif "service" in target:
            arns.append(
                sub(f"arn:${{AWS::Partition}}:sqs:{':'.join(peers.place_of(target))}:{target['name']}")
            )
            peers.grant_objects(stack, function, subject, target)
        else:
            arns.append(arn_of(owned[target["name"]]))
    if arns:
        stack.grant(function, _SEND, arns)
