"""Checks an `aws-call` against botocore's model of the operation, and grants it."""

from __future__ import annotations

import re
from functools import cache
from typing import Any

from botocore import xform_name
from botocore.exceptions import DataNotFoundError
from botocore.loaders import Loader
from botocore.model import OperationModel, ServiceModel
from botocore.validate import ParamValidator

from flowless.components.aws.failures_plan import failure_checks
from flowless.components.aws.values import to_sdk
from flowless.components.core.markup_plan import interpolated
from flowless.plugin import FlowError
from flowless.plugin.planning import Site, did_you_mean, iam, unknown

_loader = cache(Loader)


def plan(site: Site, *, service: str) -> None:
    operation = _operation(site)
    if operation is None:
        return
    problems = site.problems.count
    constants = _check_params(site, operation)
    site.provide(operation=xform_name(operation.name), paginate=_paginates(site, operation))
    site.provide(resources=None, actions=None)
    site.count_calls(f"{service}:{operation.name}")
    _escape_payload(site, operation)
    site.provide(checks=[[path, [*successes], final] for path, successes, final in failure_checks(operation)])
    if site.problems.count == problems:
        _grant(site, operation, constants)


def _escape_payload(site: Site, operation: OperationModel) -> None:
    """Text that is built for a payload, such as an S3 object, is escaped for its `ContentType`."""
    params, shape = site.settings.params or {}, operation.input_shape
    payload = shape and shape.serialization.get("payload")
    if "ContentType" in params and (built := interpolated(site, params.get(payload), params["ContentType"])):
        site.provide(params={**params, payload: built})


def _operation(site: Site) -> OperationModel | None:
    service, wanted = site.settings.service, site.settings.operation
    services = _loader().list_available_services("service-2")
    if service not in services:
        site.problem(unknown("AWS service", service, services), "service")
        return None
    model = ServiceModel(_loader().load_service_model(service, "service-2"), service)
    name = next((name for name in model.operation_names if wanted in (name, xform_name(name))), None)
    if name is None:
        hint = did_you_mean(wanted.replace("_", ""), model.operation_names)
        site.problem(f'unknown {service} operation "{wanted}"{hint}', "operation")
        return None
    operation = model.operation_model(name)
    if operation.has_event_stream_input or operation.has_event_stream_output:
        site.problem(f"{name} streams events, which a body cannot hold; use a python block", "operation")
        return None
    return operation


def _check_params(site: Site, operation: OperationModel) -> dict[str, Any]:
    """Gives the values of those that are constant."""
    shape, params = operation.input_shape, site.settings.params or {}
    members = shape.members if shape else {}
    constants, suggested = {}, ""
    for name, expression in params.items():
        if name not in members:
            message = unknown(f"{operation.name} parameter", name, members)
            site.problems.add(site.settings.node.find(["params"]).keys[name], message)
            suggested += did_you_mean(name, members)
        elif expression.is_constant and expression.constant is not None:
            constants[name] = expression.constant
            if mistakes := _mistakes(name, expression.constant, members[name]):
                site.problem(mistakes, "params", name)
    for name in shape.required_members if shape else ():
        filled_in = members[name].metadata.get("idempotencyToken")
        if name not in params and not filled_in and f'"{name}"' not in suggested:
            site.problem(f'{operation.name} needs the parameter "{name}"', "params")
    return constants


def _mistakes(name: str, value: Any, shape: Any) -> str:
    # The SDK takes a mapping for this one, and makes the text itself.
    if name == "CopySource":
        return ""
    try:
        report = ParamValidator().validate(to_sdk(value, shape), shape).generate_report()
    except FlowError as error:
        report = error.text
    return f'"{name}": {"; ".join(report.splitlines())}' if report else ""


def _paginates(site: Site, operation: OperationModel) -> bool:
    try:
        paginators = _loader().load_service_model(site.settings.service, "paginators-1")["pagination"]
    except DataNotFoundError:
        paginators = {}
    paginator = paginators.get(operation.name)
    if paginator is None:
        if site.settings.paginate:
            site.problem(f"{operation.name} has no pages", "paginate")
        return False
    if site.settings.paginate is not None:
        return bool(site.settings.paginate)
    tokens = paginator["input_token"]
    by_hand = {paginator.get("limit_key"), *(tokens if isinstance(tokens, list) else [tokens])}
    return not by_hand & (site.settings.params or {}).keys()


def _grant(site: Site, operation: OperationModel, constants: dict[str, Any]) -> None:
    settings = site.settings
    actions = settings.actions or iam.actions_of(operation, settings.params or {})
    resources = settings.resources or iam.resources_of(operation, constants, settings.region)
    for index, action in enumerate(settings.actions or ()):
        if not re.fullmatch(r"[\w-]+:[\w*]+", action):
            site.problem(f'"{action}" is not an IAM action, such as s3:GetObject', "actions", index)
    for index, resource in enumerate(settings.resources or ()):
        if not re.fullmatch(r"\*|arn(:[^:\s]*){4}:\S.*", resource):
            site.problem(f'"{resource}" is not an ARN', "resources", index)
    if actions is None:
        missing = f'the IAM actions of {operation.name} cannot be derived; list them under "actions"'
    elif actions and resources is None:
        example = iam.example_arn(operation)
        missing = (
            f"the resource of {operation.name} cannot be derived from constant params; "
            f'list its ARN under "resources", such as {example}, or "*" if the action has none'
        )
    else:
        if actions:
            site.grant(actions, [iam.in_stack(resource) for resource in resources or ()])
        return
    site.needs.local_only.append((site.use.at, missing))
