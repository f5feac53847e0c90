"""The service's table and bucket, and each function's access to its own part of them."""

from collections import defaultdict

from flowless.aws.stack.builder import Stack, arn_of, sub
from flowless.compiler import names
from flowless.compiler.needs.state import TABLE_SCHEMA

TABLE_ID = "StateTable"
BUCKET_ID = "PayloadBucket"

_LIST = "s3:ListBucket"
_PUBLIC_ACCESS = ("BlockPublicAcls", "BlockPublicPolicy", "IgnorePublicAcls", "RestrictPublicBuckets")


def add(stack: Stack) -> None:
    if any(function.needs.state.table for function in stack.functions):
        _add_table(stack)
    if any(function.needs.state.bucket for function in stack.functions):
        _add_bucket(stack)


def _add_table(stack: Stack) -> None:
    name = names.table_name(stack.service.name, stack.service.stage)
    expiry = {"AttributeName": "expires", "Enabled": True}
    stack.add(
        TABLE_ID,
        "AWS::DynamoDB::Table",
        {"TableName": name, **TABLE_SCHEMA, "TimeToLiveSpecification": expiry},
    )
    stack.description["table"] = name
    for function in stack.functions:
        for actions, prefixes in _by_actions(function.needs.state.table).items():
            keys = {"dynamodb:LeadingKeys": [f"{prefix}*" for prefix in prefixes]}
            stack.grant(function, actions, [arn_of(TABLE_ID)], {"ForAllValues:StringLike": keys})


def _add_bucket(stack: Stack) -> None:
    name = names.bucket_name(stack.service.name, stack.service.stage)
    properties = {
        "BucketName": sub(name.format(account="${AWS::AccountId}", region="${AWS::Region}")),
        "PublicAccessBlockConfiguration": dict.fromkeys(_PUBLIC_ACCESS, True),
        "OwnershipControls": {"Rules": [{"ObjectOwnership": "BucketOwnerEnforced"}]},
    }
    expiry: dict[str, int] = {}
    for function in stack.functions:
        for prefix, days in function.needs.state.expiry_days.items():
            expiry[prefix] = max(days, expiry.get(prefix, 0))
    if expiry:
        rules = [
            {"Prefix": prefix, "Status": "Enabled", "ExpirationInDays": days}
            for prefix, days in sorted(expiry.items())
        ]
        properties["LifecycleConfiguration"] = {"Rules": rules}
    stack.add(BUCKET_ID, "AWS::S3::Bucket", properties)
    stack.description["bucket"] = name

    for function in stack.functions:
        for actions, prefixes in _by_actions(function.needs.state.bucket).items():
            if on_objects := set(actions) - {_LIST}:
                objects = [{"Fn::Join": ["", [arn_of(BUCKET_ID), f"/{prefix}*"]]} for prefix in prefixes]
                stack.grant(function, on_objects, objects)
            if _LIST in actions:
                # S3 answers 404 for a missing key only to those who may list. That check names no prefix.
                within = {"s3:prefix": [f"{prefix}*" for prefix in prefixes]}
                stack.grant(function, [_LIST], [arn_of(BUCKET_ID)], {"StringLikeIfExists": within})


def _by_actions(actions_by_prefix: dict[str, set[str]]) -> dict[tuple[str, ...], list[str]]:
    prefixes = defaultdict(list)
    for prefix, actions in sorted(actions_by_prefix.items()):
        prefixes[tuple(sorted(actions))].append(prefix)
    return prefixes
