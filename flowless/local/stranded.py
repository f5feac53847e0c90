"""The data guards, for a local world whose service is about to be replaced."""

from __future__ import annotations

from flowless.compiler import names
from flowless.compiler.edits.effects import effects_of
from flowless.compiler.edits.outline import outline_of
from flowless.compiler.edits.stores import Stores
from flowless.compiler.needs.queues import queues_of
from flowless.compiler.service import Service
from flowless.language.problems import counted
from flowless.local.standin.account import Account
from flowless.runtime.queues.objects import Bucket


def stores_of(service: Service, account: Account) -> Stores:
    has_table = any(function.needs.state.table for function in service.functions.values())
    table = names.table_name(service.name, service.stage) if has_table else None
    name = names.bucket_name(service.name, service.stage)
    bucket = Bucket(account.aws, name, account.id, account.aws.region)
    return Stores(
        account.aws,
        table,
        lambda queue: sum(account.queues.counts(queue)),
        bucket,
        account.aws.queue_url,
        account.clock.time,
    )


def stranded(old: Service, new: Service, account: Account) -> list[str]:
    """The new service must have inherited its keys."""
    stores = stores_of(old, account)
    effects, depth = effects_of(outline_of(old), outline_of(new), stores), stores.depth
    found = [f"{each}; {each.remedy}" for each in effects.stranded]
    kept = {queue.name for queue, *_ in queues_of(new).values()}
    for key, (queue, *_) in queues_of(old).items():
        if queue.name not in kept and (held := depth(queue.name) + depth(queue.dead_letter_name)):
            found.append(
                f"queue {key} is removed, and it and its dead letters hold {counted(held, 'message')}"
            )
    return found
