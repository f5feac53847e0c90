"""The service's DynamoDB table, in plain values: text, numbers, bools and sets of text.

Each kind of item has a prefix of its own, such as `inbox#`, and the module that writes it describes it. An
item with a later `v` is refused as an intermittent error. Readers check expiry themselves, since DynamoDB
removes items days late.
"""

from __future__ import annotations

import re
from _blake2 import blake2b

from flowless.runtime.aws.dynamodb import DYNAMODB
from flowless.runtime.aws.errors import flow_error
from flowless.runtime.errors import INTERMITTENT, FlowError, StateError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any, TypeAlias

    from flowless.runtime.aws.clients import Aws
    from flowless.runtime.host import Host

    Item: TypeAlias = dict[str, Any]
    Key: TypeAlias = tuple[str, str]
    Write: TypeAlias = dict[str, dict[str, Any]]

VERSION = 1
"""Every item holds it, as `v`."""
DAY = 86400
"""Not imported from `queues.limits`, since a flow may keep state and have no queue."""
MAX_BATCH = 25
_CONFLICTS = ("TransactionCanceledException", "TransactionConflictException")
_RETURN_OBSTACLE = {"ReturnValuesOnConditionCheckFailure": "ALL_OLD"}


class Conflict(FlowError):
    """Another writer's transaction was using the item."""

    def __init__(self) -> None:
        super().__init__("the state table is busy with other writers", kind=INTERMITTENT)


def digest(*parts: object) -> str:
    return blake2b(ascii(parts).encode(), digest_size=16).hexdigest()


def key_text(*parts: str) -> str:
    """Any texts as part of a key: their start, for people, and a hash that keeps them apart."""
    return f"{'#'.join(parts)[:120]}#{digest(*parts)}"


