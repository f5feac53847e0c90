"""The plans of the `kinesis` and `dynamodb` sources."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

from flowless.plugin import to_json
from flowless.plugin.planning import Account, Outside, ResourceType, Site, outside, plan_record_decoder

STREAM = ResourceType("stream", "kinesis", "stream/", r"[A-Za-z0-9_.-]{1,128}")
CONSUMER = ResourceType(
    "consumer", "kinesis", "stream/", r"[\w.-]+/consumer/[\w:.-]+", "STREAM/consumer/NAME:TIME"
)
CHANGES = ResourceType("stream", "dynamodb", "table/", r"[\w.-]+/stream/[\w:.-]+", "TABLE/stream/TIME")
RECORDS_AT_ONCE = 100
_READING = ("DescribeStream", "GetRecords", "GetShardIterator", "ListStreams")
_MISSING_IMAGES = {"KEYS_ONLY": "body.new and body.old are", "OLD_IMAGE": "body.new is"}


def plan_kinesis(site: Site, *, stream: str, consumer: str) -> None:
    plan_record_decoder(site, "the record")
    found = outside(site, STREAM, "stream", stream)
    reader = outside(site, CONSUMER, "consumer", consumer) if consumer else found
    if not (found and reader):
        return
    site.grant(
        [f"kinesis:{action}" for action in (*_READING, "DescribeStreamSummary", "ListShards")], [found.arn]
    )
    if consumer:
        site.grant(["kinesis:DescribeStreamConsumer", "kinesis:SubscribeToShard"], [reader.arn])
    _plan_mapping(site, reader, {})
    site.before_deploy(partial(_check_kinesis, found, reader))
    site.locally("kinesis", partial(_make_stream, found))


def plan_dynamodb(site: Site, *, stream: str, changes: Sequence[str] | None) -> None:
    if not (found := outside(site, CHANGES, "stream", stream)):
        return
    site.grant([f"dynamodb:{action}" for action in _READING], [found.arn])
    pattern = to_json({"eventName": sorted({change.upper() for change in changes or ()})})
    _plan_mapping(site, found, {"FilterCriteria": {"Filters": [{"Pattern": pattern}]}} if changes else {})
    site.before_deploy(partial(_check_dynamodb, found))


def _plan_mapping(site: Site, source: Outside, more: dict[str, Any]) -> None:
    settings, batch = site.settings, site.settings.batch
    site.consume_records(settings.timeout, batch=bool(batch))
    if batch:
        # It records where the batch ends.
        site.count_calls("dynamodb:UpdateItem")
    site.needs.queues.reads_shards = True
    dead_letters = site.needs.queues.own_queue(site).dead_letter_id
    mapping = {
        "EventSourceArn": source.arn,
        "FunctionName": site.function_name,
        "StartingPosition": "TRIM_HORIZON" if settings.start_at == "earliest" else "LATEST",
        "BatchSize": batch.size if batch else RECORDS_AT_ONCE,
        "FunctionResponseTypes": ["ReportBatchItemFailures"],
        # Lambda retries until a record expires, and only then reports it here. The function itself
        # dead-letters a bad record, with its content.
        "DestinationConfig": {"OnFailure": {"Destination": {"Fn::GetAtt": [dead_letters, "Arn"]}}},
        **more,
    }
    if batch and batch.period:
        mapping["MaximumBatchingWindowInSeconds"] = math.ceil(batch.period)
    site.resource("StreamMapping", "AWS::Lambda::EventSourceMapping", mapping)


def _is_in_region(stream: Outside, site: Site, account: Account) -> bool:
    if (region := stream.region_in(account)) != account.region:
        site.problem(f"this stream is in {region}, and Lambda reads only those in {account.region}", "stream")
    return region == account.region


def _check_kinesis(stream: Outside, reader: Outside, site: Site, account: Account) -> None:
    if not _is_in_region(stream, site, account):
        return
    kinesis = account.client("kinesis")
    with stream.reporting_absence(site, account):
        found = kinesis.describe_stream_summary(StreamARN=stream.arn_in(account))["StreamDescriptionSummary"]
        stream.check_key(site, found.get("KeyId"), "kms:Decrypt")
        if (hours := found["RetentionPeriodHours"]) * 3600 < site.settings.retention:
            site.problem(f"this stream keeps a record for only {hours}h", "retention")
        elif hours * 3600 > site.settings.retention:
            text = f"this stream keeps a record for {hours}h, so write retention: {hours}h"
            site.warn(f"{text}, or an older record that fails or waits is dead-lettered at once", "stream")
    if reader is not stream and not reader.name.startswith(f"{stream.name}/"):
        site.problem(f'this is not a consumer of "{stream.name}"', "consumer")
    elif reader is not stream:
        with reader.reporting_absence(site, account):
            kinesis.describe_stream_consumer(ConsumerARN=reader.arn_in(account))


def _check_dynamodb(stream: Outside, site: Site, account: Account) -> None:
    if not _is_in_region(stream, site, account):
        return
    with stream.reporting_absence(site, account):
        streams = account.client("dynamodbstreams")
        found = streams.describe_stream(StreamArn=stream.arn_in(account))["StreamDescription"]
        if found["StreamStatus"] in ("DISABLED", "DISABLING"):
            site.problem("this stream is turned off; give the table's LatestStreamArn", "stream")
        elif missing := _MISSING_IMAGES.get(view := found["StreamViewType"]):
            site.warn(f"this stream's view is {view}, so {missing} always null", "stream")


def _make_stream(stream: Outside, kinesis: Any) -> None:
    if stream.local_name not in kinesis.list_streams(Limit=10_000)["StreamNames"]:
        kinesis.create_stream(StreamName=stream.local_name, ShardCount=1)
