"""Keeps the memory of a long-lived local account bounded. moto itself lets nothing expire."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

from moto.core.model_instances import reset_model_data

from flowless.compiler.own_clients import REGION
from flowless.runtime.queues.limits import INBOX, PAYLOADS, REPLIES

if TYPE_CHECKING:
    from flowless.local.standin.account import Account

MAX_INBOX_ITEMS = 10_000
MAX_OBJECTS = 200
"""Replies, and payloads that no message refers to."""

_REGIONS = {"sqs": REGION, "sns": REGION, "dynamodb": REGION, "s3": "aws"}


def tidy(account: Account) -> None:
    # moto keeps every message and item that it ever made, for a dashboard.
    reset_model_data()
    if dynamodb := _backend(account, "dynamodb"):
        for table in dynamodb.tables.values():
            _tidy_table(table.items, account.clock.time())
    if s3 := _backend(account, "s3"):
        pointers = "".join(body for body in account.queues.bodies() if '"payload":' in body[-200:])
        for bucket in s3.buckets.values():
            spare = [
                key for key in bucket.keys if key.startswith((REPLIES, PAYLOADS)) and key not in pointers
            ]
            for key in spare[:-MAX_OBJECTS]:
                s3.delete_object(bucket.name, key)
    if sns := _backend(account, "sns"):
        for topic in sns.topics.values():
            topic.sent_notifications.clear()


def erase(account: Account) -> None:
    reset_model_data()
    if s3 := _backend(account, "s3"):
        for bucket in s3.buckets.values():
            for key in list(bucket.keys):
                s3.delete_object(bucket.name, key)
    for service in _REGIONS:
        _backends(service).pop(account.id, None)


def _tidy_table(partitions: dict[Any, dict[Any, Any]], now: float) -> None:
    for key in [key for key in partitions if key.value.startswith(INBOX)][:-MAX_INBOX_ITEMS]:
        del partitions[key]
    for key, items in list(partitions.items()):
        for sort_key, item in list(items.items()):
            if "expires" in item.attrs and float(item.attrs["expires"].value) < now:
                del items[sort_key]
        if not items:
            del partitions[key]


def _backends(service: str) -> Any:
    """By account. Empty if nothing has loaded that part of moto."""
    return getattr(sys.modules.get(f"moto.{service}.models"), f"{service}_backends", {})


def _backend(account: Account, service: str) -> Any:
    backends = _backends(service)
    return backends[account.id][_REGIONS[service]] if account.id in backends else None
