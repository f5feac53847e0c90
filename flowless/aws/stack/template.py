"""Renders a service as a CloudFormation template that names no account or region."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from flowless.aws.stack import (
    alarms,
    api_settings,
    env,
    events,
    functions,
    keeper,
    naming,
    outline,
    placeholders,
    queues,
    quotas,
    routes,
    schedules,
    state,
    timers,
    user_resources,
    versions,
)
from flowless.aws.stack.builder import Stack
from flowless.aws.stack.metadata import Template, with_description
from flowless.aws.stack.naming import code_key
from flowless.compiler.service import Service
from flowless.language.problems import LoadError, Problem, Problems

_PARTS = (routes, api_settings, queues, schedules, timers, alarms, state, outline, events, env)


def render(service: Service, code_keys: Mapping[str, str] | None = None) -> Template:
    """Raises LoadError for what AWS would refuse. Without `code_keys`, by bundle, it is only fit to read."""
    stack = _stack_of(service, code_keys)
    sections: dict[str, Any] = {
        "AWSTemplateFormatVersion": "2010-09-09",
        "Description": "A service deployed by flowless.",
        "Parameters": stack.parameters,
        "Conditions": stack.conditions,
        "Resources": stack.resources,
        "Outputs": {name: {"Value": value} for name, value in stack.outputs.items()},
    }
    plain = json.loads(json.dumps({name: section for name, section in sections.items() if section}))
    template = with_description(plain, stack.description)
    if overruns := quotas.overruns(stack, template):
        raise LoadError(overruns)
    return template


def check(service: Service) -> list[Problem]:
    """Raises LoadError for a mistake. A service past a quota still runs locally, so those are warnings."""
    return [replace(problem, severity="warning") for problem in quotas.overruns(_stack_of(service, None))]


def _stack_of(service: Service, code_keys: Mapping[str, str] | None) -> Stack:
    problems = Problems()
    stack = Stack(service)
    stack.parameters[functions.BUCKET_PARAMETER] = {"Type": "String", "Description": "Holds the bundles."}
    stack.description.update(service=service.name, stage=service.stage, tags=service.files.aws.tags)
    for part in _PARTS:
        part.add(stack)
    code_keys = code_keys or defaultdict(lambda: code_key(service.name, service.stage, "0" * 64))
    if bundle := keeper.bundle_name(service):
        keeper.add(stack, code_keys[bundle])
    user_resources.add(stack, problems)
    functions.add(stack, code_keys)
    functions.check(stack, problems)
    naming.name_the_rest(stack)
    user_resources.check_references(stack, problems)
    placeholders.fill(stack, problems)
    versions.add(stack)
    api_settings.check(stack, problems)
    problems.raise_errors()
    return stack
