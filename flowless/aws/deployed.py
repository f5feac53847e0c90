"""A service's stack, as it is on AWS."""

from __future__ import annotations

import json
from functools import cached_property
from pathlib import Path
from typing import Any

from botocore.exceptions import ClientError

from flowless.aws.account import Account, error_text
from flowless.aws.stack.metadata import Template, description_of, is_written
from flowless.aws.stack.naming import stack_name
from flowless.language.loader import ServiceFiles, load_service
from flowless.language.problems import Problems, UserError, unknown
from flowless.language.references import with_real_arns

# A resource that failed on a taken name can carry the id of whatever has that name.
_NOT_OWNED = ("CREATE_FAILED", "DELETE_COMPLETE", "DELETE_SKIPPED")


def identify(path: Path, stage: str) -> ServiceFiles:
    """A service's name and settings, without compiling it: a broken block must not stop an operator."""
    problems = Problems()
    files = load_service(path, stage, problems)
    problems.raise_errors()
    return files


def describe_stack(account: Account, name: str) -> dict[str, Any] | None:
    """CloudFormation's record of a stack, or None if there is none."""
    try:
        record: dict[str, Any] = account.client("cloudformation").describe_stacks(StackName=name)["Stacks"][0]
    except ClientError as error:
        if "does not exist" in error_text(error):
            return None
        raise
    return None if record["StackStatus"] == "DELETE_COMPLETE" else record


def outputs_of(record: dict[str, Any]) -> dict[str, str]:
    return {output["OutputKey"]: output["OutputValue"] for output in record.get("Outputs", ())}


class DeployedStack:
    def __init__(self, account: Account, record: dict[str, Any], template: Template) -> None:
        self.account = account
        self.record = record
        """As DescribeStacks gives it."""
        self.template = template
        self.name: str = record["StackName"]
        self.id: str = record["StackId"]
        self.status: str = record["StackStatus"]
        self.outputs = outputs_of(record)
        self.description = description_of(template)
        """What the stack's modules put in `stack.description`."""
        if references := self.description.get("references"):
            arns = {each: self.outputs[name] for each, name in references.items() if name in self.outputs}
            self.description = json.loads(with_real_arns(json.dumps(self.description), arns))

    @classmethod
    def find(cls, account: Account, service: str, stage: str) -> DeployedStack:
        if stack := cls.look_for(account, service, stage):
            return stack
        raise UserError(
            f"{service} has no stage {stage} in account {account.id}, {account.region}; "
            f"check --stage, --profile and --region, or run `flowless deploy --stage {stage}`"
        )

    @classmethod
    def look_for(cls, account: Account, service: str, stage: str) -> DeployedStack | None:
        """None if it is not deployed. Raises UserError if the name belongs to another stack."""
        name = stack_name(service, stage)
        with account.explained():
            record = describe_stack(account, name)
            # A change set that was never executed leaves an empty stack in review.
            if record is None or record["StackStatus"] == "REVIEW_IN_PROGRESS":
                return None
            found = account.client("cloudformation").get_template(StackName=record["StackId"])
        body = found.get("TemplateBody")
        stack = cls(account, record, body if isinstance(body, dict) else {})
        if not stack.description:
            raise foreign_stack(name)
        if (owner := (stack.description["service"], stack.description["stage"])) != (service, stage):
            raise UserError(
                f'stack {name} belongs to service "{owner[0]}", stage {owner[1]}, and is left alone; '
                "choose another service name or --stage"
            )
        return stack

    @cached_property
    def physical_ids(self) -> dict[str, str]:
        """By logical id, for the resources that exist."""
        with self.account.explained():
            listed = self.account.pages(
                "cloudformation", "list_stack_resources", "StackResourceSummaries", StackName=self.id
            )
            return {
                resource["LogicalResourceId"]: resource["PhysicalResourceId"]
                for resource in listed
                if resource.get("PhysicalResourceId") and resource["ResourceStatus"] not in _NOT_OWNED
            }

    @property
    def parameters(self) -> dict[str, str]:
        """A NoEcho parameter's value is asterisks."""
        return {p["ParameterKey"]: p.get("ParameterValue", "") for p in self.record.get("Parameters", ())}

    @property
    def function_names(self) -> dict[str, str]:
        """By flow."""
        return {flow: about["name"] for flow, about in self.description.get("flows", {}).items()}

    @property
    def log_groups(self) -> dict[str, str]:
        """By flow."""
        return {flow: about["logGroup"] for flow, about in self.description.get("flows", {}).items()}

    @property
    def last_deploy(self) -> float:
        """When it began, in Unix seconds."""
        return float((self.record.get("LastUpdatedTime") or self.record["CreationTime"]).timestamp())

    @property
    def tags(self) -> dict[str, str]:
        return {tag["Key"]: tag["Value"] for tag in self.record.get("Tags", ())}

    @property
    def routes(self) -> list[dict[str, Any]]:
        """Those that the user wrote."""
        return [route for route in self.description.get("routes", ()) if is_written(route)]

    @property
    def urls(self) -> list[tuple[str, str]]:
        """Each route as a method and a URL, with its flow."""
        base = self.outputs.get("DomainUrl") or self.outputs.get("ApiUrl")
        return [(f"{route['method']} {base}{route['path']}", route["flow"]) for route in self.routes]

    def function_name(self, flow: str) -> str:
        if flow not in self.function_names:
            raise UserError(f"stack {self.name}: {unknown('flow', flow, self.function_names)}")
        return self.function_names[flow]

    def queue_url(self, logical_id: str) -> str:
        if logical_id not in self.physical_ids:
            raise UserError(f"stack {self.name} is {self.status}, and lacks its queue {logical_id}")
        return self.physical_ids[logical_id]

    def summary(self) -> dict[str, Any]:
        """What `deploy --json` prints."""
        queues = self.description.get("queues", {})
        return {
            "stack": self.name,
            "apiId": self.outputs.get("ApiId"),
            "apiUrl": self.outputs.get("ApiUrl"),
            "eventsTopicArn": self.outputs.get("EventsTopicArn"),
            "functions": self.function_names,
            "queues": {key: self.queue_url(q["logicalId"]) for key, q in queues.items() if q["logicalId"]},
        }


def foreign_stack(name: str) -> UserError:
    return UserError(
        f"stack {name} was not created by flowless, and is left alone; choose another service name or --stage"
    )
