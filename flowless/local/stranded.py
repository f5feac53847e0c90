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


def stranded(old: Service, new: Service, account: Account) -> list[str]:
    """The new service must have inherited its keys."""

    def depth(queue: str) -> int:
        return sum(account.queues.counts(queue))

    has_table = any(function.needs.state.table for function in old.functions.values())
    stores = Stores(account.aws.client, names.table_name(old.name, old.stage) if has_table else None, depth)
    effects = effects_of(outline_of(old), outline_of(new), stores)
    found = [f"{each}; {each.remedy}" for each in effects.stranded]
    kept = {queue.name for queue, *_ in queues_of(new).values()}
    for key, (queue, *_) in queues_of(old).items():
        if queue.name not in kept and (held := depth(queue.name) + depth(queue.dead_letter_name)):
            found.append(
                f"queue {key} is removed, and it and its dead letters hold {counted(held, 'message')}"
            )
    return found
