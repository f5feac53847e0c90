"""What a user calls the resources of a template."""

from __future__ import annotations

from typing import NamedTuple

from flowless.aws.stack.alarms import alarm_id
from flowless.aws.stack.api_settings import DOMAIN
from flowless.aws.stack.events import TOPIC_ID
from flowless.aws.stack.metadata import Template, description_of, is_written
from flowless.aws.stack.references import references
from flowless.aws.stack.routes import API, STAGE
from flowless.aws.stack.state import BUCKET_ID, TABLE_ID
from flowless.aws.stack.topics import topic_id
from flowless.compiler import names


class Label(NamedTuple):
    kind: str
    name: str
    is_main: bool = True
    """False for a part that comes and goes with something else."""

    def __str__(self) -> str:
        return f"{self.kind} {self.name}"


_FIXED = {
    API: Label("api", "HTTP API"),
    STAGE: Label("api", "throttling", False),
    DOMAIN: Label("api", "domain"),
    TOPIC_ID: Label("topic", "for process events"),
    TABLE_ID: Label("table", "state"),
    BUCKET_ID: Label("bucket", "state"),
}
_CONNECTIONS = {
    "AWS::Events::Rule": "rule",
    "AWS::SNS::Subscription": "subscription",
    "AWS::Lambda::EventSourceMapping": "trigger",
    "AWS::SQS::QueuePolicy": "policy",
}


def labels_of(*templates: Template) -> dict[str, Label]:
    """By logical id. A later template's names win."""
    labels: dict[str, Label] = {}
    for template in filter(None, templates):
        description = description_of(template)
        own = description.get("ownResources", ())
        for logical_id, resource in template["Resources"].items():
            kind = resource["Type"]
            labels[logical_id] = _FIXED.get(logical_id) or Label(
                "resource", f"{logical_id} ({kind})", logical_id in own
            )
        for flow, about in description["flows"].items():
            labels[about["logicalId"]] = Label("flow", flow)
            if about["roleLogicalId"]:
                labels[about["roleLogicalId"]] = Label("role", f"of {flow}", False)
            labels[about["logGroupLogicalId"]] = Label("log group", f"of {flow}", False)
            labels[names.logical_id("TimerRole", flow)] = Label("role", f"of {flow}'s timers", False)
        for route in description.get("routes", ()):
            labels[route["logicalId"]] = Label(
                "route", f"{route['method']} {route['path']}", is_written(route)
            )
        for key, queue in description.get("queues", {}).items():
            labels[queue["logicalId"]] = Label("queue", key)
            labels[queue["deadLetterLogicalId"]] = Label("dead-letter queue", f"of {key}", False)
        for flow, schedule in description.get("schedules", {}).items():
            labels[names.logical_id("ScheduleRole", flow)] = Label("schedule", f"of {flow}", False)
            labels[schedule["logicalId"]] = Label("schedule", f"of {flow}")
            labels[names.logical_id("ClockChangeSchedule", flow)] = Label(
                "schedule", f"of {flow} for the nights when the clocks change"
            )
            labels[schedule["deadLetterLogicalId"]] = Label(
                "dead-letter queue", f"of {flow}'s schedule", False
            )
        for keeper in description.get("keepers", ()):
            labels[keeper["logicalId"]] = Label("keeper", "of dead letters")
            labels[keeper["roleLogicalId"]] = Label("keeper", "of dead letters", False)
            labels[keeper["logGroupLogicalId"]] = Label("log group", "of the keeper", False)
            for name in (keeper["scheduleLogicalId"], keeper["scheduleRoleLogicalId"]):
                labels[name] = Label("schedule", "of the keeper", False)
        for subject in description.get("topics", ()):
            labels[topic_id(subject)] = Label("topic", subject)
        for alarm in description.get("alarms", ()):
            labels[alarm_id(alarm["of"], alarm["kind"])] = Label(
                "alarm", f"on {alarm['of']}: {alarm['kind']}"
            )
        labels |= _connections(template, labels)
        labels |= {name: Label(*label) for name, label in description.get("interim", {}).items()}
    return labels


def _connections(template: Template, labels: dict[str, Label]) -> dict[str, Label]:
    """What brings messages to a flow is named after the flow or the queue that it refers to."""
    description, found = description_of(template), {}
    flows = {about["logicalId"]: flow for flow, about in description["flows"].items()}
    queues = description.get("queues", {}).values()
    flows |= {queue["logicalId"]: ", ".join(queue["flows"]) for queue in queues}
    for logical_id, resource in template["Resources"].items():
        kind = _CONNECTIONS.get(resource["Type"])
        if not kind or logical_id in description.get("yourResources", ()):
            continue
        properties = resource.get("Properties", {})
        if kind == "policy":
            # The plan shows what it grants.
            if queue := next((id for id, _ in references(properties.get("Queues")) if id in labels), None):
                found[logical_id] = Label(kind, f"of {labels[queue]}", False)
        elif flow := next((flows[id] for id, _ in references(properties) if flows.get(id)), None):
            found[logical_id] = Label(kind, f"of {flow}", labels[logical_id].is_main)
    return found
