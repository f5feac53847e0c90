"""Each flow's function, role and log group."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from flowless.aws.stack import naming
from flowless.aws.stack.builder import Stack, arn_of, ref, sub
from flowless.compiler import names
from flowless.compiler.policies import policy_document, trust_policy
from flowless.compiler.service import Function
from flowless.language.problems import Problems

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


def check(stack: Stack, problems: Problems) -> None:
    for function in stack.functions:
        aws, declared = function.aws, {entry["key"]: name for name, entry in function.config["env"].items()}
        for name in aws.environment.keys() & {
            *declared,
            *function.needs.variables,
            *stack.variables[function.name],
        }:
            remedy = (
                "; give a declared variable its value on AWS with deployedEnv" if name in declared else ""
            )
            problems.add(
                aws.at("environment", name), f'flow "{function.name}" has a variable {name} already{remedy}'
            )
        if aws.reserved_concurrency is not None and aws.provisioned_concurrency > aws.reserved_concurrency:
            problems.add(aws.at("provisionedConcurrency"), "this cannot be more than reservedConcurrency")
        least = sum(1 if queue.strict else 2 for queue in function.needs.queues.consumes)
        if 0 < (aws.reserved_concurrency or 0) < least:
            text = f'the queues of flow "{function.name}" start at least {least} invocations'
            text += ", and those that Lambda throttles use up their messages' receives"
            problems.add(aws.at("reservedConcurrency"), f"{text}; raise this, or set workers: 1")
        if aws.role and any(
            "service" in it and "account" in it for it in function.config.get("subjects", {}).values()
        ):
            text = "another account knows a service by its roles' names, so it must allow this whole account"
            problems.add(aws.at("role"), f'flow "{function.name}" has a role of yours, and {text}', "warning")


def policy_holder(resources: dict[str, Any], about: dict[str, Any]) -> dict[str, Any]:
    """What has a flow's `Policies`: its role's properties, or with `aws.role` its function's metadata."""
    role = about["roleLogicalId"]
    found: dict[str, Any] = (
        resources[role]["Properties"] if role else resources[about["logicalId"]]["Metadata"]
    )
    return found


def _add_function(stack: Stack, function: Function, code_key: str) -> None:
    aws, name = function.aws, naming.function_name(function)
    tags = {"Tags": [{"Key": key, "Value": aws.tags[key]} for key in sorted(aws.tags)]} if aws.tags else {}
    logs = stack.add(
        names.logical_id("Logs", function.name),
        "AWS::Logs::LogGroup",
        {"LogGroupName": naming.log_group_name(function), "RetentionInDays": aws.log_retention, **tags},
    )
    stack.grant(function, ["logs:CreateLogStream", "logs:PutLogEvents"], [arn_of(logs)])
    role, attributes = _role(stack, function), dict[str, Any]()
    if aws.role:
        # The role's owner decides what it may do. The plan shows what the flow needs.
        attributes["Metadata"] = {"Policies": role["Policies"]}
    else:
        stack.add(role_id(function), "AWS::IAM::Role", role | tags)
    # Few services have references, and writing the module is most of the time of a `validate`.
    has_variables = function.is_portable or stack.service.files.env.references.by_placeholder
    variables = {
        **aws.environment,
        "FLOWLESS_ACCOUNT": ref("AWS::AccountId"),
        **function.needs.variables,
        **stack.variables[function.name],
        **(function.module.variables if has_variables else {}),
    }
    properties: dict[str, Any] = {
        "FunctionName": name,
        "Runtime": aws.runtime,
        "Architectures": [aws.architecture],
        "Handler": HANDLER,
        "Code": {"S3Bucket": ref(BUCKET_PARAMETER), "S3Key": code_key},
        "MemorySize": aws.memory,
        "Timeout": function.timeout,
        "Role": aws.role or arn_of(role_id(function)),
        "LoggingConfig": {"LogGroup": ref(logs)},
        "Environment": {"Variables": dict(sorted(variables.items()))},
        **tags,
        **stack.function_properties[function.name],
    }
    if aws.tracing:
        properties["TracingConfig"] = {"Mode": "Active"}
    if aws.vpc:
        properties["VpcConfig"] = {"SubnetIds": aws.vpc.subnets, "SecurityGroupIds": aws.vpc.security_groups}
    optional = {
        "Layers": aws.layers,
        "KmsKeyArn": aws.kms_key,
        "ReservedConcurrentExecutions": aws.reserved_concurrency,
    }
    properties.update({key: value for key, value in optional.items() if value not in (None, [])})
    if before := stack.depends_on[function.name]:
        attributes["DependsOn"] = sorted(before)
    stack.description.setdefault("flows", {})[function.name] = {
        "logicalId": stack.add(function.logical_id, "AWS::Lambda::Function", properties, **attributes),
        "name": name,
        "roleLogicalId": None if aws.role else role_id(function),
        "logGroupLogicalId": logs,
        "logGroup": naming.log_group_name(function),
        "source": function.flow.source.type if function.flow.source else None,
        "events": aws.events.level,
        **({"stageVariable": function.module.stage_variable} if function.is_portable else {}),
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
