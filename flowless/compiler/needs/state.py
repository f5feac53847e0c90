"""A function's use of the service's table and bucket."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from flowless.compiler import names
from flowless.language.problems import Problems
from flowless.runtime.state.store import CACHE, LIFETIMES, folder_of

if TYPE_CHECKING:
    from flowless.compiler.service import Service

TABLE_SCHEMA: dict[str, Any] = {
    "BillingMode": "PAY_PER_REQUEST",
    "AttributeDefinitions": [{"AttributeName": key, "AttributeType": "S"} for key in ("pk", "sk")],
    "KeySchema": [{"AttributeName": "pk", "KeyType": "HASH"}, {"AttributeName": "sk", "KeyType": "RANGE"}],
}
"""In the words of both CloudFormation and CreateTable. An item's `expires` is its time to live."""
_CACHED_BLOB_DAYS = 30
_ACCESS = {
    "read": (("GetItem",), ("GetObject", "ListBucket")),
    "write": (("GetItem", "UpdateItem"), ("PutObject", "DeleteObject")),
    "update": (
        ("GetItem", "UpdateItem", "PutItem"),
        ("GetObject", "ListBucket", "PutObject", "DeleteObject"),
    ),
    "delete": (("DeleteItem", "UpdateItem"), ("DeleteObject",)),
}


@dataclass
class StateNeeds:
    table: dict[str, set[str]] = field(default_factory=dict)
    """IAM actions, by the start of the partition keys that they are allowed on."""
    bucket: dict[str, set[str]] = field(default_factory=dict)
    """IAM actions, by the start of the object keys that they are allowed on."""
    expiry_days: dict[str, int] = field(default_factory=dict)
    """By the start of an object's key. Other objects stay."""

    def use_table(self, prefix: str, *actions: str) -> None:
        """`use_table("inbox#", "PutItem", "UpdateItem")`. The stack has a table only if this is called."""
        self.table.setdefault(prefix, set()).update(f"dynamodb:{action}" for action in actions)

    def use_bucket(self, prefix: str, *actions: str, expiry_days: int | None = None) -> None:
        """`use_bucket("objects/", "GetObject")`. The stack has a bucket only if this is called."""
        self.bucket.setdefault(prefix, set()).update(f"s3:{action}" for action in actions)
        if expiry_days:
            self.expiry_days[prefix] = expiry_days

    def use_store(self, space: str, *verbs: str) -> None:
        days = _CACHED_BLOB_DAYS if space == CACHE else None
        for verb in verbs:
            on_table, on_bucket = _ACCESS[verb]
            self.use_table(f"{space}#", *on_table)
            self.use_bucket(f"{space}/", *on_bucket, expiry_days=days)

    def expire_stored(self, space: str) -> None:
        """Have the bucket remove the large values that were written with a time to live."""
        for days in LIFETIMES:
            self.use_bucket(folder_of(space, days), expiry_days=days)


def finish(service: Service, problems: Problems) -> None:
    for function in service.functions.values():
        if function.needs.state.table:
            function.config["table"] = names.table_name(service.name, service.stage)
        if function.needs.state.bucket:
            function.config["bucket"] = names.bucket_name(service.name, service.stage)
