"""The topics behind `publish-event`, each of which feeds its subscribers' queues."""

from __future__ import annotations

from flowless.aws.stack.builder import Stack, arn_of, ref
from flowless.compiler import names
from flowless.compiler.needs.queues import Queue
from flowless.compiler.needs.subjects import topics_of
from flowless.compiler.policies import delivery_policy


def subscribe(stack: Stack, queues: dict[str, Queue]) -> None:
    """`queues` are the subscribers', by logical id."""
    topics = topics_of(stack.service, list(queues.values()))
    for subject, topic in topics.items():
        order = {"FifoTopic": True} if "fifo" in topic else {}
        stack.add(topic_id(subject), "AWS::SNS::Topic", {"TopicName": topic["name"], **order})
    for logical_id, queue in queues.items():
        _add_subscription(stack, logical_id, ref(topic_id(queue.subject)))
    for function in stack.functions:
        if subjects := sorted(function.config.get("topics", ())):
            stack.grant(function, ["sns:Publish"], [ref(topic_id(subject)) for subject in subjects])
            # SNS takes an event that has no subscriber yet, and forgets it.
            stack.depends_on[function.name].update(
                f"{logical_id}Subscription"
                for logical_id, queue in queues.items()
                if queue.subject in subjects
            )
    if topics:
        stack.description["topics"] = {subject: topic["name"] for subject, topic in topics.items()}


def topic_id(subject: str) -> str:
    return names.logical_id("Topic", subject)


def _add_subscription(stack: Stack, queue_id: str, topic_arn: dict[str, str]) -> None:
    policy = stack.add(
        f"{queue_id}Policy",
        "AWS::SQS::QueuePolicy",
        {"Queues": [ref(queue_id)], "PolicyDocument": delivery_policy("sns", topic_arn, arn_of(queue_id))},
    )
    subscription = {
        "TopicArn": topic_arn,
        "Protocol": "sqs",
        "Endpoint": arn_of(queue_id),
        "RawMessageDelivery": True,
    }
    stack.add(f"{queue_id}Subscription", "AWS::SNS::Subscription", subscription, DependsOn=[policy])
