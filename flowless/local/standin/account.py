"""The AWS account of one local world, with the resources that its services need."""

from __future__ import annotations

import itertools
import secrets
import threading
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from flowless.compiler import names
from flowless.compiler.needs.state import TABLE_SCHEMA
from flowless.compiler.own_clients import REGION
from flowless.compiler.service import Service
from flowless.local.clients import Call, LocalAws
from flowless.local.routing import outside_targets, queues_in
from flowless.local.standin import housekeeping, shortcut
from flowless.local.standin.isolation import accounts, acting_as
from flowless.local.standin.queues import QueueStore
from flowless.local.standin.server import SERVER

if TYPE_CHECKING:
    from flowless.local.world import World

Json = dict[str, Any]

_numbers = itertools.count(1)


class _AccountAws(LocalAws):
    def __init__(self, account: Account, key: str) -> None:
        super().__init__(REGION, account.id, SERVER.url, (key, "local"))
        self._account = account

    def region_for(self, region: str | None) -> str:
        return self.region

    def client(self, service: str, region: str | None = None, **options: Any) -> Any:
        make = partial(super().client, service, region, **options)
        self._account.load(f"the client of {service}", make)
        return make()

    def answer(self, call: Call, over_http: Callable[[], Json]) -> Json:
        return self._account.answer(call, over_http)


class Account:
    def __init__(self, world: World) -> None:
        self.id = f"{next(_numbers):012}"
        self.clock = world.clock
        self.bucket_owners: dict[str, tuple[str, str]] = {}
        """Its own register of bucket names, which moto would share among all accounts."""
        self.queues = QueueStore(self)
        self._world = world
        self._loaded: set[str] = set()
        self._created: set[str] = set()
        self._setup, self._setup_lock = threading.local(), threading.RLock()
        self._key = secrets.token_hex(10).upper()
        with acting_as(self):
            accounts[self._key] = self
        self.aws = _AccountAws(self, self._key)
        self.replace(world.services)

    def replace(self, services: Sequence[Service]) -> None:
        """Add what these services need. Whatever exists keeps its contents."""
        with acting_as(self):
            self._services = services
            self._loaded.clear()
            self._create_queues()
            configs = (function.config for service in services for function in service.functions.values())
            self._timers = tuple(config["timers"]["prefix"] for config in configs if "timers" in config)

    def owns(self, name: str) -> bool:
        """Whether this is one of the services' own resources."""
        return name in self._created

    def answer(self, call: Call, over_http: Callable[[], Json]) -> Json:
        # moto and the SDK's pool would be left locked, or half changed, by a timeout in their midst.
        with self._world.watchdog.shield:
            self.prepare(call.service)
            if call.service == "scheduler" and call.params.get("Name", "").startswith(self._timers):
                return self.queues.answer_scheduler(call.operation, call.params)
            result = shortcut.answer(self, call)
            if result is None:
                self.load("the server", SERVER.start)
                result = over_http()
            if call.service in ("sqs", "sns"):
                self._world.activity.set()
            return result

    def admit(self, service: str) -> tuple[str, str]:
        """The URL and the access key for a client that users' own code made."""
        self.prepare(service)
        self.load("the server", SERVER.start)
        return SERVER.url, self._key

    def prepare(self, service: str) -> None:
        """Each of moto's services takes a while to load, so its resources wait for their first use."""
        # A plan's setup makes calls of its own.
        if not getattr(self._setup, service, False):
            self.load(service, partial(self._create_resources, service))

    def load(self, name: str, step: Callable[[], object]) -> None:
        """Take a slow step once, in no run's time."""
        if name not in self._loaded:
            with self._world.overhead.uncounted():
                services = self._services
                step()
                with acting_as(self):
                    if services is self._services:
                        self._loaded.add(name)

    def tidy(self) -> None:
        with acting_as(self):
            housekeeping.tidy(self)

    def close(self) -> None:
        with acting_as(self):
            accounts.pop(self._key, None)
            housekeeping.erase(self)

    def _is_new(self, name: str) -> bool:
        known = name in self._created
        self._created.add(name)
        return not known

    def _create_resources(self, service: str) -> None:
        creators = {"dynamodb": self._create_tables, "s3": self._create_buckets, "sns": self._create_topics}
        if service in creators:
            with acting_as(self, service):
                creators[service]()
        needs = (function.needs for each in self._services for function in each.functions.values())
        if steps := [step for each in needs for name, step in each.local_setup if name == service]:
            client = self.aws.client(service)
            with self._setup_lock:
                setattr(self._setup, service, True)
                try:
                    for step in steps:
                        step(client)
                finally:
                    delattr(self._setup, service)

    def _create_queues(self) -> None:
        owned = [name for queue in queues_in(self._services) for name in (queue.name, queue.dead_letter_name)]
        outside = [target["name"] for target in outside_targets(self._services)]
        for name in filter(self._is_new, owned + outside):
            self.queues.create(name)

    def _create_tables(self) -> None:
        from flowless.local.standin import tables

        tables.install()
        for name in filter(self._is_new, (names.table_name(s.name, s.stage) for s in self._services)):
            shortcut.handle(self, "dynamodb", "create_table", {"TableName": name, **TABLE_SCHEMA})

    def _create_buckets(self) -> None:
        from moto.s3.models import s3_backends

        own = [names.bucket_name(service.name, service.stage) for service in self._services]
        outside = [target["bucket"] for target in outside_targets(self._services) if "bucket" in target]
        for name in filter(self._is_new, own + outside):
            s3_backends[self.id]["aws"].create_bucket(name.format(account=self.id, region=REGION), REGION)

    def _create_topics(self) -> None:
        from moto.sns.models import sns_backends

        sns = sns_backends[self.id][REGION]
        for subscription in list(sns.subscriptions):
            sns.unsubscribe(subscription)
        for service in self._services:
            topics = {s: t for f in service.functions.values() for s, t in f.config.get("topics", {}).items()}
            for queue in queues_in([service]):
                if queue.kind == "subscription" and (topic := topics.get(queue.subject)):
                    attributes = {"FifoTopic": "true"} if "fifo" in topic else {}
                    arn = sns.create_topic(topic["name"], attributes).arn
                    self._created.add(arn)
                    subscribed = sns.subscribe(arn, self.queues.arn(queue.name), "sqs")
                    sns.set_subscription_attributes(subscribed.arn, "RawMessageDelivery", "true")
