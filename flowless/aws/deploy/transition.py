"""What a template must keep of the deployed one, so that the update breaks nothing."""

from __future__ import annotations

import copy
from typing import Any

from flowless.aws.deployed import DeployedStack
from flowless.aws.stack.metadata import Template, description_of
from flowless.aws.stack.naming import NAME_PROPERTIES
from flowless.aws.stack.routes import STAGE
from flowless.compiler.stage_values import PREFIX


def after(stack: DeployedStack, template: Template) -> Template:
    """The template as it can follow the stack's."""
    new = copy.deepcopy(template)
    _keep_stage_variables(stack.template, new)
    keep_generated_names(stack.template, new)
    _lift_throttle(stack, new)
    return new


def keep_generated_names(old: Template, new: Template) -> None:
    """A name would replace a rule or a role that flowless 0.2 made without one."""
    for id, resource in new["Resources"].items():
        key, was = NAME_PROPERTIES.get(resource["Type"]), old["Resources"].get(id)
        if (
            key
            and was
            and key not in was["Properties"]
            and id not in description_of(new).get("yourResources", ())
        ):
            resource["Properties"].pop(key, None)


def _lift_throttle(stack: DeployedStack, new: Template) -> None:
    """An update of a stage is a patch, so a limit that is left out would stay."""
    key, stages = "DefaultRouteSettings", [each["Resources"].get(STAGE) for each in (stack.template, new)]
    if all(stages) and key in stages[0]["Properties"] and key not in stages[1]["Properties"]:
        own = stack.account.client("apigateway").get_account()["throttleSettings"]
        limits = {"ThrottlingRateLimit": own["rateLimit"], "ThrottlingBurstLimit": own["burstLimit"]}
        stages[1]["Properties"][key] = limits


def _keep_stage_variables(old: Template, new: Template) -> None:
    """CloudFormation sets a function's variables just before its code, and the old code needs its own."""
    for flow, about in description_of(new)["flows"].items():
        if (was := description_of(old)["flows"].get(flow)) is None:
            continue
        before, now = _variables(old, was), _variables(new, about)
        for name in [name for name in now if name.startswith(PREFIX) and name != about.get("stageVariable")]:
            del now[name]
        # If the code stays, so does all that an earlier deploy kept: the plan would otherwise never be empty.
        is_same = _code(old, was) == _code(new, about)
        kept = [name for name in before if name.startswith(PREFIX)] if is_same else [was.get("stageVariable")]
        now.update({name: before[name] for name in filter(None, kept) if name not in now})


def _variables(template: Template, about: dict[str, Any]) -> dict[str, Any]:
    variables: dict[str, Any] = template["Resources"][about["logicalId"]]["Properties"]["Environment"][
        "Variables"
    ]
    return variables


def _code(template: Template, about: dict[str, Any]) -> Any:
    return template["Resources"][about["logicalId"]]["Properties"]["Code"]
