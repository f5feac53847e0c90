"""Templates that a stack passes through, where one update would lose data or could not be made.

An update takes minutes, and data can arrive meanwhile. So a store joins the stack before anything writes to
it, where a failed update cannot take it away again. And it leaves only after its writers have, and it has
been counted once more.
"""

from __future__ import annotations

import copy
from collections.abc import Iterable
from typing import Any

from flowless.aws.deploy.guards import deleted_with_stack, is_counted
from flowless.aws.deploy.labels import Label, labels_of
from flowless.aws.stack.api_settings import DOMAIN
from flowless.aws.stack.functions import BUCKET_PARAMETER
from flowless.aws.stack.metadata import Template, description_of, with_description
from flowless.aws.stack.references import names_in
from flowless.aws.stack.routes import STAGE
from flowless.compiler.edits.state import built_in_states

_MAPPING = "AWS::Lambda::EventSourceMapping"
_TRIGGERS = (_MAPPING, "AWS::Lambda::Permission", "AWS::Scheduler::Schedule")


def is_interim(template: Template) -> bool:
    return "interim" in description_of(template)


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


def only_stores_of(new: Template) -> Template | None:
    """For a first deploy. None unless others' messages can come in before anyone has the API's address."""
    resources, described = new["Resources"], description_of(new)
    reads_outside = any(
        it["Type"] == _MAPPING and not names_in(it["Properties"].get("EventSourceArn")) & resources.keys()
        for it in resources.values()
    )
    if not (reads_outside or _admissions(new) or DOMAIN in resources):
        return None
    parameters = {BUCKET_PARAMETER: new["Parameters"][BUCKET_PARAMETER]}
    nothing = {**{key: described[key] for key in ("service", "stage", "tags")}, "flows": {}, "queues": {}}
    return with_stores_of(
        with_description({"Parameters": parameters, "Resources": {}}, nothing), new, resources
    )


def without_entrances(old: Template) -> Template | None:
    """The template without what starts its flows or admits other services. None if it has no stores."""
    resources = old["Resources"]
    if not any(is_counted(resources[name]) for name in deleted_with_stack(old)):
        return None
    triggers = {name for name, it in resources.items() if it["Type"] in _TRIGGERS}
    # If a dead letter arrives meanwhile, the stack stays as this template leaves it.
    triggers -= {keeper["scheduleLogicalId"] for keeper in description_of(old).get("keepers", ())}
    return _without(old, triggers | _admissions(old))


def outdated(old: Template, new: Template) -> dict[str, str]:
    """The logical ids that no update can change as it should, each with a note for the plan."""
    found = dict(each for state in built_in_states("source") for each in state.outdated(old, new).items())
    # Lambda allows one mapping for a queue and a function, and a renamed subject's would be a second.
    pairs = _queue_mappings(new).values()
    for name, pair in _queue_mappings(old).items():
        if name not in new["Resources"] and pair in pairs:
            found[name] = "first, the flow of a renamed subject stops; its messages stay in their queue"
    return found


def without_outdated_mappings(old: Template, new: Template) -> Template | None:
    return _without(old, set(outdated(old, new)))


def without_obstacles(old: Template, new: Template) -> Template | None:
    """The deployed template without what would make AWS refuse the new one. None if it has no such thing."""
    first = without_outdated_mappings(old, new)
    return _without_renamed_route_limits(first or old, new) or first


def _queue_mappings(template: Template) -> dict[str, tuple[Any, Any]]:
    return {
        name: (it["Properties"].get("EventSourceArn"), it["Properties"]["FunctionName"])
        for name, it in template["Resources"].items()
        if it["Type"] == _MAPPING and "StartingPosition" not in it["Properties"]
    }


def _without_renamed_route_limits(old: Template, new: Template) -> Template | None:
    """API Gateway answers 404 to any update of a stage that has limits for a key which no route has."""
    resources = copy.deepcopy(old["Resources"])
    limits = resources.get(STAGE, {}).get("Properties", {}).get("RouteSettings", {})
    for name in resources.keys() & new["Resources"].keys():
        before, after = (
            each[name].get("Properties", {}).get("RouteKey") for each in (resources, new["Resources"])
        )
        if before != after:
            limits.pop(before, None)
    return None if resources == old["Resources"] else _interim(old, resources, {})


def _admissions(template: Template) -> set[str]:
    """The queue policies that let other services send, and the rules and subscriptions that fill queues."""
    queues = description_of(template)["queues"].values()
    policies = {f"{queue['logicalId']}Policy" for queue in queues if queue["allow"]}
    return policies | {name for queue in queues for name in queue.get("entrances", ())}


def _without(template: Template, names: set[str]) -> Template | None:
    """Those stay that are to be retained, or that another resource refers to. None if that is all of them."""
    if not (gone := names.intersection(deleted_with_stack(template)) - names_in(template)):
        return None
    resources = {}
    for name, resource in template["Resources"].items():
        if name not in gone:
            resources[name] = {key: value for key, value in resource.items() if key != "DependsOn"}
            if order := [each for each in _depends_on(resource) if each not in gone]:
                resources[name]["DependsOn"] = order
    return _interim(template, resources, {})


def _interim(template: Template, resources: dict[str, Any], labels: dict[str, Label]) -> Template:
    """`labels` are of the resources that the description does not know."""
    sections = {name: section for name, section in template.items() if name != "Metadata"}
    description = description_of(template)
    description["interim"] = description.get("interim", {}) | labels
    return with_description({**sections, "Resources": resources}, description)


def _needed_by(name: str, resources: dict[str, Any]) -> set[str]:
    needed, waiting = {name}, [name]
    while waiting:
        resource = resources[waiting.pop()]
        found = {*_depends_on(resource), *names_in(resource)} & resources.keys() - needed
        needed |= found
        waiting += found
    return needed


def _depends_on(resource: dict[str, Any]) -> list[str]:
    order = resource.get("DependsOn", [])
    return [order] if isinstance(order, str) else list(order)
