"""Chooses the value of each env parameter, and says where it came from."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from botocore.exceptions import ClientError

from flowless.aws.account import Account, at_once
from flowless.aws.stack.env import GIVEN_PARAMETER, UNSET
from flowless.aws.stack.functions import BUCKET_PARAMETER
from flowless.aws.stack.metadata import Template, description_of
from flowless.aws.stack.versions import REVISION_PARAMETER
from flowless.compiler import names
from flowless.language.env import ENVIRONMENT, env_files, read_env_file
from flowless.language.loader import ServiceFiles
from flowless.language.problems import UserError, unknown
from flowless.language.references import SSM

if TYPE_CHECKING:
    from flowless.aws.deployed import DeployedStack

MAX_ENV_BYTES = 4096
KEPT = "the stack, which keeps its value"

# What the stack fills in is mostly an ARN, or an account's id.
_GUESSED_BYTES = 100
_MARK_LENGTH = 8


@dataclass
class EnvValues:
    parameters: list[dict[str, Any]] = field(default_factory=list)
    origins: dict[str, str] = field(default_factory=dict)
    texts: dict[str, str] = field(default_factory=dict, repr=False)
    """The values by variable: those given here, and those that the stack keeps, if they may be read."""

    @property
    def secrets(self) -> list[str]:
        return list(self.texts.values())


def current_values(stack: DeployedStack) -> EnvValues:
    keys = [key for key in stack.parameters if key != BUCKET_PARAMETER]
    return EnvValues([{"ParameterKey": key, "UsePreviousValue": True} for key in keys])


def given_in(stack: DeployedStack | None) -> list[str]:
    """The variables that the stack has a value for."""
    if stack is None:
        return []
    marks = stack.parameters.get(GIVEN_PARAMETER, "").split("-")
    return [name for name, about in _declared(stack.template).items() if _mark(about) in marks]


def choose_values(
    template: Template,
    files: ServiceFiles,
    stack: DeployedStack | None,
    unset: Collection[str] = (),
    restoring: Collection[str] | None = None,
) -> EnvValues:
    """`restoring` is for a rollback: the variables that had a value then. The stack's values win there."""
    declared, held = _declared(template), given_in(stack)
    for name in unset:
        if name not in declared:
            raise UserError(f"--unset: {unknown('variable', name, declared)}")
    values, marks, lacking = EnvValues(), [], []
    for name, about in declared.items():
        key = about["parameter"]
        exists = stack is not None and key in stack.parameters
        may_give = name not in unset and (restoring is None or (name in restoring and not exists))
        if may_give and (given := _given(files, name)):
            values.texts[name], values.origins[name] = given
            values.parameters.append({"ParameterKey": key, "ParameterValue": values.texts[name]})
            marks.append(_mark(about))
            continue
        if exists and name not in unset:
            values.parameters.append({"ParameterKey": key, "UsePreviousValue": True})
        else:
            values.parameters.append({"ParameterKey": key, "ParameterValue": UNSET})
        if name in held and name not in unset:
            values.origins[name] = KEPT
            marks.append(_mark(about))
        elif about["required"] or (may_give and restoring is not None):
            lacking.append(name)
        else:
            values.origins[name] = about["fallback"]
    if lacking:
        file = ".env" if files.stage == "dev" else f".env.{files.stage}"
        raise UserError(
            f"env {', '.join(lacking)}: no value is set here, and the stack has none; "
            f"set it in the environment or in {file}"
        )
    if declared:
        values.parameters.append(
            {"ParameterKey": GIVEN_PARAMETER, "ParameterValue": "-".join(marks) or "none"}
        )
    if stack:
        values.texts |= _held_values(stack, [name for name, at in values.origins.items() if at == KEPT])
    check_values(template, values.texts)
    return values


