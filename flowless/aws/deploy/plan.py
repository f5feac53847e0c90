"""What a change set would do, in the words of the flow files."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Any

from flowless.aws.deploy.grants import grants_in
from flowless.aws.deploy.guards import FLAG, Loss, explain_stranded
from flowless.aws.deploy.labels import labels_of
from flowless.aws.stack.metadata import Template, description_of
from flowless.compiler.edits.effects import Stranding

_SIGNS = {"add": "+", "change": "~", "replace": "!", "remove": "-"}
_ORDER = (
    "flow",
    "api",
    "route",
    "queue",
    "dead-letter queue",
    "schedule",
    "rule",
    "subscription",
    "trigger",
    "topic",
    "table",
    "bucket",
    "alarm",
)
_ACCESS = {"none": "PUBLIC", "jwt": "needs a JWT", "iam": "needs an IAM signature"}
_PROPERTY_WORDS = {"MemorySize": "memory", "Environment": "env", "Architectures": "architecture"}
_SHOWN_AS_GRANTS = {"Policies", "PolicyDocument", "PermissionsBoundary"}


@dataclass(frozen=True)
class Change:
    action: str
    kind: str
    name: str
    detail: str = ""

    def __str__(self) -> str:
        return f"{_SIGNS[self.action]} {self.kind} {self.name}{self.detail and ': '}{self.detail}"


@dataclass
class Plan:
    stack: str
    account: str
    region: str
    action: str
    """create, update, delete or none."""
    changes: list[Change] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    """Where each variable's value comes from."""
    losses: list[Loss] = field(default_factory=list)
    stranded: list[Stranding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        where = f"{self.stack} in account {self.account}, {self.region}"
        lines = [f"Nothing changed: {where}" if self.action == "none" else f"{self.action.title()} {where}"]
        lines += [f"  {line}" for line in (*self.changes, *self.notes)]
        if self.env:
            lines += ["Env values come from", *(f"  {name}: {self.env[name]}" for name in sorted(self.env))]
        if self.losses:
            lines += [f"Data would be deleted, which needs {FLAG}", *(f"  {loss}" for loss in self.losses)]
        if self.stranded:
            lines.append(f"Waiting messages would not go on as they should{explain_stranded(self.stranded)}")
        return "\n".join(lines)


def every_resource(template: Template, action: str) -> list[dict[str, Any]]:
    """The changes of creating ("Add") or deleting ("Remove") a whole stack."""
    return [{"Action": action, "LogicalResourceId": name} for name in template["Resources"]]


def explain(old: Template, new: Template, changes: list[dict[str, Any]]) -> list[Change]:
    """`changes` are a change set's. A template is empty where there is no stack."""
    labels = labels_of(old, new)
    before, after = _details(old), _details(new)
    found = []
    for change in changes:
        name = change["LogicalResourceId"]
        label = labels[name]
        if change["Action"] in ("Add", "Import"):
            action, detail = "add", after.get(name, "")
        elif change["Action"] == "Remove":
            action, detail = "remove", "with its logs" if label.kind == "flow" else ""
        else:
            action = "replace" if change.get("Replacement") == "True" else "change"
            detail = ", ".join(_differences(old["Resources"][name], new["Resources"][name], change))
            if before.get(name) != after.get(name):
                detail = f"{after.get(name)} (was {before.get(name)})"
            if not detail and action == "change":
                # It only refers to something that changes.
                continue
        # A route that runs a flow for HEAD, or only refuses, shares its main route's access.
        if label.is_main or action in ("change", "replace"):
            found.append(Change(action, label.kind, label.name, detail))
    found.sort(key=lambda c: (_ORDER.index(c.kind) if c.kind in _ORDER else len(_ORDER), c.name))
    if new:
        had, has = grants_in(old, labels), grants_in(new, labels)
        found += [Change("add", *grant) for grant in has if grant not in had]
        found += [Change("remove", *grant) for grant in had if grant not in has]
    return found


def renamed_subscribers(old: Template, new: Template) -> list[str]:
    """The remedy for each subscription that gives way to a new one on its subject."""
    before, after = (
        {
            key: it["subject"]
            for key, it in description_of(each)["queues"].items()
            if it["kind"] in ("subscription", "outside")
        }
        for each in (old, new)
    )
    newly_read = {subject for key, subject in after.items() if key not in before}
    return [
        f"a renamed flow keeps its queue if its source says `subscription: {key[len(subject) + 1 :]}`"
        for key, subject in before.items()
        if key not in after and subject in newly_read
    ]


def _details(template: Template) -> dict[str, str]:
    description = description_of(template)
    details = {
        r["logicalId"]: f"to {r['flow']}, {_ACCESS[r['authorizer']]}" for r in description.get("routes", ())
    }
    for schedule in description.get("schedules", {}).values():
        details[schedule["logicalId"]] = f"{schedule['expression']} {schedule['timezone']}"
    for queue in description.get("queues", {}).values():
        details[queue["logicalId"]] = f"{'FIFO, ' if queue['fifo'] else ''}to {', '.join(queue['flows'])}"
    return details


def _differences(old: dict[str, Any], new: dict[str, Any], change: dict[str, Any]) -> Iterator[str]:
    was, now = old.get("Properties") or {}, new.get("Properties") or {}
    keys = {key for key in was.keys() | now.keys() if was.get(key) != now.get(key)} - _SHOWN_AS_GRANTS
    keys |= {key for key in old.keys() | new.keys() if old.get(key) != new.get(key)} - {"Properties"}
    for key in sorted(keys):
        word = _PROPERTY_WORDS.get(key) or re.sub(r"(?<=[a-z])(?=[A-Z])", " ", key).lower()
        is_number = isinstance(was.get(key), int) and isinstance(now.get(key), int)
        yield f"{word} {was[key]} -> {now[key]}" if is_number else word
    # A parameter's value is in neither template.
    if "Environment" not in keys and any(
        detail["Target"].get("Name") == "Environment"
        and detail.get("ChangeSource") in ("ParameterReference", "DirectModification")
        for detail in change.get("Details", ())
    ):
        yield "env values"
