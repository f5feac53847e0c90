"""Looks into a local world's queues from outside its flows, and puts messages there."""

from __future__ import annotations

import uuid
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from flowless.compiler import names
from flowless.compiler.needs.queues import Queue, queues_of
from flowless.compiler.service import Function, Service
from flowless.language.problems import UserError
from flowless.local.routing import feed_of, outside_targets
from flowless.runtime.message import Message
from flowless.runtime.queues import envelope
from flowless.runtime.queues.objects import Bucket
from flowless.runtime.queues.redrive import DeadLetter, read_dead_letter, resent

if TYPE_CHECKING:
    from flowless.local.standin.account import Account
    from flowless.local.world import World

MAX_UNREAD = 1000
"""What a long-lived world keeps in a queue that nothing consumes."""


@dataclass(frozen=True)
class Depth:
    service: str
    subject: str
    """The queue's key."""
    flows: list[str]
    waiting: int = 0
    in_flight: int = 0
    """Running, or waiting for another attempt."""
    delayed: int = 0
    dead: int = 0


def depths(services: Sequence[Service], account: Account | None) -> list[Depth]:
    found = []
    for service in services:
        for key, (queue, *rivals) in queues_of(service).items():
            flows = [each.function.name for each in (queue, *rivals)]
            if account:
                dead = sum(account.queues.counts(queue.dead_letter_name))
                found.append(Depth(service.name, key, flows, *account.queues.counts(queue.name), dead))
            else:
                found.append(Depth(service.name, key, flows))
    return found


def dead_letters(services: Sequence[Service], account: Account) -> list[DeadLetter]:
    found = []
    for queue, letter in _dead_letters(services, account):
        if letter.payload:
            letter.load(bucket_of(queue, account))
        found.append(letter)
    return sorted(found, key=lambda letter: letter.time)


def redrive(
    services: Sequence[Service], account: Account, ids: Iterable[str] | None, overtake: bool, from_start: bool
) -> int:
    wanted = None if ids is None else set(ids)
    chosen = [
        (queue, letter)
        for queue, letter in _dead_letters(services, account)
        if wanted is None or {letter.id, letter.event_id} & wanted
    ]
    for queue, letter in sorted(chosen, key=lambda entry: entry[1].rank):
        resend(letter, queue, queue, account, overtake, from_start)
    return len(chosen)


def resend(
    letter: DeadLetter,
    dead_in: Queue,
    to: Queue,
    account: Account,
    overtake: bool = False,
    from_start: bool = False,
) -> None:
    if letter.objects:
        letter.renew_objects(bucket_of(to, account), set())
    params = resent(letter, to.fifo, overtake, from_start)
    if to.fifo and not letter.group:
        params["MessageGroupId"] = "all"
    account.aws.client("sqs").send_message(QueueUrl=account.aws.queue_url(to.name), **params)
    account.queues.delete(dead_in.dead_letter_name, {letter.received["MessageId"]})


def send(world: World, function: Function, body: Any, vars: dict[str, Any], group: str) -> None:
    if feed := feed_of(function):
        feed(world, function, body, vars)
        return
    queue = function.needs.queues.source
    if queue is None:
        raise UserError(f'flow "{function.name}" has no source that takes messages')
    host, id = world.host(function), uuid.uuid4().hex
    params: dict[str, Any] = {"QueueUrl": world.aws.queue_url(queue.name)}
    if queue.arn:
        params["MessageBody"] = envelope.queue_json(body)
    else:
        params["MessageBody"] = envelope.pack_here(id, Message(host, body, vars), {})
        params["MessageAttributes"] = envelope.ATTRIBUTES
    if queue.fifo:
        params.update(MessageGroupId="all" if queue.strict else group, MessageDeduplicationId=id)
    world.pump.prefer(function)
    world.aws.client("sqs").send_message(**params)


def trim(services: Sequence[Service], account: Account) -> None:
    consumed = {queue.name for queue in _each_queue(services)}
    outside = {target["name"] for target in outside_targets(services)} - consumed
    for name in outside | {queue.dead_letter_name for queue in _each_queue(services)}:
        account.queues.trim(name, MAX_UNREAD)


def _each_queue(services: Sequence[Service]) -> Iterator[Queue]:
    return (consumers[0] for service in services for consumers in queues_of(service).values())


def _dead_letters(services: Sequence[Service], account: Account) -> Iterator[tuple[Queue, DeadLetter]]:
    for queue in _each_queue(services):
        for message in account.queues.peek(queue.dead_letter_name):
            yield queue, read_dead_letter(queue.key, queue.function.name, message)


def bucket_of(queue: Queue, account: Account) -> Bucket:
    service = queue.function.service
    name = names.bucket_name(service.name, service.stage)
    return Bucket(account.aws, name, account.id, account.aws.region)
