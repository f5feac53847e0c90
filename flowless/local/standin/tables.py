"""Keeps moto's DynamoDB quick, with the same results.

moto copies the whole table for each write of a transaction, and sorts it for each query, so joining n
messages would take n² time. Here its own code runs on a table of just the items that the call can touch.
"""

from __future__ import annotations

import copy
from collections import defaultdict
from functools import cache, lru_cache
from operator import attrgetter
from typing import Any

from moto.dynamodb.models import DynamoDBBackend
from moto.dynamodb.models.table import Table
from moto.dynamodb.parsing.expressions import UpdateExpressionParser  # type: ignore[attr-defined]
from moto.dynamodb.parsing.validators import ActionCountValidator

_transact, _query = DynamoDBBackend.transact_write_items, Table.query


@cache
def install() -> None:
    for owner, name, method in (
        (DynamoDBBackend, "transact_write_items", _transact_on_its_items),
        (Table, "query", _query_its_partition),
        # Each update is parsed twice, and copied before it is changed.
        (UpdateExpressionParser, "make", staticmethod(lru_cache(256)(UpdateExpressionParser.make))),
        # The check of the whole tree would be repeated at each of its nodes.
        (ActionCountValidator, "traverse", ActionCountValidator.verify_action_counts),
    ):
        setattr(owner, name, method)


def _without_items(table: Any) -> Any:
    twin = copy.copy(table)
    twin.items = defaultdict(dict)
    return twin


def _transact_on_its_items(backend: Any, writes: list[dict[str, Any]]) -> None:
    operations = [operation for write in writes for operation in write.values()]
    names = {operation["TableName"] for operation in operations}
    table = backend.get_table(names.pop())
    if names or not table.has_range_key:
        _transact(backend, writes)
        return
    keys = [backend.get_keys_value(table, each.get("Key") or each["Item"]) for each in operations]
    backend.tables[table.name] = few = _without_items(table)
    try:
        for partition, sort in keys:
            if item := table.items.get(partition, {}).get(sort):
                few.items[partition][sort] = copy.deepcopy(item)
        _transact(backend, writes)
    finally:
        backend.tables[table.name] = table
    for partition, sort in keys:
        if item := few.items[partition].get(sort):
            table.items[partition][sort] = item
        else:
            table.items[partition].pop(sort, None)


def _query_its_partition(
    table: Any,
    partition: Any,
    comparison: Any,
    bounds: Any,
    limit: Any,
    after: Any,
    ascending: Any,
    *args: Any,
    **more: Any,
) -> Any:
    if table.has_range_key and not table.all_indexes() and partition is not None:
        items = table.items.get(partition, {})
        keys = list(items)
        if comparison == "BEGINS_WITH":
            prefix = bounds[0].value
            keys = [key for key in keys if key.value.startswith(prefix)]
            if limit and not after:
                # One more, so that moto can tell whether the page is the last.
                keys = sorted(keys, key=attrgetter("value"), reverse=ascending is False)[: limit + 1]
        table = _without_items(table)
        table.items[partition] = {key: items[key] for key in keys}
    return _query(table, partition, comparison, bounds, limit, after, ascending, *args, **more)
