"""The plans of the `sns` source and of `sns-publish`."""

from __future__ import annotations

import re
from dataclasses import replace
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
    Struct,
    outside,
    plan_record_decoder,
)

TOPIC = ResourceType("topic", "sns", "", r"[A-Za-z0-9_-]{1,256}(\.fifo)?")
_SCOPES = {"attributes": "MessageAttributes", "body": "MessageBody"}
_MOST_KEYS = 5
_ATTRIBUTE = r"(?!(?i:aws|amazon)\.)(?=.{1,256}$)[A-Za-z0-9_-]+(\.[A-Za-z0-9_-]+)*"


def plan_source(
    site: Site,
    *,
    topic: str,
    filter: dict[str, Any] | None,
    filter_on: str,
    region: str,
    format_options: Struct | None,
) -> None:
    found = _topic_of(site, topic)
    queue = subscriber_queue(site, bool(found and _is_fifo(found)))
    site.needs.guarded.update(attributes="headers", batchVars="headers")
    plan_record_decoder(site, "the message")
    if (options := format_options) and options.charset:
        site.problem("an SNS message is Unicode text, so it has no charset", "formatOptions", "charset")
    filtering = {}
    if filter is not None:
        filtering["FilterPolicy"] = pattern_text(site, filter, "filter")
        filtering["FilterPolicyScope"] = _SCOPES[filter_on]
        if len(filter) > _MOST_KEYS:
            site.problem(f"SNS filters on {_MOST_KEYS} keys at most", "filter")
        if filter_on == "attributes" and any(isinstance(value, dict) for value in filter.values()):
            site.problem("attributes are not nested; to look into the message, add filterOn: body", "filter")
    elif "filter_on" in site.settings.given:
        site.problem('"filterOn" needs a "filter"', "filterOn")
    if not found:
        return
    # Not raw delivery, which drops a message with over ten attributes, and hides the message's id.
    properties = {"TopicArn": found.arn, "Protocol": "sqs", "Endpoint": arn_of(queue.logical_id), **filtering}
    if region:
        # SNS takes no dead-letter queue in another region than the topic's.
        properties["Region"] = region
    else:
        properties["RedrivePolicy"] = {"deadLetterTargetArn": arn_of(queue.dead_letter_id)}
    after = admit(site, queue, "sns", found.arn)
    queue.entrances.append(
        site.resource("Subscription", "AWS::SNS::Subscription", properties, of=queue.logical_id, after=after)
    )
    site.before_deploy(partial(_check_source, found))
    site.locally("sns", partial(_subscribe, found, queue, filtering))


def plan_publish(
    site: Site, *, topic: str, attributes: dict[str, Expression] | None, group_id: Expression | None
) -> None:
    for name in attributes or ():
        if not re.fullmatch(_ATTRIBUTE, name):
            text = 'a name has letters, digits, _, - and single dots, and cannot start with "AWS."'
            site.problem(text, "attributes", name)
    if not (found := _topic_of(site, topic)):
        return
    if _is_fifo(found) and not group_id:
        site.problem('this is a FIFO topic, so the block needs a "groupId"', "topic")
    own = site.function.flow.source
    is_subscriber = own and own.type == "sns" and own.settings.is_valid and own.settings.topic == topic
    if own and is_subscriber and not own.settings.filter:
        site.warn(f'"{site.function.name}" takes every message of this topic, so it could run for ever')
    site.provide(topic=found.template, local_name=found.local_name)
    site.count_calls("sns:Publish")
    site.grant(["sns:Publish"], [found.arn])
    site.needs.queues.outside_subjects.add(found.local_name)
    site.before_deploy(partial(_check_publish, found))
    site.locally("sns", partial(_make_topic, found))


def _topic_of(site: Site, topic: str) -> Outside | None:
    found = outside(site, TOPIC, "topic", topic)
    if not (found and site.settings.fifo) or _is_fifo(found):
        return found
    if not site.service.files.env.references.are_in(topic):
        site.problem("the name of a FIFO topic ends in .fifo", "fifo")
    return replace(found, local_name=f"{found.local_name}.fifo")


def _is_fifo(topic: Outside) -> bool:
    return topic.local_name.endswith(".fifo")


def _check_source(topic: Outside, site: Site, account: Account) -> None:
    region = topic.region_in(account)
    if region != (site.settings.region or account.region):
        site.problem(f"this topic is in {region}, so the source needs region: {region}", "topic")
        return
    if site.settings.region == account.region:
        site.warn(
            "this is the stack's own region; leave it out, so that SNS has a dead-letter queue", "region"
        )
    _attributes_of(topic, site, account)


def _check_publish(topic: Outside, site: Site, account: Account) -> None:
    key = _attributes_of(topic, site, account).get("KmsMasterKeyId")
    topic.check_key(site, key, "kms:GenerateDataKey and kms:Decrypt")


def _attributes_of(topic: Outside, site: Site, account: Account) -> dict[str, str]:
    with topic.reporting_absence(site, account):
        sns = account.client("sns", topic.region_in(account))
        return dict(sns.get_topic_attributes(TopicArn=topic.arn_in(account))["Attributes"])
    return {}


def _make_topic(topic: Outside, sns: Any) -> str:
    attributes = {"FifoTopic": "true"} if _is_fifo(topic) else {}
    return str(sns.create_topic(Name=topic.local_name, Attributes=attributes)["TopicArn"])


def _subscribe(topic: Outside, queue: Queue, filtering: dict[str, str], sns: Any) -> None:
    arn = _make_topic(topic, sns)
    endpoint = f"{arn.rpartition(':')[0].replace(':sns:', ':sqs:')}:{queue.name}"
    # moto judges a policy by the scope that it already has.
    sns.subscribe(
        TopicArn=arn, Protocol="sqs", Endpoint=endpoint, Attributes=dict(reversed(filtering.items()))
    )
