"""Templates that a stack passes through, so that CloudFormation deletes no queue, table or bucket unseen.

An update takes minutes, and data can arrive meanwhile. So a store joins the stack before anything writes to
it, where a failed update cannot take it away again. And it leaves only after its writers have, and it has
been counted once more.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from flowless.aws.deploy.guards import is_counted
from flowless.aws.deploy.labels import Label, labels_of
from flowless.aws.stack.metadata import Template, description_of, with_description
from flowless.aws.stack.user_resources import names_in_sub

_TRIGGERS = ("AWS::Lambda::EventSourceMapping", "AWS::Lambda::Permission", "AWS::Scheduler::Schedule")


def is_interim(template: Template) -> bool:
    return "interim" in (description_of(template) or {})


def with_stores_of(template: Template, other: Template, names: Iterable[str]) -> Template | None:
    """The template, with the stores among `names` that only the other has. None if there are none."""
    extra = {name: it for name, it in other["Resources"].items() if name not in template["Resources"]}
    chosen: set[str] = set()
    for name in names:
        if name in extra and is_counted(extra[name]):
            needed = _needed_by(name, extra)
            # A flow's function cannot come without its parameters.
            if not any(extra[each]["Type"] == "AWS::Lambda::Function" for each in needed):
                chosen |= needed
    if not chosen:
        return None
    labels = labels_of(other)
    resources = template["Resources"] | {name: extra[name] for name in sorted(chosen)}
    return _interim(template, resources, {name: labels[name] for name in sorted(chosen)})


def without_entrances(old: Template, doomed: Iterable[str]) -> Template | None:
    """The template without what starts its flows or admits other services. None if it has no stores."""
    if not any(is_counted(old["Resources"][name]) for name in doomed):
        return None
    description = description_of(old) or {}
    entrances = {name for name, resource in old["Resources"].items() if resource["Type"] in _TRIGGERS}
    entrances -= set(description["ownResources"])
    entrances |= {f"{queue['logicalId']}Policy" for queue in description["queues"].values() if queue["allow"]}
    resources = {}
    for name, resource in old["Resources"].items():
        if name not in entrances:
            resources[name] = {key: value for key, value in resource.items() if key != "DependsOn"}
            if order := [each for each in _depends_on(resource) if each not in entrances]:
                resources[name]["DependsOn"] = order
    return _interim(old, resources, {})


def _interim(template: Template, resources: dict[str, Any], labels: dict[str, Label]) -> Template:
    """`labels` are of the resources that the description does not know."""
    sections = {name: section for name, section in template.items() if name != "Metadata"}
    description = description_of(template) or {}
    description["interim"] = description.get("interim", {}) | labels
    return with_description({**sections, "Resources": resources}, description)


def _needed_by(name: str, resources: dict[str, Any]) -> set[str]:
    needed, waiting = {name}, [name]
    while waiting:
        resource = resources[waiting.pop()]
        found = {*_depends_on(resource), *_references(resource)} & resources.keys() - needed
        needed |= found
        waiting += found
    return needed


def _depends_on(resource: dict[str, Any]) -> list[str]:
    order = resource.get("DependsOn", [])
    return [order] if isinstance(order, str) else list(order)


def _references(value: Any) -> Iterator[str]:
    if isinstance(value, list):
        for item in value:
            yield from _references(item)
    elif isinstance(value, dict):
        for key, member in value.items():
            first = member[0] if isinstance(member, list) and member else member
            if key in ("Ref", "Fn::GetAtt") and isinstance(first, str):
                yield first.partition(".")[0]
            elif key == "Fn::Sub" and isinstance(first, str):
                yield from names_in_sub(first)
            yield from _references(member)
