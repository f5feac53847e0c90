"""A temporary queue on an events topic. Its tags let a later command remove it, should this one be killed."""

from __future__ import annotations

import json
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from botocore.exceptions import ClientError

from flowless.aws.account import Account
from flowless.compiler.policies import delivery_policy
from flowless.runtime.aws.clients import region_of
from flowless.runtime.queues.limits import SQS_BATCH

PREFIX = "flowless-trace-"
TOPIC_TAG, ALIVE_TAG = "flowless:topic", "flowless:alive"

_HEARTBEAT = 30
_ABANDONED_AFTER = 300
_RETENTION = 300


class Tap:
    def __init__(self, account: Account, topic: str, services: Iterable[str]) -> None:
        self.account = account
        self._topic = topic
        self._services = sorted(services)
        self._name = f"{PREFIX}{uuid.uuid4().hex}"
        self._url = ""
        self._subscription = ""
        self._last_heartbeat = time.time()

    def open(self) -> None:
        """Call `close` even if this fails or is interrupted."""
        account = self.account
        arn = _queue_arn(account, self._topic, self._name)
        self._url = account.client("sqs").create_queue(
            QueueName=self._name,
            Attributes={
                "MessageRetentionPeriod": str(_RETENTION),
                "Policy": json.dumps(delivery_policy("sns", self._topic, arn)),
            },
            tags={TOPIC_TAG: self._topic, ALIVE_TAG: str(int(self._last_heartbeat))},
        )["QueueUrl"]
        wanted = {"kind": ["proc.start", "proc.finish"], "rs": self._services}
        self._subscription = _sns(account, self._topic).subscribe(
            TopicArn=self._topic,
            Protocol="sqs",
            Endpoint=arn,
            Attributes={"RawMessageDelivery": "true", "FilterPolicy": json.dumps(wanted)},
            ReturnSubscriptionArn=True,
        )["SubscriptionArn"]

    def receive(self) -> Iterator[tuple[str, Any]]:
        """What arrives within a second, as the service and the event's text."""
        sqs = self.account.client("sqs")
        if time.time() > self._last_heartbeat + _HEARTBEAT:
            self._last_heartbeat = time.time()
            sqs.tag_queue(QueueUrl=self._url, Tags={ALIVE_TAG: str(int(self._last_heartbeat))})
        messages = sqs.receive_message(
            QueueUrl=self._url,
            MaxNumberOfMessages=SQS_BATCH,
            WaitTimeSeconds=1,
            MessageAttributeNames=["rs"],
            # Each stays hidden until it expires, which spares deleting it.
            VisibilityTimeout=2 * _RETENTION,
        ).get("Messages", [])
        for message in messages:
            yield message.get("MessageAttributes", {}).get("rs", {}).get("StringValue", ""), message["Body"]

    def close(self) -> None:
        sqs = self.account.client("sqs")
        with suppress(sqs.exceptions.QueueDoesNotExist):
            # A call that was interrupted may have taken effect all the same.
            url = self._url or sqs.get_queue_url(QueueName=self._name)["QueueUrl"]
            if self._subscription:
                _unsubscribe(self.account, self._topic, self._subscription)
            elif self._url:
                # Whoever may not list the topic's subscriptions has hardly made one.
                with suppress(_sns(self.account, self._topic).exceptions.AuthorizationErrorException):
                    _unsubscribe_queue(self.account, self._topic, self._name)
            sqs.delete_queue(QueueUrl=url)


def sweep(account: Account) -> int:
    """Remove the taps whose command has given no sign of life for five minutes. Gives their number."""
    sqs, swept = account.client("sqs"), 0
    # Without a page size, SQS gives no token and stops at 1,000.
    listing = {"QueueNamePrefix": PREFIX, "PaginationConfig": {"PageSize": 1000}}
    for url in list(account.pages("sqs", "list_queues", "QueueUrls", **listing)):
        # It may be gone by now, or on a topic that only a colleague may touch.
        with suppress(ClientError):
            tags = sqs.list_queue_tags(QueueUrl=url).get("Tags", {})
            alive = tags.get(ALIVE_TAG, "")
            if TOPIC_TAG in tags and alive.isdecimal() and int(alive) < time.time() - _ABANDONED_AFTER:
                # The queue goes last: it is the only record of the subscription.
                _unsubscribe_queue(account, tags[TOPIC_TAG], url.rpartition("/")[2])
                sqs.delete_queue(QueueUrl=url)
                swept += 1
    return swept


def _queue_arn(account: Account, topic: str, name: str) -> str:
    return f"arn:{topic.split(':')[1]}:sqs:{account.region}:{account.id}:{name}"


def _sns(account: Account, topic: str) -> Any:
    return account.client("sns", region_of(topic))


def _unsubscribe(account: Account, topic: str, subscription: str) -> None:
    sns = _sns(account, topic)
    with suppress(sns.exceptions.NotFoundException):
        sns.unsubscribe(SubscriptionArn=subscription)


def _unsubscribe_queue(account: Account, topic: str, name: str) -> None:
    sns, arn = _sns(account, topic), _queue_arn(account, topic, name)
    with suppress(sns.exceptions.NotFoundException):
        for page in sns.get_paginator("list_subscriptions_by_topic").paginate(TopicArn=topic):
            for subscription in page["Subscriptions"]:
                if subscription["Endpoint"] == arn:
                    _unsubscribe(account, topic, subscription["SubscriptionArn"])
