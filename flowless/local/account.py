"""The AWS account of one local world, with the resources that its services need."""

from __future__ import annotations

import itertools
import json
import secrets
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from flowless.compiler import names
from flowless.compiler.needs.state import TABLE_SCHEMA
from flowless.compiler.service import Service
from flowless.local import housekeeping
from flowless.local.moto_server import REGION, moto_server
from flowless.local.queue_store import QueueStore
from flowless.local.routing import outside_targets, queues_in
from flowless.runtime.aws.clients import Aws
from flowless.runtime.queues.limits import RETENTION, SQS_BYTES

if TYPE_CHECKING:
    from flowless.local.overhead import Overhead
    from flowless.runtime.host import Clock

_numbers = itertools.count(1)


class _LocalAws(Aws):
    account_behind: Account

    def client(self, service: str, region: str | None = None, **options: Any) -> Any:
        self.account_behind.load(service)
        return super().client(service, region, **options)


class Account:
    def __init__(
        self, services: Sequence[Service], clock: Clock, on_request: Callable[[], object], overhead: Overhead
    ) -> None:
        """`on_request` is told of each request that may put a message in a queue."""
        self.id = f"{next(_numbers):012}"
        self.clock = clock
        self.bucket_owners: dict[str, tuple[str, str]] = {}
        self.server = moto_server()
        self.queues = QueueStore(self)
        self._on_request = on_request
        self._creators = {
            "dynamodb": self._create_tables,
            "s3": self._create_buckets,
            "sns": self._create_topics,
        }
        self._prepared: set[str] = set()
        self._overhead = overhead
        self._loaded: set[str] = set()
        self._created: set[str] = set()
        self._key = secrets.token_hex(10).upper()
        self.server.tenants[self._key] = self
        login = (self._key, "local")
        self.aws = _LocalAws(
            REGION, self.id, endpoint_url=self.server.url, credentials=login, only_region=True
        )
        self.aws.account_behind = self
        self.replace(services)

    def replace(self, services: Sequence[Service]) -> None:
        """Add what these services need. Whatever exists keeps its contents."""
        with self.server.serving(self):
            self._services = services
            self._prepared.clear()
            self._create_queues()

    def load(self, service: str) -> None:
        """Load the SDK's side of an AWS service and moto's, in no run's time."""
        if service not in self._loaded:
            with self._overhead.uncounted():
                Aws.client(self.aws, service)
                with self.server.serving(self, service):
                    self.prepare(service)
            self._loaded.add(service)

    def prepare(self, service: str) -> None:
        """Each of moto's services takes a while to load, so its resources wait for their first use."""
        if service in self._creators and service not in self._prepared:
            self._prepared.add(service)
            self._creators[service]()
        if service in ("sqs", "sns"):
            self._on_request()

    def tidy(self) -> None:
        with self.server.serving(self):
            housekeeping.tidy(self)

    def close(self) -> None:
        with self.server.serving(self):
            self.server.tenants.pop(self._key, None)
            housekeeping.erase(self)

    def _is_new(self, name: str) -> bool:
        known = name in self._created
        self._created.add(name)
        return not known

    def _create_queues(self) -> None:
        owned = [name for queue in queues_in(self._services) for name in (queue.name, queue.dead_letter_name)]
        for name in filter(
            self._is_new, owned + [target["name"] for target in outside_targets(self._services)]
        ):
            attributes = {"MessageRetentionPeriod": str(RETENTION), "MaximumMessageSize": str(SQS_BYTES)}
            if name.endswith(".fifo"):
                attributes["FifoQueue"] = "true"
            self._call("sqs", "AmazonSQS.CreateQueue", QueueName=name, Attributes=attributes)
            self.queues.stop_counting(name)

    def _create_tables(self) -> None:
        from flowless.local import moto_tables

        moto_tables.install()
        for name in filter(self._is_new, (names.table_name(s.name, s.stage) for s in self._services)):
            self._call("dynamodb", "DynamoDB_20120810.CreateTable", TableName=name, **TABLE_SCHEMA)

    def _create_buckets(self) -> None:
        own = [names.bucket_name(service.name, service.stage) for service in self._services]
        outside = [target["bucket"] for target in outside_targets(self._services) if "bucket" in target]
        for name in filter(self._is_new, own + outside):
            self.server.request(self, "s3", "PUT", "/" + name.format(account=self.id, region=REGION))

    def _create_topics(self) -> None:
        from moto.sns.models import sns_backends

        sns = sns_backends[self.id][REGION]
        for subscription in list(sns.subscriptions):
            sns.unsubscribe(subscription)
        for service in self._services:
            topics = {s: t for f in service.functions.values() for s, t in f.config.get("topics", {}).items()}
            for queue in queues_in([service]):
                if queue.kind == "subscription" and (topic := topics.get(queue.subject)):
                    arn = sns.create_topic(
                        topic["name"], {"FifoTopic": "true"} if "fifo" in topic else {}
                    ).arn
                    subscribed = sns.subscribe(arn, self.queues.arn(queue.name), "sqs")
                    sns.set_subscription_attributes(subscribed.arn, "RawMessageDelivery", "true")

    def _call(self, service: str, target: str, **params: Any) -> None:
        headers = {"X-Amz-Target": target, "Content-Type": "application/x-amz-json-1.0"}
        self.server.request(self, service, "POST", headers=headers, data=json.dumps(params))
