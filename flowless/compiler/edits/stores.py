"""Counts the messages that wait in a service's table and queues, on AWS or on this machine."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

from boto3.dynamodb.types import TypeDeserializer

from flowless.compiler.waits import Key
from flowless.components.paging import cursors
from flowless.runtime.queues.limits import INBOX
from flowless.runtime.state import version1
from flowless.runtime.state.table import key_text

Item = dict[str, Any]

MOST_PAGES = 200
"""Of a megabyte each. A longer scan would take many minutes."""
_KEYS_A_CALL = 100
_HEAD = ("count", "deadline", "size", "span", "of", "opened")


class Checkpoint(NamedTuple):
    queue: str
    at: tuple[Any, ...]
    """The keys of its wait. For flowless 0.2's, a top-level block's label, and which of how many it is."""
    is_dead: bool


@dataclass
class Stores:
    client: Callable[[str], Any]
    """Gives the SDK's client of a service."""
    table: str | None
    depth: Callable[[str], int]
    """Gives the number of messages in the queue of that name."""

    @cached_property
    def checkpoints(self) -> list[Checkpoint] | None:
        """None if the table is too large to look through."""
        found: list[Checkpoint] = []
        pages = self._pages(
            "scan",
            FilterExpression="begins_with(pk, :inbox) AND attribute_not_exists(#done)",
            ExpressionAttributeNames={"#done": "done"},
            ExpressionAttributeValues={":inbox": {"S": INBOX}},
        )
        for number, page in enumerate(pages, 1):
            if number == MOST_PAGES and "LastEvaluatedKey" in page:
                return None
            found += filter(None, (_checkpoint_in(_plain(item)) for item in page["Items"]))
        return found

    def open_groups(self, key: Key, most: int | None = None) -> list[Item]:
        """The heads of an aggregate's open groups, oldest first."""
        entries = islice(self._query(f"group#roster#{key_text(*key)}", "open#"), most)
        heads = []
        while keys := [{"pk": it["group"], "sk": it["head"]} for it in islice(entries, _KEYS_A_CALL)]:
            names = {f"#{name}": name for name in _HEAD}
            asked = {
                "Keys": keys,
                "ProjectionExpression": ", ".join(names),
                "ExpressionAttributeNames": names,
            }
            left = {self.table: {**asked, "ConsistentRead": True}}
            # Each call reads at least one item, or else fails.
            while left:
                answer = self.client("dynamodb").batch_get_item(RequestItems=left)
                heads += answer["Responses"].get(self.table, [])
                left = answer.get("UnprocessedKeys")
        return sorted(map(_plain, heads), key=lambda head: head["opened"])

    def unfinished_cursors(self, key: Key) -> int:
        # Without its hash, the start of a sort key is the same for all of a block's cursors.
        prefix = f"key#{key_text(key[1], '').rpartition('#')[0]}"
        return sum("cursor" in item for item in self._query(cursors.partition_of(key[0]), prefix))

    def _query(self, partition: str, prefix: str) -> Iterator[Item]:
        pages = self._pages(
            "query",
            KeyConditionExpression="pk = :pk AND begins_with(sk, :prefix)",
            ExpressionAttributeValues={":pk": {"S": partition}, ":prefix": {"S": prefix}},
        )
        return (item for page in pages for item in page["Items"])

    def _pages(self, operation: str, **request: Any) -> Iterator[dict[str, Any]]:
        if self.table:
            paginator = self.client("dynamodb").get_paginator(operation)
            yield from paginator.paginate(TableName=self.table, ConsistentRead=True, **request)


def _plain(item: Item) -> Item:
    return {name: TypeDeserializer().deserialize(value) for name, value in item.items()}


def _checkpoint_in(item: Item) -> Checkpoint | None:
    queue = item["pk"].removeprefix(INBOX).partition("#")[0]
    if "at" in item:
        return Checkpoint(queue, tuple(map(tuple, json.loads(item["at"]))), "buried" in item)
    deferral = version1.deferral_in(item)
    return Checkpoint(queue, tuple(deferral["block"]), "buried" in item) if deferral else None
