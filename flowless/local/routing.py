"""Points a function's remote subjects at this machine, where all services share one account."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from pkgutil import resolve_name

from flowless.compiler import names
from flowless.compiler.needs.queues import CHANNELS, Queue
from flowless.compiler.service import Function, Service
from flowless.runtime.config import Config, Target


def queues_in(services: Sequence[Service]) -> Iterator[Queue]:
    for service in services:
        for function in service.functions.values():
            yield from function.needs.queues.consumes


def subscriptions_of(function: Function) -> list[Queue]:
    """The queues of its `queue` or `events` source."""
    return [queue for queue in function.needs.queues.consumes if queue.kind in CHANNELS]


def feed_of(function: Function) -> Callable[..., None] | None:
    feed = function.flow.source.definition.feed if function.flow.source else None
    return resolve_name(feed) if isinstance(feed, str) else feed


def takes_messages(function: Function) -> bool:
    """Whether `World.send` can bring it one through its source."""
    return bool(subscriptions_of(function) or feed_of(function))


def local_config(function: Function, services: Sequence[Service]) -> Config:
    targets = function.config.get("subjects", {})
    local = {subject: _local_target(function, subject, targets[subject], services) for subject in targets}
    return {**function.config, "subjects": local}


def outside_targets(services: Sequence[Service]) -> Iterator[Target]:
    """The queues that are sent to, and belong to no service that runs here."""
    here = {service.name for service in services}
    for service in services:
        for function in service.functions.values():
            for target in function.config.get("subjects", {}).values():
                if "plain" in target or target.get("service", service.name) not in here:
                    yield target


def _local_target(sender: Function, subject: str, target: Target, services: Sequence[Service]) -> Target:
    local = {key: value for key, value in target.items() if key not in ("account", "region")}
    consumer = next((service for service in services if service.name == target.get("service")), None)
    if consumer:
        entry = consumer.files.queues.get(subject)
        allowed = [each.service in (None, sender.service.name) for each in entry.allow] if entry else []
        name = names.queue_name(consumer.name, consumer.stage, subject, fifo="fifo" in target)
        # Without its grant, a send to another account fails here as it would on AWS.
        local["name"] = name if any(allowed) or "account" not in target else "not-allowed"
        local["bucket"] = names.bucket_name(consumer.name, consumer.stage)
    return local