def add_revision(values: EnvValues, template: Template, account: Account) -> None:
    """A published version freezes its variables, so a change of any value must publish another."""
    if REVISION_PARAMETER in template["Parameters"]:
        stored = [each["Default"] for each in template["Parameters"].values() if "SSM" in each["Type"]]
        functions = [
            template["Resources"][about["logicalId"]]["Properties"]
            for about in description_of(template)["flows"].values()
        ]
        # A layer, a key or a subnet can come from SSM too.
        stored += [found[2] for found in SSM.finditer(json.dumps(functions)) if found[2]]
        ssm = account.client("ssm")
        arns = [ssm.get_parameter(Name=name)["Parameter"]["Value"] for name in dict.fromkeys(stored)]
        revision = names.digest(json.dumps([values.texts, arns], sort_keys=True), length=16)
        values.parameters.append({"ParameterKey": REVISION_PARAMETER, "ParameterValue": revision})


def check_values(template: Template, values: Mapping[str, str]) -> None:
    """Refuses values that would not reach a function whole."""
    description, declared = description_of(template), _declared(template)
    given = {name: value for name, value in values.items() if name in declared}
    for name, value in given.items():
        # Python keeps bytes that it could not decode as surrogates.
        if re.search("[\ud800-\udfff]", value):
            raise UserError(f"env {name} is not UTF-8 text; encode it, as base64 for example")
        if "{{resolve:" in value:
            raise UserError(
                f"env {name} holds a dynamic reference, which CloudFormation would replace; "
                "declare it with `from: ssm:…` or `from: secretsmanager:…`"
            )
    for flow, function in description.get("flows", {}).items():
        written = template["Resources"][function["logicalId"]]["Properties"]["Environment"]["Variables"]
        read = {about["key"]: name for name, about in declared.items() if flow in about["flows"]}
        sizes = {name: _size(key, given[name]) for key, name in read.items() if name in given}
        own = (_size(key, value) for key, value in written.items() if key not in read)
        if (total := sum(sizes.values()) + sum(own)) > MAX_ENV_BYTES:
            largest = sorted(sizes, key=lambda name: -sizes[name])[:3]
            raise UserError(
                f'the environment of flow "{flow}" is about {total:,} bytes, and Lambda allows '
                f"{MAX_ENV_BYTES:,}. Keep a large value in SSM or Secrets Manager, with `from:`"
                + "".join(f"\n  {name}: {sizes[name]:,} bytes" for name in largest)
            )


def _held_values(stack: DeployedStack, names: list[str]) -> dict[str, str]:
    """CloudFormation hides them, but a function that reads one has it."""

    def environment(flow: str) -> dict[str, str]:
        try:
            client = stack.account.client("lambda")
            found = client.get_function_configuration(FunctionName=stack.function_names[flow])
        except ClientError:
            # Whoever may only plan still gets a plan, and Lambda checks the size in any case.
            return {}
        return dict(found.get("Environment", {}).get("Variables", {}))

    declared = _declared(stack.template)
    readers = {declared[name]["flows"][0] for name in names}
    # Lambda allows an account 15 such calls a second.
    variables = dict(zip(readers, at_once(environment, readers, most=4), strict=True))
    found = {name: variables[declared[name]["flows"][0]].get(declared[name]["key"]) for name in names}
    return {name: value for name, value in found.items() if value is not None}


def _given(files: ServiceFiles, name: str) -> tuple[str, str] | None:
    """A value, and where it comes from."""
    if variable := files.env.variables.get(name):
        return None if variable.given is None else (variable.given, variable.origin)
    # A rollback can need a variable that the files no longer declare.
    dotenvs = filter(Path.is_file, env_files(files.root, files.stage, [], os.environ))
    layers: dict[str, Mapping[str, str]] = {ENVIRONMENT: os.environ}
    layers |= {str(path): read_env_file(path) for path in dotenvs}
    return next(((values[name], origin) for origin, values in layers.items() if name in values), None)


def _size(key: str, value: Any) -> int:
    """Lambda measures the variables as JSON."""
    text = value if isinstance(value, str) else "x" * _GUESSED_BYTES
    return len(json.dumps({key: text}, ensure_ascii=False, separators=(",", ":")).encode()) - 1


def _declared(template: Template) -> dict[str, dict[str, Any]]:
    declared: dict[str, dict[str, Any]] = description_of(template).get("env", {})
    return declared


def _mark(about: dict[str, Any]) -> str:
    """The hash that ends its parameter's name: a list of names could outgrow a parameter."""
    return str(about["parameter"][-_MARK_LENGTH:])
