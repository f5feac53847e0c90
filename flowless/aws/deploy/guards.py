"""Finds the data that a change would delete."""

from __future__ import annotations

import time
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

from flowless.aws.account import Account, at_once
from flowless.aws.deploy.buckets import versions_in
from flowless.aws.deploy.labels import labels_of
from flowless.aws.deployed import DeployedStack
from flowless.aws.sqs import depths
from flowless.aws.stack.metadata import Template, description_of
from flowless.aws.stack.state import BUCKET_ID, TABLE_ID
from flowless.compiler.edits.effects import Stranding
from flowless.compiler.edits.state import built_in_states
from flowless.language.problems import UserError, counted
from flowless.runtime.queues import limits
from flowless.runtime.ticks import CLAIMS as TICK_CLAIMS

FLAG = "--delete-data"
BUCKET = "AWS::S3::Bucket"

_ENOUGH_OBJECTS, _ENOUGH_TIMERS = 10_000, 100
_MOST_OBJECTS, _MOST_PAGES = 200_000, 200
"""Past these, a count of what may all be bookkeeping would take many minutes."""
_KEPT = ("Retain", "RetainExceptOnCreate")
# These serve messages, which are counted in their queues.
_PASSING_ITEMS = (limits.INBOX, limits.HOLDS, TICK_CLAIMS)
_PASSING_OBJECTS = (limits.PAYLOADS, limits.REPLIES, limits.WAITING)
_UNCOUNTED = (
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


def deleted_by_update(stack: DeployedStack, new: Template, changes: Iterable[dict[str, Any]]) -> list[str]:
    """The logical ids of what a change set would delete, by removing or replacing it."""
    to_delete = []
    for change in changes:
        name = change["LogicalResourceId"]
        if change["Action"] == "Remove":
            policy = stack.template["Resources"][name].get("DeletionPolicy")
        elif change.get("Replacement") in ("True", "Conditional"):
            policy = new["Resources"][name].get("UpdateReplacePolicy")
        else:
            continue
        if policy not in _KEPT:
            to_delete.append(name)
    return to_delete


def deleted_with_stack(template: Template) -> list[str]:
    return [name for name, it in template["Resources"].items() if it.get("DeletionPolicy") not in _KEPT]


def replaced_in_use(old: Template, new: Template, to_delete: Iterable[str]) -> list[str]:
    """The user's own queues and tables that one update replaces, so that they cannot be counted again."""
    own, before, after = description_of(new).get("ownResources", ()), old["Resources"], new["Resources"]
    return [
        name
        for name in to_delete
        if name in own
        and is_counted(before[name])
        # CloudFormation itself refuses to delete a bucket that has gained objects.
        and before[name]["Type"] != BUCKET
        and before[name].get("Properties") != after[name].get("Properties")
    ]


def lost_by_sources(old: Template, new: Template) -> list[Loss]:
    return [Loss(*loss) for state in built_in_states("source") for loss in state.losses(old, new)]


def is_counted(resource: dict[str, Any]) -> bool:
    return resource["Type"] in _COUNTERS


def losses(stack: DeployedStack, to_delete: Collection[str], in_use: Collection[str] = ()) -> list[Loss]:
    """Those `in_use` can gain data until they are deleted."""
    labels, resources = labels_of(stack.template), stack.template["Resources"]
    stores = [
        name for name in to_delete if is_counted(resources[name]) or resources[name]["Type"] in _UNCOUNTED
    ]
    # Without its role, a timer cannot fire.
    timers = {name: it for name, it in stack.description.get("timers", {}).items() if name in to_delete}
    stores = [name for name in (*stores, *timers) if name in stack.physical_ids]

    def held_by(name: str) -> str:
        if name in timers:
            return _timers(stack.account, timers[name])
        if not (count := _COUNTERS.get(resources[name]["Type"])):
            return "may hold data"
        if amount := count(stack.account, stack.physical_ids[name], name):
            return f"holds {amount}"
        return "may gain data while it is replaced" if name in in_use else ""

    found = zip(stores, at_once(held_by, stores), strict=True)
    return [Loss(str(labels[name]), holds) for name, holds in found if holds]


def buckets_among(stack: DeployedStack, to_delete: Iterable[str]) -> dict[str, str]:
    """Their names, by logical id."""
    buckets = [name for name in to_delete if stack.template["Resources"][name]["Type"] == BUCKET]
    return {name: stack.physical_ids[name] for name in buckets if name in stack.physical_ids}


def refuse(found: list[Loss], what: str) -> None:
    if found:
        listing = "".join(f"\n  {loss}" for loss in found)
        raise UserError(
            f"this {what} would delete data, so nothing was changed:{listing}\n"
            f"Drain the queues and dead letters and move what you need, or add {FLAG} to lose it."
        )


def refuse_to_strand(found: list[Stranding], what: str) -> None:
    if found:
        raise UserError(
            f"this {what} would strand waiting messages, so no flow was changed:{explain_stranded(found)}"
        )


def explain_stranded(found: list[Stranding]) -> str:
    return "".join(
        f"\n  {each}\n    To go ahead, {each.remedy}.\n    With {FLAG}, {each.fate}." for each in found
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


def _count_messages(account: Account, url: str, _: str) -> str:
    return _amount(sum(depths(account, url).values()), "message")


def _count_items(account: Account, table: str, logical_id: str) -> str:
    """A scan, since DynamoDB's own count is up to six hours old."""
    dynamodb, count = account.client("dynamodb"), 0
    asked = _lasting_items() if logical_id == TABLE_ID else {"Select": "COUNT"}
    kinds: set[str] = set()
    describe = _amount
    with suppress(dynamodb.exceptions.ResourceNotFoundException):
        pages = dynamodb.get_paginator("scan").paginate(TableName=table, ConsistentRead=True, **asked)
        for number, page in enumerate(pages, 1):
            count += page["Count"]
            kinds.update(item["pk"]["S"].partition("#")[0] for item in page.get("Items", ()))
            if "LastEvaluatedKey" in page and (count or number == _MOST_PAGES):
                describe = _part
                break
    return describe(count, "item") + (f" ({', '.join(sorted(kinds))})" if kinds else "")


def _lasting_items() -> dict[str, Any]:
    declared = (it for state in built_in_states("block", "source") for it in state.transient_items)
    prefixes = {f":p{index}": {"S": prefix} for index, prefix in enumerate((*_PASSING_ITEMS, *declared))}
    tests = [f"NOT begins_with(pk, {name})" for name in prefixes] + ["attribute_not_exists(#transient)"]
    return {
        "ProjectionExpression": "pk",
        "FilterExpression": " AND ".join([*tests, "(attribute_not_exists(#expires) OR #expires > :now)"]),
        "ExpressionAttributeNames": {"#expires": "expires", "#transient": "transient"},
        "ExpressionAttributeValues": {**prefixes, ":now": {"N": str(int(time.time()))}},
    }


def _objects(account: Account, bucket: str, logical_id: str) -> str:
    declared = (it for state in built_in_states("block", "source") for it in state.transient_objects)
    passing = (*_PASSING_OBJECTS, *declared) if logical_id == BUCKET_ID else ()
    count = 0
    for number, found in enumerate(versions_in(account, bucket), 1):
        count += "Size" in found and not found["Key"].startswith(passing)
        if count == _ENOUGH_OBJECTS or number == _MOST_OBJECTS:
            return _part(count, "object")
    return _amount(count, "object")


def _timers(account: Account, prefix: str) -> str:
    pages = account.pages("scheduler", "list_schedules", "Schedules", NamePrefix=prefix)
    count = len(list(islice(pages, _ENOUGH_TIMERS)))
    return f"serves {(_part if count == _ENOUGH_TIMERS else _amount)(count, 'timer')}" if count else ""


def _amount(count: int, noun: str) -> str:
    return counted(count, noun) if count else ""


def _part(count: int, noun: str) -> str:
    return f"at least {counted(count, noun)}" if count else f"more {noun}s than can be looked through"


_COUNTERS = {
    "AWS::SQS::Queue": _count_messages,
    "AWS::DynamoDB::Table": _count_items,
    "AWS::DynamoDB::GlobalTable": _count_items,
    BUCKET: _objects,
}
