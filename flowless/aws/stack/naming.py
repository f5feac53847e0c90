"""Names of the stack and of what every flow has. A changed name replaces its resource, so these stay."""

from __future__ import annotations

import json
import re
from typing import TYPE_CHECKING

from flowless.compiler import names

if TYPE_CHECKING:
    from flowless.aws.stack.builder import Stack
    from flowless.compiler.service import Function, Service

NAME_PROPERTIES = {"AWS::IAM::Role": "RoleName", "AWS::Events::Rule": "Name"}


def stack_name(service: str, stage: str) -> str:
    """`<service>-<stage>`, or where CloudFormation would refuse that, its usable part and a hash."""
    name = f"{service}-{stage}"
    if re.fullmatch(r"[A-Za-z][A-Za-z0-9-]{0,127}", name):
        return name
    usable = re.sub(r"[^A-Za-z0-9]+", "-", name).strip("-")
    return f"{'' if usable[0].isalpha() else 'fl-'}{usable[:100]}-{names.digest(service, stage)}"


def artifact_prefix(service: str, stage: str) -> str:
    """Starts the keys of everything that the stack keeps in the artifact bucket."""
    return f"{stack_name(service, stage)}/"


def code_key(service: str, stage: str, digest: str) -> str:
    return f"{artifact_prefix(service, stage)}code/{digest}.zip"


def function_name(function: Function) -> str:
    return names.readable_name(function.service.name, function.service.stage, function.name, limit=64)


def log_group_name(function: Function) -> str:
    return f"/aws/lambda/{function_name(function)}"


def role_name(service: Service, *parts: str) -> str:
    """For `Fn::Sub`. IAM is global, so the name has the region in it."""
    start = names.service_id(service.name, service.stage)
    return f"{start}-${{AWS::Region}}-{names.readable_name(*parts, limit=26)}"


def name_the_rest(stack: Stack) -> None:
    """A name that CloudFormation makes has only part of the stack's, so a deployer's policy can miss it."""
    service = stack.service
    for id, resource in stack.resources.items():
        key = NAME_PROPERTIES.get(resource["Type"])
        if key is None or id in service.files.aws.resources or key in (properties := resource["Properties"]):
            continue
        if key == "RoleName":
            properties[key] = {"Fn::Sub": role_name(service, id)}
        else:
            # A rule that moves to another bus is replaced, which takes another name.
            bus = json.dumps(properties.get("EventBusName", ""))
            properties[key] = names.readable_name(
                service.name, service.stage, id, names.digest(bus), limit=64
            )
