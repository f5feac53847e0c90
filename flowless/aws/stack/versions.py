"""Provisioned concurrency, which Lambda gives only to a published version, and the alias that leads to it."""

from __future__ import annotations

import json
from typing import Any

from flowless.aws.stack.builder import Stack, arn_of, ref
from flowless.aws.stack.references import names_in
from flowless.compiler import names
from flowless.compiler.service import Function

ALIAS = "live"
REVISION_PARAMETER = "EnvRevision"
"""Changes with the env values, which a version freezes and the template does not show."""

_CALLERS = (
    "AWS::ApiGatewayV2::Integration",
    "AWS::Events::Rule",
    "AWS::IAM::Role",
    "AWS::Lambda::EventSourceMapping",
    "AWS::Lambda::Permission",
    "AWS::Scheduler::Schedule",
)


def add(stack: Stack) -> None:
    """Call it when the stack has all its resources."""
    for function in stack.functions:
        if function.aws.provisioned_concurrency:
            _call_through(stack, function, _add_alias(stack, function))


def _add_alias(stack: Stack, function: Function) -> str:
    stack.parameters[REVISION_PARAMETER] = {"Type": "String", "NoEcho": True, "Default": "none"}
    properties = stack.resources[function.logical_id]["Properties"]
    named = [stack.resources.get(name) for name in sorted(names_in(properties))]
    digest = names.digest(json.dumps([properties, named], sort_keys=True), length=16)
    revision = {"Fn::Join": ["-", [digest, ref(REVISION_PARAMETER)]]}
    # A new description publishes a version, which Lambda refuses unless the function has changed too.
    properties["Environment"]["Variables"]["FLOWLESS_REVISION"] = revision
    owner = {"FunctionName": ref(function.logical_id)}
    version = stack.add(
        names.logical_id("Version", function.name), "AWS::Lambda::Version", {**owner, "Description": revision}
    )
    alias = {
        **owner,
        "Name": ALIAS,
        "FunctionVersion": {"Fn::GetAtt": [version, "Version"]},
        "ProvisionedConcurrencyConfig": {
            "ProvisionedConcurrentExecutions": function.aws.provisioned_concurrency
        },
    }
    return stack.add(names.logical_id("Alias", function.name), "AWS::Lambda::Alias", alias)


def _call_through(stack: Stack, function: Function, alias: str) -> None:
    def redirected(value: Any) -> Any:
        if value in (arn_of(function.logical_id), ref(function.logical_id)):
            return ref(alias)
        if isinstance(value, dict):
            return {key: redirected(member) for key, member in value.items()}
        return list(map(redirected, value)) if isinstance(value, list) else value

    for name, resource in stack.resources.items():
        if name in stack.service.files.aws.resources or function.logical_id not in names_in(resource):
            continue
        if resource["Type"] in _CALLERS:
            resource["Properties"] = redirected(resource["Properties"])
        elif resource["Type"] == "AWS::Lambda::EventInvokeConfig":
            resource["Properties"]["Qualifier"] = ALIAS
            resource["DependsOn"] = [*resource.get("DependsOn", ()), alias]
