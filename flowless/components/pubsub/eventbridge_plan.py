"""The plans of the `eventbridge` source and of `eventbridge-publish`."""

from __future__ import annotations

from functools import partial
from typing import Any

from flowless.components.pubsub.plan import admit, arn_of, pattern_text, subscriber_queue
from flowless.plugin.planning import (
    Account,
    Expression,
    Outside,
    Queue,
    ResourceType,
    Site,
    in_stack,
    names,
    outside,
    unknown,
)

BUS = ResourceType("bus", "events", "event-bus/", r"[A-Za-z0-9_./-]{1,256}")
_FIELDS = ("account", "detail", "detail-type", "id", "region", "replay-name", "resources", "source", "time")
_LONGEST_PATTERN = 4096


def plan_source(site: Site, *, bus: str, pattern: dict[str, Any]) -> None:
    queue, text = subscriber_queue(site), pattern_text(site, pattern, "pattern")
    for field in pattern.keys() - {*_FIELDS, "version", "$or"}:
        # AWS would take it, and no event would ever match.
        advice = 'your own fields go under "detail"'
        site.problem(f"{unknown('field of an event', field, _FIELDS)} ({advice})", "pattern", field)
    if len(text) > _LONGEST_PATTERN:
        site.problem(f"as JSON, a pattern has {_LONGEST_PATTERN:,} characters at most", "pattern")
    if not (found := outside(site, BUS, "bus", bus)):
        return
    # A rule cannot move to another bus. The policies admit its successor too, so no event falls between.
    stem = names.readable_name(site.service.name, site.service.stage, queue.subscription, limit=55)
    name = f"{stem}-{names.digest(found.name)}"
    rules = in_stack(f"arn:{{partition}}:events:{{region}}:{{account}}:rule/*{stem}-*")
    target = {
        "Id": "flow",
        "Arn": arn_of(queue.logical_id),
        "DeadLetterConfig": {"Arn": arn_of(queue.dead_letter_id)},
    }
    properties = {"Name": name, "EventBusName": found.name, "EventPattern": text, "Targets": [target]}
    after = admit(site, queue, "events", rules)
    queue.entrances.append(site.resource("Rule", "AWS::Events::Rule", properties, of=name, after=after))
    site.before_deploy(partial(_check_source, found))
    site.locally("events", partial(_make_rule, found, queue, name, text))


def plan_publish(site: Site, *, bus: str, source: Expression, detail_type: Expression) -> None:
    if not (found := outside(site, BUS, "bus", bus)):
        return
    if source.is_constant and str(source.constant).startswith("aws."):
        site.problem('only AWS\'s own events have a source that starts with "aws."', "source")
    own = site.function.flow.source
    if own and own.type == "eventbridge" and own.settings.is_valid and own.settings.bus == bus:
        fields = {"source": source, "detail-type": detail_type}
        if all(
            name in fields and fields[name].is_constant and fields[name].constant in values
            for name, values in own.settings.pattern.items()
            if isinstance(values, list) or name == "detail"
        ):
            site.warn(f'this event matches the pattern of "{site.function.name}", which could run for ever')
    site.provide(bus=found.template, local_name=found.local_name)
    site.count_calls("events:PutEvents")
    site.grant(["events:PutEvents"], [found.arn])
    site.needs.queues.outside_subjects.add(found.local_name)
    site.before_deploy(partial(_check_exists, found))
    site.locally("events", partial(_make_bus, found))


def _check_source(bus: Outside, site: Site, account: Account) -> None:
    if (bus.owner_in(account), bus.region_in(account)) == (account.id, account.region):
        _check_exists(bus, site, account)
    else:
        text = f"a rule's bus must be in account {account.id} and in {account.region}"
        site.problem(f"{text}; have this bus forward its events to one here, and name that", "bus")


def _check_exists(bus: Outside, site: Site, account: Account) -> None:
    """EventBridge accepts an event for a bus that does not exist, and drops it."""
    name = bus.name if bus.owner_in(account) == account.id else bus.arn_in(account)
    with bus.reporting_absence(site, account):
        account.client("events", bus.region_in(account)).describe_event_bus(Name=name)


def _make_bus(bus: Outside, events: Any) -> None:
    if bus.local_name not in [each["Name"] for each in events.list_event_buses()["EventBuses"]]:
        events.create_event_bus(Name=bus.local_name)


def _make_rule(bus: Outside, queue: Queue, name: str, pattern: str, events: Any) -> None:
    _make_bus(bus, events)
    rule = events.put_rule(Name=name, EventBusName=bus.local_name, EventPattern=pattern)["RuleArn"]
    target = {"Id": "flow", "Arn": f"{rule.partition(':rule/')[0].replace(':events:', ':sqs:')}:{queue.name}"}
    # Without this, moto leaves out the account, and takes a text such as "<id>" in the detail for a variable.
    whole = {"InputPathsMap": {"unused": "$.id"}, "InputTemplate": "<aws.events.event.json>"}
    events.put_targets(
        Rule=name, EventBusName=bus.local_name, Targets=[{**target, "InputTransformer": whole}]
    )
