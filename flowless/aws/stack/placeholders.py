"""Puts CloudFormation in place of the names by which users refer to what only the stack knows."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from typing import Any

from flowless.aws.stack.builder import Stack, ref
from flowless.aws.stack.references import names_in
from flowless.compiler import names
from flowless.language.problems import Problems, did_you_mean
from flowless.language.references import Part, parts_of

_REF_IS_ITS_ARN = ("AWS::SNS::Topic", "AWS::SecretsManager::Secret", "AWS::MSK::", "AWS::StepFunctions::")
_LOGICAL_IDS = ("Ref", "Fn::GetAtt", "DependsOn")


def flow_ids(stack: Stack) -> dict[str, str]:
    """The logical id behind each name such as `Flow::orders::Queue`."""
    found: dict[str, str] = {}
    for function in stack.functions:
        about = stack.description["flows"][function.name]
        parts = {
            "Function": about["logicalId"],
            "Role": about["roleLogicalId"],
            "Logs": about["logGroupLogicalId"],
        }
        if queue := function.needs.queues.source or function.needs.queues.own:
            parts |= {"Queue": queue.logical_id, "DeadLetters": queue.dead_letter_id}
        elif schedule := stack.description.get("schedules", {}).get(function.name):
            parts["DeadLetters"] = schedule["deadLetterLogicalId"]
        found |= {f"Flow::{function.name}::{part}": id for part, id in parts.items() if id in stack.resources}
    return found


def explain_missing(stack: Stack, name: str) -> str:
    if name.startswith("Flow::"):
        hint = (
            did_you_mean(name, flow_ids(stack))
            or "; write Flow::NAME::Function, Role, Logs, Queue or DeadLetters"
        )
    elif name in stack.service.files.env.variables:
        hint = f'; to use the env variable in an Fn::Sub, write Fn::Sub: [TEXT, {{{name}: "${{{name}}}"}}]'
    else:
        hint = did_you_mean(name, stack.service.files.aws.resources) or "; declare it under aws.resources"
    return f'there is no resource "{name}"{hint}'


def fill(stack: Stack, problems: Problems) -> None:
    """Call it when the stack has all its resources."""
    references, ids = stack.service.files.env.references, flow_ids(stack)
    arns = {}
    for placeholder, (number, value, at) in references.by_placeholder.items():
        if isinstance(value, str):
            # A dynamic reference would be resolved only after the functions that take it apart.
            parameter = names.logical_id("Ssm", value)
            stack.parameters[parameter] = {"Type": "AWS::SSM::Parameter::Value<String>", "Default": value}
            value = ref(parameter)
        elif missing := [
            n for n in names_in(value) if n not in {*stack.resources, *ids} and "AWS::" not in n
        ]:
            problems.add(at, explain_missing(stack, missing[0]))
            continue
        arns[placeholder] = _as_arn(stack, _with_ids(value, ids), placeholder)
        if number in json.dumps(stack.description):
            # For the commands that read the description.
            stack.outputs[f"Arn{number}"] = arns[placeholder]
            stack.description.setdefault("references", {})[placeholder] = f"Arn{number}"
    if "Flow::" in repr(
        [aws.node.plain() for aws in (stack.service.files.aws, *stack.service.files.flow_aws.values())]
    ):
        stack.resources.update(_with_ids(stack.resources, ids))
    if parts := {
        text: _select(arns[it.placeholder], it) for each in arns for text, it in parts_of(each).items()
    }:
        stack.resources.update(_Filler(parts).filled(stack.resources))


def _as_arn(stack: Stack, value: Any, placeholder: str) -> Any:
    """A `Ref` gives a queue's URL or a table's name, where the setting needs the ARN."""
    resource = stack.resources.get(value["Ref"]) if isinstance(value.get("Ref"), str) else None
    if resource is None or resource["Type"].startswith(_REF_IS_ITS_ARN):
        return value
    is_stream = resource["Type"].startswith("AWS::DynamoDB::") and "/stream/" in placeholder
    return {"Fn::GetAtt": [value["Ref"], "StreamArn" if is_stream else "Arn"]}


def _select(arn: Any, part: Part) -> Any:
    return {"Fn::Select": [part.number, {"Fn::Split": [part.separator, arn]}]} if part.separator else arn


def _with_ids(value: Any, ids: dict[str, str], key: str = "") -> Any:
    if isinstance(value, dict):
        return {name: _with_ids(member, ids, name) for name, member in value.items()}
    if isinstance(value, list):
        return [_with_ids(member, ids, key) for member in value]
    if isinstance(value, str) and key in (*_LOGICAL_IDS, "Fn::Sub"):
        return re.sub(r"Flow::.+?::[A-Za-z]+", lambda name: ids.get(name[0], name[0]), value)
    return value


class _Filler:
    def __init__(self, parts: dict[str, Any]) -> None:
        self._parts = parts
        self._split: Callable[[str], list[str]] = re.compile(f"({'|'.join(map(re.escape, parts))})").split

    def filled(self, value: Any) -> Any:
        if isinstance(value, list):
            return list(map(self.filled, value))
        if isinstance(value, str):
            return self._joined(value, lambda text: text)
        if not isinstance(value, dict):
            return value
        if isinstance(text := value.get("Fn::Sub"), str):
            return self._joined(text, lambda piece: {"Fn::Sub": piece} if "${" in piece else piece)
        return {key: member if key in _LOGICAL_IDS else self.filled(member) for key, member in value.items()}

    def _joined(self, text: str, plain: Callable[[str], Any]) -> Any:
        pieces = [self._parts.get(piece) or plain(piece) for piece in self._split(text) if piece]
        return {"Fn::Join": ["", pieces]} if len(pieces) > 1 else pieces[0] if pieces else text
