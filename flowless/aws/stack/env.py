"""How each variable reaches the functions that read it, without its value entering the template."""

from __future__ import annotations

import re
from typing import Any

from flowless.aws.stack.builder import Stack, ref, sub
from flowless.compiler import names
from flowless.compiler.service import Function

UNSET = "(unset by flowless)"
"""A parameter's default. Empty text could not tell an unset variable from an empty one."""
GIVEN_PARAMETER = "GivenEnv"
"""Lists the parameters that have a value, since CloudFormation shows nothing of a NoEcho one."""


def add(stack: Stack) -> None:
    described = stack.description["env"] = {}
    for function in stack.functions:
        for name, entry in function.config["env"].items():
            if "from" in entry:
                _grant_secret(stack, function, entry["from"])
            elif name in function.aws.deployed_env:
                stack.variables[function.name][entry["key"]] = function.aws.deployed_env[name]
            else:
                variable = stack.service.files.env.variables[name]
                parameter = _add_parameter(stack, name)
                stack.variables[function.name][entry["key"]] = {
                    "Fn::If": [f"Has{parameter}", ref(parameter), ref("AWS::NoValue")]
                }
                in_settings = name in stack.service.files.env.in_use
                about = {
                    "parameter": parameter,
                    "key": entry["key"],
                    "required": variable.required or (in_settings and variable.default is None),
                    "fallback": "nowhere, so it is unset" if variable.default is None else "the flow files",
                    "flows": [],
                }
                described.setdefault(name, about)["flows"].append(function.name)
    if described:
        stack.parameters[GIVEN_PARAMETER] = {"Type": "String", "Default": "none"}
        stack.outputs[f"{GIVEN_PARAMETER}Parameters"] = ref(GIVEN_PARAMETER)


def _add_parameter(stack: Stack, name: str) -> str:
    parameter = names.logical_id("Env", name)
    stack.parameters[parameter] = {"Type": "String", "NoEcho": True, "Default": UNSET, "Description": name}
    stack.conditions[f"Has{parameter}"] = {"Fn::Not": [{"Fn::Equals": [ref(parameter), UNSET]}]}
    return parameter


def _grant_secret(stack: Stack, function: Function, source: str) -> None:
    store, _, name = source.partition(":")
    name = name.partition("#")[0]
    arn: Any
    if store == "ssm":
        # A parameter's name may end in a version or a label.
        if name.startswith("arn:"):
            arn = ":".join(name.split(":")[:6])
        else:
            arn = _in_this_account("ssm", f"parameter/{name.partition(':')[0].removeprefix('/')}")
        stack.grant(function, ["ssm:GetParameter"], [arn])
        return
    # AWS ends a secret's ARN with six random characters, which a user may leave out.
    if name.startswith("arn:"):
        arns: list[Any] = [name] if re.search(r"-\w{6}$", name) else [name, f"{name}-??????"]
    else:
        arns = [_in_this_account("secretsmanager", f"secret:{name}-??????")]
    stack.grant(function, ["secretsmanager:GetSecretValue"], arns)


def _in_this_account(service: str, resource: str) -> dict[str, Any]:
    start = sub(f"arn:${{AWS::Partition}}:{service}:${{AWS::Region}}:${{AWS::AccountId}}:")
    return {"Fn::Join": ["", [start, resource]]}