class Table:
    """Reads are consistent. A write with a condition gives False or None when that does not hold.

    Expressions name attributes as `#name` and values as `:name`, which are passed as keywords.
    `aliases` gives the attributes whose names are not plain words.
    """

    def __init__(self, aws: Aws, name: str, aliases: dict[str, str] | None = None) -> None:
        self._aws = aws
        self._name = name
        self._aliases = aliases or {}

    def get(self, key: Key) -> Item | None:
        found = self._call("GetItem", {"TableName": self._name, "Key": _key(key), "ConsistentRead": True})
        return _item(found["Item"]) if "Item" in found else None

    def query(self, partition: str, prefix: str, limit: int = 0, descending: bool = False) -> list[Item]:
        """The items whose sort key has the prefix, in its order."""
        match = "#pk = :pk AND begins_with(#sk, :prefix)"
        request = {"TableName": self._name, "ConsistentRead": True, "ScanIndexForward": not descending}
        request.update(self._expressions({"pk": partition, "prefix": prefix}, KeyConditionExpression=match))
        items: list[Item] = []
        while True:
            page = self._call("Query", {**request, "Limit": limit - len(items)} if limit else request)
            items += map(_item, page["Items"])
            if "LastEvaluatedKey" not in page or 0 < limit <= len(items):
                return items
            request = {**request, "ExclusiveStartKey": page["LastEvaluatedKey"]}

    def put(self, key: Key, item: Item, condition: str = "", /, **values: Any) -> bool:
        return "Unmet" not in self._call("PutItem", self.putting(key, item, condition, **values)["Put"])

    def replace(self, key: Key, item: Item, condition: str, /, **values: Any) -> tuple[bool, Item]:
        """Gives whether the item was put, and the one that was there."""
        request = self.putting(key, item, condition, **values)["Put"]
        answer = self._call("PutItem", {**request, "ReturnValues": "ALL_OLD", **_RETURN_OBSTACLE})
        return "Unmet" not in answer, _item(answer.get("Unmet") or answer.get("Attributes", {}))

    def update(self, key: Key, change: str, condition: str = "", /, **values: Any) -> Item | None:
        """Gives the item as it is afterwards."""
        request = self.updating(key, change, condition, **values)["Update"]
        answer = self._call("UpdateItem", {**request, "ReturnValues": "ALL_NEW"})
        return None if "Unmet" in answer else _item(answer.get("Attributes", {}))

    def try_update(self, key: Key, change: str, condition: str, /, **values: Any) -> Item:
        """Gives the item as it is afterwards, whether or not the condition held."""
        request = self.updating(key, change, condition, **values)["Update"]
        answer = self._call("UpdateItem", {**request, "ReturnValues": "ALL_NEW", **_RETURN_OBSTACLE})
        return _item(answer.get("Unmet") or answer.get("Attributes", {}))

    def delete(self, key: Key, condition: str = "", /, **values: Any) -> bool:
        return "Unmet" not in self._call("DeleteItem", self.deleting(key, condition, **values)["Delete"])

    def delete_batch(self, items: Sequence[Item]) -> None:
        """Of MAX_BATCH items at most."""
        batch = [{"DeleteRequest": {"Key": _key(key_of(item))}} for item in items]
        answer = self._call("BatchWriteItem", {"RequestItems": {self._name: batch}})
        for left in answer.get("UnprocessedItems", {}).get(self._name, ()):
            self._call("DeleteItem", {"TableName": self._name, **left["DeleteRequest"]})

    def putting(self, key: Key, item: Item, condition: str = "", /, **values: Any) -> Write:
        attributes = {name: _attribute(value) for name, value in item.items() if value is not None}
        attributes.update(_key(key), v=_attribute(VERSION))
        expressions = self._expressions(values, ConditionExpression=condition)
        return {"Put": {"TableName": self._name, "Item": attributes, **expressions}}

    def updating(self, key: Key, change: str, condition: str = "", /, **values: Any) -> Write:
        expressions = self._expressions(values, UpdateExpression=change, ConditionExpression=condition)
        return {"Update": {"TableName": self._name, "Key": _key(key), **expressions}}

    def deleting(self, key: Key, condition: str = "", /, **values: Any) -> Write:
        expressions = self._expressions(values, ConditionExpression=condition)
        return {"Delete": {"TableName": self._name, "Key": _key(key), **expressions}}

    def transact(self, writes: Sequence[Write]) -> int | None:
        """Make all the writes, or none: then give the index of the first whose condition failed."""
        return self._call("TransactWriteItems", {"TransactItems": writes}).get("Unmet")

    def _expressions(self, values: dict[str, Any], **texts: str) -> dict[str, Any]:
        """DynamoDB refuses empty members, and names or values that no expression uses."""
        joined = " ".join(texts.values())
        members = {
            **texts,
            "ExpressionAttributeNames": {
                f"#{name}": self._aliases.get(name, name) for name in re.findall(r"#(\w+)", joined)
            },
            "ExpressionAttributeValues": {
                name: _attribute(VERSION if name == ":v" else values[name[1:]])
                for name in re.findall(r":\w+", joined)
            },
        }
        return {name: member for name, member in members.items() if member}

    def _call(self, operation: str, request: dict[str, Any]) -> dict[str, Any]:
        """A condition that does not hold gives `{"Unmet": item}`, or in a transaction its index."""
        try:
            return self._aws.call(DYNAMODB, operation, request)
        except Exception as cause:
            error = flow_error(cause)
            code, answer = getattr(error, "aws_code", ""), getattr(error, "answer", {})
            reasons = [reason.get("Code") for reason in answer.get("CancellationReasons", ())]
            if code == "ConditionalCheckFailedException":
                return {"Unmet": answer.get("Item", {})}
            if "ConditionalCheckFailed" in reasons:
                return {"Unmet": reasons.index("ConditionalCheckFailed")}
            if code in _CONFLICTS and "ValidationError" not in reasons:
                raise Conflict from cause
            if error is cause:
                raise StateError(error) from cause
            # The commands use the SDK, and explain its errors.
            raise


def table_of(host: Host) -> Table:
    return Table(host.aws, host.config["table"])


def setting(changes: Item) -> str:
    """The change that sets each of these attributes to the value of the same name. None removes one."""
    kept = "".join(f", #{name} = :{name}" for name, value in changes.items() if value is not None)
    removed = ", ".join(f"#{name}" for name, value in changes.items() if value is None)
    return f"SET #v = :v{kept}" + (removed and f" REMOVE {removed}")


def key_of(item: Item) -> Key:
    return item["pk"], item["sk"]


def _key(key: Key) -> dict[str, Any]:
    return {"pk": {"S": key[0]}, "sk": {"S": key[1]}}


def _attribute(value: Any) -> dict[str, Any]:
    if isinstance(value, str):
        return {"S": value}
    if isinstance(value, bool):
        return {"BOOL": value}
    return {"SS": sorted(value)} if isinstance(value, set) else {"N": repr(value)}


def _item(attributes: dict[str, Any]) -> Item:
    item: Item = {}
    for name, attribute in attributes.items():
        ((kind, value),) = attribute.items()
        if kind == "N":
            value = int(value) if value.lstrip("-").isdigit() else float(value)
        item[name] = set(value) if kind == "SS" else value
    if item.get("v", VERSION) > VERSION:
        raise FlowError("a newer flowless wrote this state; deploy with that one", kind=INTERMITTENT)
    return item
