"""A CloudFormation template in the making."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from flowless.compiler.service import Function, Service


def ref(logical_id: str) -> dict[str, Any]:
    return {"Ref": logical_id}


def arn_of(logical_id: str) -> dict[str, Any]:
    return {"Fn::GetAtt": [logical_id, "Arn"]}


def sub(text: str) -> dict[str, Any]:
    """Never pass it a user's text: CloudFormation would expand any `${…}` there."""
    return {"Fn::Sub": text}


class Stack:
    """Each module of this package has an `add(stack)`. Functions and their roles are added last."""

    def __init__(self, service: Service) -> None:
        self.service = service
        self.resources: dict[str, dict[str, Any]] = {}
        self.parameters: dict[str, dict[str, Any]] = {}
        self.conditions: dict[str, dict[str, Any]] = {}
        self.outputs: dict[str, Any] = {}
        """Values by output name."""
        self.description: dict[str, Any] = {}
        """Plain data for the commands that read a deployed stack. It is kept in the template's Metadata."""
        self.statements: dict[str, list[dict[str, Any]]] = defaultdict(list)
        """Each function's policy, by flow."""
        self.variables: dict[str, dict[str, Any]] = defaultdict(dict)
        """Each function's environment, by flow."""
        self.function_properties: dict[str, dict[str, Any]] = defaultdict(dict)
        """Further properties of each `AWS::Lambda::Function`, by flow."""
        self.depends_on: dict[str, set[str]] = defaultdict(set)
        """The logical ids of what must exist before each function does, by flow."""

    @property
    def functions(self) -> Iterable[Function]:
        return self.service.functions.values()

    def add(self, logical_id: str, type: str, properties: dict[str, Any], **attributes: Any) -> str:
        """Add a resource, with attributes such as `DependsOn`. Gives its id."""
        self.resources[logical_id] = {"Type": type, "Properties": properties, **attributes}
        return logical_id

    def grant(
        self,
        function: Function,
        actions: Iterable[str],
        resources: Iterable[Any],
        condition: dict[str, Any] | None = None,
    ) -> None:
        statement: dict[str, Any] = {
            "Effect": "Allow",
            "Action": sorted(actions),
            "Resource": list(resources),
        }
        if condition:
            statement["Condition"] = condition
        if statement not in self.statements[function.name]:
            self.statements[function.name].append(statement)
