"""AWS's quotas, checked on the template, so that no deploy fails on one halfway."""

from __future__ import annotations

import json
import re
from collections import Counter
from typing import Any

from flowless.aws.stack.builder import Stack
from flowless.aws.stack.functions import policy_holder
from flowless.aws.stack.metadata import Template, compact
from flowless.language.problems import Problem, Problems

MAX_POLICY_CHARACTERS = 10_240
_MAX_PRINCIPALS = 50
_SHARED_POLICIES = {"AWS::SQS::QueuePolicy": ("queue", 8_192), "AWS::S3::BucketPolicy": ("bucket", 20_480)}

# An ARN that CloudFormation fills in is rarely shorter.
_SHORT_ARN = "x" * 60
_PSEUDO_VALUES = {"AWS::Partition": "aws", "AWS::Region": "us-east-1", "AWS::AccountId": "0" * 12}


def overruns(stack: Stack, template: Template | None = None) -> list[Problem]:
    """Only with the template is its size checked."""
    service, resources, problems = stack.service, stack.resources, Problems()
    types = Counter(resource["Type"] for resource in resources.values())
    for count, limit, what, who in (
        (len(resources), 500, "resources", "a CloudFormation stack"),
        (len(stack.parameters) - 2, 198, "env variables", "a CloudFormation stack"),
        (len(compact(template)) if template else 0, 1_000_000, "bytes of template", "a CloudFormation stack"),
        (types["AWS::ApiGatewayV2::Authorizer"], 10, "different JWT authorizers", "an HTTP API"),
    ):
        if count > limit:
            problems.add(
                service.files.at,
                f"these {len(service.functions)} flows need {count:,} {what}, and {who} may have {limit:,}; "
                "split them into several services",
            )
    for function in service.functions.values():
        policy = policy_holder(resources, stack.description["flows"][function.name])["Policies"][0][
            "PolicyDocument"
        ]
        if (size := _size(policy)) > MAX_POLICY_CHARACTERS:
            problems.add(
                service.files.flows[function.name].at("name"),
                f"this flow's IAM policy has about {size:,} characters, and a role may have "
                f"{MAX_POLICY_CHARACTERS:,}; split the flow, or shorten aws.permissions",
            )
    for name, resource in resources.items():
        if resource["Type"] in _SHARED_POLICIES and name not in stack.description["ownResources"]:
            store, limit = _SHARED_POLICIES[resource["Type"]]
            document = resource["Properties"]["PolicyDocument"]
            accounts = [each["Principal"].get("AWS") for each in document["Statement"]]
            count = sum(len(each) if isinstance(each, list) else 1 for each in accounts)
            if store == "queue" and count > _MAX_PRINCIPALS:
                text = (
                    f"the `allow` entries of a queue name {count} accounts, and SQS takes {_MAX_PRINCIPALS}"
                )
                problems.add(service.files.at, f"{text}; give some of them another subject")
            elif (size := _size(document)) > limit:
                problems.add(
                    service.files.at,
                    f"the `allow` entries need a {store} policy of about {size:,} characters, and one may "
                    f"have {limit:,}; admit a whole account in place of its services",
                )
    return problems.all


def _size(policy: dict[str, Any]) -> int:
    return len(json.dumps(_filled_in(policy), separators=(",", ":")))


def _filled_in(value: Any) -> Any:
    if isinstance(value, list):
        return [_filled_in(item) for item in value]
    if not isinstance(value, dict):
        return value
    if isinstance(text := value.get("Fn::Sub"), str):
        return re.sub(r"\$\{(.+?)\}", lambda found: _PSEUDO_VALUES.get(found[1], _SHORT_ARN), text)
    if len(value) == 1 and next(iter(value)).startswith(("Ref", "Fn::")):
        return _SHORT_ARN
    return {key: _filled_in(item) for key, item in value.items()}
