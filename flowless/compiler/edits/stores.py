"""Counts the messages that wait in a service's table and queues, on AWS or on this machine."""

from __future__ import annotations

import json
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple
from uuid import uuid4

from boto3.dynamodb.types import TypeDeserializer

from flowless.compiler.waits import Key
from flowless.runtime.queues import envelope
from flowless.runtime.queues.limits import INBOX
from flowless.runtime.queues.objects import Bucket
from flowless.runtime.state import version1
from flowless.runtime.state.table import Table

Item = dict[str, Any]

MOST_PAGES = 200
"""Of a megabyte each. A longer scan would take many minutes."""
_KEYS_A_CALL = 100


class Checkpoint(NamedTuple):
    queue: str
    at: tuple[Any, ...]
    """The keys of its wait. For flowless 0.2's, a top-level block's label, and which of how many it is."""
    is_dead: bool


@dataclass(eq=False)
class Stores:
    aws: Any
    """Its `client(service)` gives the SDK's client."""
    table: str | None
    depth: Callable[[str], int]
    """Gives the number of messages in the queue of that name."""
    bucket: Bucket | None = None
    queue_url: Callable[[str], str] = str
    now: Callable[[], float] = time.time

    @cached_property
    def checkpoints(self) -> list[Checkpoint] | None:
        """None if the table is too large to look through."""
        found: list[Checkpoint] = []
        if not self.table:
            return found
        scan = self.aws.client("dynamodb").get_paginator("scan")
        pages = scan.paginate(
            TableName=self.table,
            ConsistentRead=True,
            FilterExpression="begins_with(pk, :inbox) AND attribute_not_exists(#done)",
            ExpressionAttributeNames={"#done": "done"},
            ExpressionAttributeValues={":inbox": {"S": INBOX}},
        )
        for number, page in enumerate(pages, 1):
            if number == MOST_PAGES and "LastEvaluatedKey" in page:
                return None
            found += filter(None, (_checkpoint_in(_plain(item)) for item in page["Items"]))
        return found

    @property
    def items(self) -> Table:
        assert self.table
        return Table(self.aws, self.table)

    def get_all(self, keys: Iterable[Key], attributes: Iterable[str]) -> Iterator[Item]:
        """Those that exist, in any order."""
        names, rest = {f"#{name}": name for name in attributes}, iter(keys)
        asked = {"ProjectionExpression": ", ".join(names), "ExpressionAttributeNames": names}
        while batch := [{"pk": {"S": pk}, "sk": {"S": sk}} for pk, sk in islice(rest, _KEYS_A_CALL)]:
            left = {self.table: {**asked, "Keys": batch, "ConsistentRead": True}}
            # Each call reads at least one item, or else fails.
            while left:
                answer = self.aws.client("dynamodb").batch_get_item(RequestItems=left)
                yield from map(_plain, answer["Responses"].get(self.table, []))
                left = answer.get("UnprocessedKeys")

    def send_task(self, queue: str, kind: str, data: Item) -> None:
        """To a flow's internal queue, for the handler of that kind, which may get it twice."""
        content: Item = {"body": None, "raw": False, "vars": {}}
        head = {"v": envelope.VERSION, "id": uuid4().hex, "correlationID": ""}
        body = envelope.queue_json(
            {**head, "sys": {"kind": kind, "data": data, "repeatable": True}, "message": content}
        )
        self.aws.client("sqs").send_message(
            QueueUrl=self.queue_url(queue), MessageBody=body, MessageAttributes=envelope.ATTRIBUTES
        )

    def query(self, partition: str, prefix: str, most: int = 0) -> list[Item]:
        return self.items.query(partition, prefix, most) if self.table else []


def _plain(item: Item) -> Item:
    return {name: TypeDeserializer().deserialize(value) for name, value in item.items()}


def _checkpoint_in(item: Item) -> Checkpoint | None:
    queue = item["pk"].removeprefix(INBOX).partition("#")[0]
    if "at" in item:
        return Checkpoint(queue, tuple(map(tuple, json.loads(item["at"]))), "buried" in item)
    deferral = version1.deferral_in(item)
    return Checkpoint(queue, tuple(deferral["block"]), "buried" in item) if deferral else None
