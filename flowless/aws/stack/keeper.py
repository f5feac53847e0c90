"""The function that keeps dead letters past SQS's 14 days, and its schedule.

An event source mapping or an alarm could start it too, but each costs far more while the queues are empty.
"""

from __future__ import annotations

import json
from typing import Any

from flowless.aws.stack import naming
from flowless.aws.stack.builder import Stack, arn_of, ref, sub
from flowless.aws.stack.functions import BUCKET_PARAMETER, HANDLER
from flowless.aws.stack.schedules import scheduler_role
from flowless.aws.stack.state import BUCKET_ID
from flowless.compiler import names
from flowless.compiler.needs.queues import queues_of
from flowless.compiler.policies import policy_document, trust_policy
from flowless.compiler.service import Service
from flowless.runtime.queues.keeper import schedule_input
from flowless.runtime.queues.redrive import OBJECT_PREFIXES

_NAME = "dead-letter-keeper"
_MOST_QUEUES = 60
"""For one function, since its role's policy names them all and has a size limit."""
_ON_QUEUES = [
    "sqs:ChangeMessageVisibility",
    "sqs:DeleteMessage",
    "sqs:GetQueueAttributes",
    "sqs:ReceiveMessage",
    "sqs:SendMessage",
]


def bundle_name(service: Service) -> str | None:
    """What its bundle is called among the flows'. None for a service that has no dead-letter queue."""
    if not (queues_of(service) or any(f.needs.schedules.schedule for f in service.functions.values())):
        return None
    name = _NAME
    while name in service.functions:
        name += "_"
    return name


def add(stack: Stack, code_key: str) -> None:
    """It reads the queues', the schedules' and the state's parts."""
    owners = [each for part in ("queues", "schedules") for each in stack.description.get(part, {}).values()]
    queues = sorted((each["deadLetterLogicalId"], each["deadLetterName"]) for each in owners)
    stack.description["keepers"] = [
        _add_keeper(stack, number, dict(queues[start : start + _MOST_QUEUES]), code_key)
        for number, start in enumerate(range(0, len(queues), _MOST_QUEUES), 1)
    ]


def _add_keeper(stack: Stack, number: int, queues: dict[str, str], code_key: str) -> dict[str, Any]:
    """`queues` are names by logical id."""
    service, aws = stack.service, stack.service.files.aws
    # With more parts than a flow's, its names cannot be those of one.
    parts = (_NAME, str(number))
    name = names.readable_name(service.name, service.stage, *parts, limit=64)
    log_group = f"/aws/lambda/{name}"
    logs = stack.add(
        f"DeadLetterKeeper{number}Logs",
        "AWS::Logs::LogGroup",
        {"LogGroupName": log_group, "RetentionInDays": aws.log_retention},
    )
    role = stack.add(
        f"DeadLetterKeeper{number}Role",
        "AWS::IAM::Role",
        {
            "RoleName": sub(naming.role_name(service, *parts)),
            "AssumeRolePolicyDocument": trust_policy("lambda"),
            "Policies": [{"PolicyName": "keeper", "PolicyDocument": _policy(stack, logs, list(queues))}],
        },
    )
    function = stack.add(
        f"DeadLetterKeeper{number}Function",
        "AWS::Lambda::Function",
        {
            "FunctionName": name,
            "Runtime": aws.runtime,
            "Architectures": [aws.architecture],
            "Handler": HANDLER,
            "Code": {"S3Bucket": ref(BUCKET_PARAMETER), "S3Key": code_key},
            "MemorySize": 1024,
            "Timeout": 900,
            "Role": arn_of(role),
            "LoggingConfig": {"LogGroup": ref(logs)},
            "Environment": {"Variables": {"FLOWLESS_ACCOUNT": ref("AWS::AccountId")}},
        },
    )
    caller = stack.add(f"DeadLetterKeeper{number}ScheduleRole", "AWS::IAM::Role", scheduler_role(function))
    event = schedule_input(list(queues.values()), stack.description.get("bucket"))
    schedule = stack.add(
        f"DeadLetterKeeper{number}Schedule",
        "AWS::Scheduler::Schedule",
        {
            "Name": name,
            # A message that SQS moves keeps its age, so it can arrive with little time left.
            "ScheduleExpression": "rate(1 hour)",
            "FlexibleTimeWindow": {"Mode": "OFF"},
            "Target": {"Arn": arn_of(function), "RoleArn": arn_of(caller), "Input": json.dumps(event)},
        },
    )
    return {
        "logicalId": function,
        "name": name,
        "roleLogicalId": role,
        "logGroupLogicalId": logs,
        "logGroup": log_group,
        "scheduleLogicalId": schedule,
        "scheduleRoleLogicalId": caller,
    }


def _policy(stack: Stack, logs: str, queues: list[str]) -> dict[str, Any]:
    grants: list[dict[str, Any]] = [
        {"Action": ["logs:CreateLogStream", "logs:PutLogEvents"], "Resource": [arn_of(logs)]},
        {"Action": _ON_QUEUES, "Resource": [arn_of(queue) for queue in queues]},
    ]
    if "bucket" in stack.description:
        patterns = [f"{prefix}*" for prefix in OBJECT_PREFIXES]
        objects = [{"Fn::Join": ["", [arn_of(BUCKET_ID), f"/{pattern}"]]} for pattern in patterns]
        # S3 answers 404 for a missing key only to those who may list.
        within = {"StringLikeIfExists": {"s3:prefix": patterns}}
        grants += [
            {"Action": ["s3:GetObject", "s3:PutObject"], "Resource": objects},
            {"Action": ["s3:ListBucket"], "Resource": [arn_of(BUCKET_ID)], "Condition": within},
        ]
    return policy_document([{"Effect": "Allow", **grant} for grant in grants])
