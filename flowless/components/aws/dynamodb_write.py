from __future__ import annotations

import re

from flowless.plugin import (
    INTERMITTENT,
    FlowError,
    Host,
    ListExpr,
    Message,
    Setting,
    Step,
    block,
    exponential,
    jittered,
)
from flowless.plugin.aws import region_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Annotated, Any

    Item = dict[str, dict[str, Any]]

BATCH_SIZE = 25
_FRUITLESS_TRIES = 8


@block("dynamodb-write", plan="flowless.components.aws.dynamodb_write_plan:plan", network=True)
def dynamodb_write(
    host: Host,
    table: Annotated[str, Setting(fixed=True, arn="dynamodb:table/*")],
    items: ListExpr | None = None,
    key: Annotated[list[str] | None, Setting(fixed=True, least=1, most=2)] = None,
    condition: Annotated[str, Setting(fixed=True)] = "",
    as_: str = "",
) -> Step:
    """Put items into a DynamoDB table, each in place of any with the same key. The message passes through.

    ```yaml
    - {type: dynamodb-write, table: customers, key: [id], items: body.rows}
    ```

    Items are plain JSON, and numbers keep their digits. All are checked for a key first, and then go 25 to a
    call. Of two with one key, the later wins. The write is not atomic, and is safe to repeat. Items that
    DynamoDB leaves unprocessed are sent again, and eight tries without progress are an intermittent failure.

    table: Its name or ARN. The table is yours: the stack does not create it.
    items: A list of objects. The default is the body, which may also be a single object.
    key: The names of the partition key and of any sort key. Local runs need them to create the table;
        a deployed function can ask DynamoDB.
    condition: A DynamoDB condition that each write must meet, where `#name` is an attribute's name and
        `:name` is its value in the new item: `attribute_not_exists(id) OR #version < :version`. An item that
        fails it is skipped. Items are then written one by one.
    as: A variable that gets the counts, `{written, skipped}`.
    """
    names = {name: name[1:] for name in re.findall(r"#\w+", condition)}
    values = {name: name[1:] for name in re.findall(r":\w+", condition)}
    region = region_of(table)
    # The stand-in for AWS has one account.
    target = table.rpartition("/")[2] if host.local else table

    def key_names(client: Any) -> list[str]:
        nonlocal key
        if key is None:
            try:
                schema = client.describe_table(TableName=target)["Table"]["KeySchema"]
            except client.exceptions.ResourceNotFoundException:
                hint = '; give "key", so that a local run can create it' if host.local else ""
                raise FlowError(f'there is no table "{table}"{hint}') from None
            key = [part["AttributeName"] for part in schema]
        return key

    def put_all(client: Any, all_items: list[Item], message: Message) -> None:
        for start in range(0, len(all_items), BATCH_SIZE):
            batch = [{"PutRequest": {"Item": item}} for item in all_items[start : start + BATCH_SIZE]]
            tries = 0
            while left := client.batch_write_item(RequestItems={target: batch}).get("UnprocessedItems"):
                # Keyed by the table's name, even where the request gave its ARN.
                (unprocessed,) = left.values()
                tries = tries + 1 if len(unprocessed) == len(batch) else 0
                if tries == _FRUITLESS_TRIES:
                    raise FlowError(f"DynamoDB left {len(batch)} items unprocessed", kind=INTERMITTENT)
                batch = unprocessed
                message.run.sleep(jittered(exponential(tries, 0.025), 1, 2), message.lane)

    def put_if(client: Any, item: Item) -> bool:
        options = {
            "ExpressionAttributeNames": names,
            "ExpressionAttributeValues": {mark: item[name] for mark, name in values.items()},
        }
        given = {name: value for name, value in options.items() if value}
        try:
            client.put_item(TableName=target, Item=item, ConditionExpression=condition, **given)
        except client.exceptions.ConditionalCheckFailedException:
            return False
        return True

    def run(message: Message) -> None:
        given = items(message) if items else message.body
        rows = given if isinstance(given, list) else [given]
        written = 0
        if rows:
            client = host.aws.client("dynamodb", region, validate=False)
            keys = key_names(client)
            typed = [_item(row, index, keys, [*values.values()]) for index, row in enumerate(rows)]
            if host.local:
                _create_locally(client, target, keys, typed[0])
            if condition:
                written = sum(put_if(client, item) for item in typed)
            else:
                # DynamoDB refuses a batch that holds a key twice.
                latest = {
                    tuple(row[name] for name in keys): item for row, item in zip(rows, typed, strict=True)
                }
                put_all(client, list(latest.values()), message)
                written = len(latest)
        if as_:
            message.vars[as_] = {"written": written, "skipped": len(rows) - written}

    return run


def _item(row: Any, index: int, keys: list[str], compared: list[str]) -> Item:
    if not isinstance(row, dict):
        raise FlowError(f"item {index} is not an object")
    for name in keys:
        if not isinstance(part := row.get(name), str | int | float) or isinstance(part, bool) or part == "":
            raise FlowError(f'item {index} needs a number or a text that is not empty as its key "{name}"')
    for name in compared:
        if name not in row:
            raise FlowError(f'item {index} has no "{name}" for the condition')
    return {name: to_attribute(value) for name, value in row.items()}


def to_attribute(value: Any) -> dict[str, Any]:
    # boto3's serializer refuses floats, and a float's shortest text is the number as it was written.
    if isinstance(value, str):
        return {"S": value}
    if isinstance(value, bool):
        return {"BOOL": value}
    if isinstance(value, dict):
        return {"M": {name: to_attribute(member) for name, member in value.items()}}
    if isinstance(value, list):
        return {"L": [to_attribute(member) for member in value]}
    return {"NULL": True} if value is None else {"N": repr(value)}


def _create_locally(client: Any, table: str, keys: list[str], item: Item) -> None:
    if table not in client.list_tables()["TableNames"]:
        try:  # noqa: SIM105
            client.create_table(
                TableName=table,
                BillingMode="PAY_PER_REQUEST",
                KeySchema=[
                    {"AttributeName": name, "KeyType": role}
                    for name, role in zip(keys, ("HASH", "RANGE"), strict=False)
                ],
                AttributeDefinitions=[
                    {"AttributeName": name, "AttributeType": next(iter(item[name]))} for name in keys
                ],
            )
        except client.exceptions.ResourceInUseException:
            pass
