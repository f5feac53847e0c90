"""Plays Lambda's mappings on this machine, for streams in moto and for single messages."""

from __future__ import annotations

import itertools
import json
import threading
import uuid
from base64 import b64encode
from collections.abc import Callable
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from flowless.components.aws.dynamodb_write import to_attribute
from flowless.components.streams.dynamodb_source import EXPIRY, IMAGES
from flowless.components.streams.plan import RECORDS_AT_ONCE, STREAM
from flowless.plugin.dev import UserError, World, console, record_bytes
from flowless.plugin.planning import Function, Struct, local_name

Json = dict[str, Any]

_POLL_SECONDS = 0.5
_SHARD = "shardId-000000000000"
_numbers = itertools.count(1)
_positions: WeakKeyDictionary[World, dict[tuple[str, ...], str]] = WeakKeyDictionary()
"""Each flow's shard iterator, which outlasts a reload."""


def feed_kinesis(world: World, function: Function, body: Any, vars: Json) -> None:
    record = {
        "Data": record_bytes(body, _settings(function).format),
        "PartitionKey": vars.get("partitionKey", "local"),
        "SequenceNumber": f"0{next(_numbers)}",
    }
    _deliver(world, function, [_kinesis_record(world, record)])


def feed_dynamodb(world: World, function: Function, body: Any, vars: Json) -> None:
    """Without `vars.change`, the images that the body has tell the change."""
    if not isinstance(body, dict) or not body or body.keys() - IMAGES.keys():
        raise UserError('the message of a dynamodb source is an object with "keys", "new" and "old"')
    images = {IMAGES[name]: to_attribute(item)["M"] for name, item in body.items() if item is not None}
    change = "remove" if "NewImage" not in images else "modify" if "OldImage" in images else "insert"
    record = {"eventName": vars.get("change", change).upper(), "dynamodb": images}
    if vars.get("expired"):
        record["userIdentity"] = EXPIRY
    _deliver(world, function, _dynamodb_records(world, function, [record]))


def drive_kinesis(world: World, function: Function, stopped: threading.Event) -> None:
    kinesis, name = (
        world.aws.client("kinesis"),
        local_name(function.service, STREAM, _settings(function).stream),
    )
    console.say(f'{function.name} reads the records that flows here put in the stream "{name}"')
    start = kinesis.get_shard_iterator(StreamName=name, ShardId=_SHARD, ShardIteratorType="TRIM_HORIZON")
    _poll(
        world, function, stopped, kinesis, start, lambda found: [_kinesis_record(world, it) for it in found]
    )


def drive_dynamodb(world: World, function: Function, stopped: threading.Event) -> None:
    """The table's keys are not known here, so it is left to the flow that writes to it to create it."""
    tables, streams = world.aws.client("dynamodb"), world.aws.client("dynamodbstreams")
    name = _table_name(function)
    console.say(f'{function.name} reads the changes that flows here make to the table "{name}"')
    while name not in tables.list_tables()["TableNames"]:
        if stopped.wait(_POLL_SECONDS):
            return
    table = tables.describe_table(TableName=name)["Table"]
    if "LatestStreamArn" not in table:
        view = {"StreamEnabled": True, "StreamViewType": "NEW_AND_OLD_IMAGES"}
        table = tables.update_table(TableName=name, StreamSpecification=view)["TableDescription"]
        # That flow has written its first items already.
        keys = [each["AttributeName"] for each in table["KeySchema"]]
        inserts = [
            {"eventName": "INSERT", "dynamodb": {"Keys": {key: item[key] for key in keys}, "NewImage": item}}
            for page in tables.get_paginator("scan").paginate(TableName=name)
            for item in page["Items"]
        ]
        _deliver(world, function, _dynamodb_records(world, function, inserts))
    arn = table["LatestStreamArn"]
    [shard] = streams.describe_stream(StreamArn=arn)["StreamDescription"]["Shards"]
    start = streams.get_shard_iterator(
        StreamArn=arn, ShardId=shard["ShardId"], ShardIteratorType="TRIM_HORIZON"
    )
    _poll(world, function, stopped, streams, start, partial(_dynamodb_records, world, function))


def _poll(
    world: World,
    function: Function,
    stopped: threading.Event,
    client: Any,
    start: Json,
    as_lambda_gives: Callable[[list[Json]], list[Json]],
) -> None:
    positions = _positions.setdefault(world, {})
    key = function.service.name, function.name, _settings(function).stream
    while not stopped.is_set():
        page = client.get_records(ShardIterator=positions.get(key, start["ShardIterator"]), Limit=1000)
        _deliver(world, function, as_lambda_gives(page["Records"]))
        positions[key] = page["NextShardIterator"]
        stopped.wait(0 if page["Records"] else _POLL_SECONDS)


def _deliver(world: World, function: Function, records: list[Json]) -> None:
    """As Lambda does: a batch at a time, and again from the record that the function names."""
    batch = _settings(function).batch
    while event := records[: batch.size if batch else RECORDS_AT_ONCE]:
        failures = world.host(function).call({"Records": event})["batchItemFailures"]
        numbers = [_number_of(record) for record in event]
        records = records[numbers.index(failures[0]["itemIdentifier"]) if failures else len(event) :]


def _number_of(record: Json) -> Any:
    return (
        record["kinesis"]["sequenceNumber"] if "kinesis" in record else record["dynamodb"]["SequenceNumber"]
    )


def _kinesis_record(world: World, record: Json) -> Json:
    data = {
        "data": b64encode(record["Data"]).decode(),
        "partitionKey": record["PartitionKey"],
        "sequenceNumber": record["SequenceNumber"],
        "approximateArrivalTimestamp": world.clock.time(),
    }
    return {"eventSource": "aws:kinesis", "eventID": f"{_SHARD}:{record['SequenceNumber']}", "kinesis": data}


def _dynamodb_records(world: World, function: Function, records: list[Json]) -> list[Json]:
    changes = _settings(function).changes
    found = []
    for record in records:
        if not changes or record["eventName"].lower() in changes:
            data = {"SequenceNumber": f"0{next(_numbers)}", **record["dynamodb"]}
            data["ApproximateCreationDateTime"] = world.clock.time()
            plain = json.loads(json.dumps(data, default=lambda binary: b64encode(binary).decode()))
            found.append(
                {"eventID": uuid.uuid4().hex, **record, "eventSource": "aws:dynamodb", "dynamodb": plain}
            )
    return found


def _table_name(function: Function) -> str:
    """Blocks that name the same table by a reference know it here by a placeholder of their own."""
    stream, references = _settings(function).stream, function.service.files.env.references.by_placeholder
    same = (
        arn for arn, it in references.items() if stream in references and it.value == references[stream].value
    )
    return str(
        next((arn for arn in same if "/stream/" not in arn and ":table/" in arn), stream).split("/")[1]
    )


def _settings(function: Function) -> Struct:
    assert function.flow.source
    return function.flow.source.settings
