"""Finds the data that a change would delete."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

from flowless.aws.account import Account
from flowless.aws.deploy.buckets import versions_in
from flowless.aws.deploy.labels import labels_of
from flowless.aws.deployed import DeployedStack
from flowless.aws.stack.metadata import Template
from flowless.aws.stack.state import BUCKET_ID, TABLE_ID
from flowless.language.problems import UserError
from flowless.runtime.data.intake import TABLE_PREFIX as FILE_PLACES
from flowless.runtime.queues import limits
from flowless.runtime.state.store import CACHE
from flowless.runtime.ticks import CLAIMS as TICK_CLAIMS

FLAG = "--delete-data"
BUCKET = "AWS::S3::Bucket"

_COUNTED_AT_MOST = 10_000
_KEPT = ("Retain", "RetainExceptOnCreate")
# These serve messages, which are counted in their queues, or can be computed again.
_PASSING_ITEMS = (limits.INBOX, limits.HOLDS, FILE_PLACES, TICK_CLAIMS, "throttle#", f"{CACHE}#")
_PASSING_OBJECTS = (limits.PAYLOADS, limits.REPLIES, f"{CACHE}/")
_UNCOUNTED_STORES = (
    "AWS::AmazonMQ::Broker",
    "AWS::Cassandra::Table",
    "AWS::CloudFormation::Stack",
    "AWS::Cognito::UserPool",
    "AWS::DocDB::DBCluster",
    "AWS::DSQL::Cluster",
    "AWS::EC2::Volume",
    "AWS::EFS::FileSystem",
    "AWS::ElastiCache::ReplicationGroup",
    "AWS::ElastiCache::ServerlessCache",
    "AWS::FSx::FileSystem",
    "AWS::Kinesis::Stream",
    "AWS::KMS::Key",
    "AWS::MemoryDB::Cluster",
    "AWS::MSK::Cluster",
    "AWS::MSK::ServerlessCluster",
    "AWS::Neptune::DBCluster",
    "AWS::OpenSearchServerless::Collection",
    "AWS::OpenSearchService::Domain",
    "AWS::RDS::DBCluster",
    "AWS::RDS::DBInstance",
    "AWS::Redshift::Cluster",
    "AWS::RedshiftServerless::Namespace",
    "AWS::SecretsManager::Secret",
    "AWS::Timestream::Table",
)


@dataclass(frozen=True)
class Loss:
    resource: str
    holds: str

    def __str__(self) -> str:
        return f"{self.resource} {self.holds}"


def doomed_by_update(stack: DeployedStack, new: Template, changes: Iterable[dict[str, Any]]) -> list[str]:
    """The logical ids of what a change set would delete, by removing or replacing it."""
    doomed = []
    for change in changes:
        name = change["LogicalResourceId"]
        if change["Action"] == "Remove":
            policy = stack.template["Resources"][name].get("DeletionPolicy")
        elif change.get("Replacement") in ("True", "Conditional"):
            policy = new["Resources"][name].get("UpdateReplacePolicy")
        else:
            continue
        if policy not in _KEPT:
            doomed.append(name)
    return doomed


def doomed_by_delete(stack: DeployedStack) -> list[str]:
    return [name for name, r in stack.template["Resources"].items() if r.get("DeletionPolicy") not in _KEPT]


def is_counted(resource: dict[str, Any]) -> bool:
    return resource["Type"] in _COUNTERS


def losses(stack: DeployedStack, doomed: Iterable[str]) -> list[Loss]:
    labels, found = labels_of(stack.template), []
    for name in doomed:
        kind = stack.template["Resources"][name]["Type"]
        if kind not in _COUNTERS and kind not in _UNCOUNTED_STORES:
            continue
        if (physical_id := stack.physical_ids.get(name)) is None:
            continue
        if kind in _UNCOUNTED_STORES:
            found.append(Loss(str(labels[name]), "may hold data"))
        elif holds := _COUNTERS[kind](stack.account, physical_id, name):
            found.append(Loss(str(labels[name]), f"holds {holds}"))
    return found


def buckets_among(stack: DeployedStack, doomed: Iterable[str]) -> dict[str, str]:
    """Their names, by logical id."""
    buckets = [name for name in doomed if stack.template["Resources"][name]["Type"] == BUCKET]
    return {name: stack.physical_ids[name] for name in buckets if name in stack.physical_ids}


def refuse(found: list[Loss], what: str) -> None:
    if found:
        listing = "".join(f"\n  {loss}" for loss in found)
        raise UserError(
            f"this {what} would delete data, so nothing was changed:{listing}\n"
            f"Let the queues drain and move what you need, or add {FLAG} to lose it."
        )


def halt(found: list[Loss], what: str, stage: str) -> None:
    """Between the two steps of a change that removes a store."""
    if found:
        listing = "".join(f"\n  {loss}" for loss in found)
        state = "its flows are stopped" if what == "destroy" else "the rest is done"
        raise UserError(
            f"data arrived during this {what}; it is kept, and {state}:{listing}\n"
            f"`flowless rollback --stage {stage}` brings back the flows that handle it. "
            f"To lose it, add {FLAG}."
        )


def _messages(account: Account, url: str, _: str) -> str:
    sqs, count = account.client("sqs"), 0
    names = [f"ApproximateNumberOfMessages{state}" for state in ("", "NotVisible", "Delayed")]
    with suppress(sqs.exceptions.QueueDoesNotExist):
        attributes = sqs.get_queue_attributes(QueueUrl=url, AttributeNames=names)["Attributes"]
        count = sum(int(attributes.get(name, 0)) for name in names)
    return _amount(count, "message")


def _items(account: Account, table: str, logical_id: str) -> str:
    """A scan, since DynamoDB's own count is up to six hours old."""
    dynamodb, count = account.client("dynamodb"), 0
    only_lasting = _lasting_items() if logical_id == TABLE_ID else {}
    with suppress(dynamodb.exceptions.ResourceNotFoundException):
        scan = dynamodb.get_paginator("scan")
        for page in scan.paginate(TableName=table, Select="COUNT", ConsistentRead=True, **only_lasting):
            count += page["Count"]
            if count and "LastEvaluatedKey" in page:
                return f"at least {_amount(count, 'item')}"
    return _amount(count, "item")


def _lasting_items() -> dict[str, Any]:
    prefixes = {f":p{index}": {"S": prefix} for index, prefix in enumerate(_PASSING_ITEMS)}
    tests = [f"NOT begins_with(pk, {name})" for name in prefixes]
    return {
        "FilterExpression": " AND ".join([*tests, "(attribute_not_exists(#expires) OR #expires > :now)"]),
        "ExpressionAttributeNames": {"#expires": "expires"},
        "ExpressionAttributeValues": {**prefixes, ":now": {"N": str(int(time.time()))}},
    }


def _objects(account: Account, bucket: str, logical_id: str) -> str:
    passing = _PASSING_OBJECTS if logical_id == BUCKET_ID else ()
    lasting: Iterator[Any] = (
        found
        for found in versions_in(account, bucket)
        if "Size" in found and not found["Key"].startswith(passing)
    )
    count = len(list(islice(lasting, _COUNTED_AT_MOST)))
    return ("at least " if count == _COUNTED_AT_MOST else "") + _amount(count, "object")


def _amount(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}" if count else ""


_COUNTERS = {
    "AWS::SQS::Queue": _messages,
    "AWS::DynamoDB::Table": _items,
    "AWS::DynamoDB::GlobalTable": _items,
    BUCKET: _objects,
}
