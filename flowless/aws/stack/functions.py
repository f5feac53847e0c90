"""Each flow's function, role and log group."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from flowless.aws.stack import naming
from flowless.aws.stack.builder import Stack, arn_of, ref, sub
from flowless.compiler import names
from flowless.compiler.policies import policy_document, trust_policy
from flowless.compiler.service import Function

HANDLER = "handler.handler"
BUCKET_PARAMETER = "ArtifactBucket"

_NETWORK_ACTIONS = [
    "ec2:AssignPrivateIpAddresses",
    "ec2:CreateNetworkInterface",
    "ec2:DeleteNetworkInterface",
    "ec2:DescribeNetworkInterfaces",
    "ec2:DescribeSubnets",
    "ec2:UnassignPrivateIpAddresses",
]


def role_id(function: Function) -> str:
    return names.logical_id("Role", function.name)


def add(stack: Stack, code_keys: Mapping[str, str]) -> None:
    for function in stack.functions:
        _add_function(stack, function, code_keys[function.name])
    if boundary := stack.service.files.aws.permissions_boundary:
        for resource in stack.resources.values():
            if resource["Type"] == "AWS::IAM::Role":
                resource["Properties"] = {"PermissionsBoundary": boundary, **resource.get("Properties", {})}


def _add_function(stack: Stack, function: Function, code_key: str) -> None:
    aws, name = function.aws, naming.function_name(function)
    tags = {"Tags": [{"Key": key, "Value": aws.tags[key]} for key in sorted(aws.tags)]} if aws.tags else {}
    logs = stack.add(
        names.logical_id("Logs", function.name),
        "AWS::Logs::LogGroup",
        {"LogGroupName": naming.log_group_name(function), "RetentionInDays": aws.log_retention, **tags},
    )
    stack.grant(function, ["logs:CreateLogStream", "logs:PutLogEvents"], [arn_of(logs)])
    role = stack.add(role_id(function), "AWS::IAM::Role", _role(stack, function) | tags)
    variables = {
        "FLOWLESS_ACCOUNT": ref("AWS::AccountId"),
        **function.needs.variables,
        **stack.variables[function.name],
    }
    properties: dict[str, Any] = {
        "FunctionName": name,
        "Runtime": aws.runtime,
        "Architectures": [aws.architecture],
        "Handler": HANDLER,
        "Code": {"S3Bucket": ref(BUCKET_PARAMETER), "S3Key": code_key},
        "MemorySize": aws.memory,
        "Timeout": function.timeout,
        "Role": arn_of(role),
        "LoggingConfig": {"LogGroup": ref(logs)},
        "Environment": {"Variables": dict(sorted(variables.items()))},
        **tags,
        **stack.function_properties[function.name],
    }
    if aws.tracing:
        properties["TracingConfig"] = {"Mode": "Active"}
    if aws.vpc:
        properties["VpcConfig"] = {"SubnetIds": aws.vpc.subnets, "SecurityGroupIds": aws.vpc.security_groups}
    order = {"DependsOn": sorted(before)} if (before := stack.depends_on[function.name]) else {}
    stack.description.setdefault("flows", {})[function.name] = {
        "logicalId": stack.add(function.logical_id, "AWS::Lambda::Function", properties, **order),
        "name": name,
        "roleLogicalId": role,
        "logGroupLogicalId": logs,
        "logGroup": naming.log_group_name(function),
        "source": function.flow.source.type if function.flow.source else None,
        "events": aws.events.level,
    }


def _role(stack: Stack, function: Function) -> dict[str, Any]:
    aws = function.aws
    for grant in function.needs.grants:
        stack.grant(function, grant.actions, grant.resources)
    if aws.tracing:
        # Neither X-Ray's actions nor EC2's below can name a resource.
        stack.grant(function, ["xray:PutTelemetryRecords", "xray:PutTraceSegments"], ["*"])
    statements = _merged(stack.statements[function.name])
    if aws.vpc:
        statements.append({"Effect": "Allow", "Action": _NETWORK_ACTIONS, "Resource": ["*"]})
    if any("ec2:CreateNetworkInterface" in statement["Action"] for statement in statements):
        # Lambda makes network interfaces with this role, for a VPC or a Kafka cluster. The code may not.
        own_code = {"Null": {"lambda:SourceFunctionArn": "false"}}
        statements.append(
            {"Effect": "Deny", "Action": _NETWORK_ACTIONS, "Resource": ["*"], "Condition": own_code}
        )
    statements += [
        {"Effect": extra.effect.title(), "Action": extra.actions, "Resource": extra.resources}
        | ({"Condition": extra.condition} if extra.condition else {})
        for extra in aws.permissions
    ]
    return {
        "RoleName": sub(naming.role_name(function.service, function.name)),
        "AssumeRolePolicyDocument": trust_policy("lambda"),
        # Inline, so that the policy is there by the time a queue's mapping checks it.
        "Policies": [{"PolicyName": "flow", "PolicyDocument": policy_document(statements)}],
        **({"PermissionsBoundary": aws.permissions_boundary} if aws.permissions_boundary else {}),
    }


def _merged(statements: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """One statement for those that differ only in their resources, as a role's policy has a size limit."""
    merged: dict[str, dict[str, Any]] = {}
    for statement in statements:
        empty = {**statement, "Resource": []}
        resources = merged.setdefault(repr(empty), empty)["Resource"]
        for resource in statement["Resource"]:
            if resource not in resources:
                resources.append(resource)
    return list(merged.values())
