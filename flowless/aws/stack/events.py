"""The topic that process events go to."""

from flowless.aws.stack.builder import Stack, ref
from flowless.compiler import names

TOPIC_ID = "EventsTopic"


def add(stack: Stack) -> None:
    service = stack.service
    for function in stack.functions:
        if function.aws.events.level == "off":
            continue
        topic, actions = function.aws.events.topic, ["sns:Publish"]
        if topic is None:
            name = names.readable_name(service.name, service.stage, "events", limit=120)
            topic = ref(stack.add(TOPIC_ID, "AWS::SNS::Topic", {"TopicName": name}))
            actions.append("sns:ListSubscriptionsByTopic")
        stack.grant(function, actions, [topic])
        stack.variables[function.name]["FLOWLESS_EVENTS_TOPIC"] = topic
        if (
            "EventsTopicArn" not in stack.outputs
            or function.aws.events.topic == service.files.aws.events.topic
        ):
            stack.outputs["EventsTopicArn"] = topic
