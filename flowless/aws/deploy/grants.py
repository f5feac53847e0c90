"""A template's IAM policies, one sentence a grant, so that two templates' can be compared."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from flowless.aws.deploy.labels import Label
from flowless.aws.stack.events import TOPIC_ID
from flowless.aws.stack.functions import policy_holder
from flowless.aws.stack.metadata import Template, description_of

_PSEUDO = {"AWS::Partition": "aws", "AWS::Region": "<region>", "AWS::AccountId": "<this account>"}


def grants_in(template: Template, labels: Mapping[str, Label]) -> list[tuple[str, str]]:
    """Pairs of a kind, "iam" or "cross-service", and a sentence."""
    if not template:
        return []
    description = description_of(template)
    roles = {about["roleLogicalId"]: flow for flow, about in description["flows"].items()}
    # Every flow may write its own log, and reports to the service's own topic.
    functions = (*description["flows"].values(), *description.get("keepers", ()))
    routine = {about["logGroupLogicalId"] for about in functions} | {TOPIC_ID}
    words = _Words(labels, routine)
    found = list(_peers(description))
    for logical_id, resource in template["Resources"].items():
        properties = resource.get("Properties") or {}
        holder = roles.get(logical_id) or str(labels[logical_id])
        for policy in [properties, *_listed(properties.get("Policies"))]:
            document = policy.get("PolicyDocument")
            for statement in _listed(document.get("Statement") if isinstance(document, dict) else None):
                found += [("iam", sentence) for sentence in words.sentences(holder, statement)]
        for managed in _listed(properties.get("ManagedPolicyArns")):
            found.append(("iam", f"{holder} has the policy {words.value(managed)}"))
        if boundary := properties.get("PermissionsBoundary"):
            found.append(("iam", f"{holder} is bounded by {words.value(boundary)}"))
    for flow, about in description["flows"].items():
        if not about["roleLogicalId"]:
            (policy,) = policy_holder(template["Resources"], about)["Policies"]
            for statement in policy["PolicyDocument"]["Statement"]:
                sentences = _Words(labels, set()).sentences(flow, statement)
                found += [("iam", f"for you to grant: {sentence}") for sentence in sentences]
    return list(dict.fromkeys(found))


def _peers(description: dict[str, Any]) -> Iterator[tuple[str, str]]:
    def peer(about: dict[str, Any]) -> str:
        who = f"{about['service']} (stage {about['stage']})" if about.get("service") else "anyone"
        return f"{who} in {'account ' + about['account'] if about.get('account') else 'this account'}"

    for key, queue in description.get("queues", {}).items():
        for allowed in queue.get("allow", ()):
            yield "cross-service", f"{peer(allowed)} may send to queue {key}"
    for subject, target in description.get("remoteSubjects", {}).items():
        yield "cross-service", f"this service sends {subject} to {peer(target)}"


def _shortened(actions: str) -> str:
    """`s3:GetObject, PutObject`."""
    service = actions.partition(":")[0]
    return (
        actions.replace(f", {service}:", ", ")
        if actions.count(":") == actions.count(f"{service}:")
        else actions
    )


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


class _Words:
    def __init__(self, labels: Mapping[str, Label], routine: set[str]) -> None:
        self._labels = labels
        self._routine = {str(labels[name]) for name in routine if name in labels}

    def sentences(self, holder: str, statement: dict[str, Any]) -> Iterator[str]:
        who = self.value(statement["Principal"]) if "Principal" in statement else holder
        verb = "may not" if statement.get("Effect") == "Deny" else "may"
        actions = _shortened(self.value(statement.get("Action") or {"all but": statement.get("NotAction")}))
        condition = f" if {self.value(statement['Condition'])}" if "Condition" in statement else ""
        condition = condition.replace("if ForAllValues:StringLike dynamodb:LeadingKeys", "at keys")
        for resource in _listed(statement.get("Resource") or {"all but": statement.get("NotResource")}):
            target = self.value(resource)
            if not (target in self._routine and actions.startswith(("logs:CreateLogStream", "sns:"))):
                yield f"{who} {verb} {actions} on {target}{condition}"

    def value(self, value: Any) -> str:
        match value:
            case str():
                return value
            case list():
                return ", ".join(map(self.value, value))
            case {"Ref": str(name)} | {"Fn::GetAtt": [str(name), _]} | {"Fn::GetAtt": str(name)}:
                return self._name(name)
            case {"Fn::Sub": str(text)}:
                return re.sub(r"\$\{([^}]+)\}", lambda found: self._name(found[1]), text)
            case {"Fn::Join": [str(separator), list(parts)]}:
                return separator.join(map(self.value, parts))
            case {"Fn::Select": [_, {"Fn::Split": [_, arn]}]}:
                return f"<of {self.value(arn)}>"
            case dict():
                return ", ".join(f"{key} {self.value(item)}" for key, item in value.items())
        return json.dumps(value)

    def _name(self, name: str) -> str:
        return _PSEUDO.get(name) or str(self._labels.get(name.partition(".")[0], name))
