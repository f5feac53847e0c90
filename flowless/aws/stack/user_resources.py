"""CloudFormation that the user, or a plugin, wrote."""

from __future__ import annotations

import copy
import re
from collections.abc import Iterator

from flowless.aws.stack.builder import Stack
from flowless.language.nodes import Node
from flowless.language.problems import Position, Problems, did_you_mean
from flowless.language.stages import nodes_in


def add(stack: Stack, problems: Problems) -> None:
    files = stack.service.files
    written = [
        (name, resource, files.aws.at("resources", name)) for name, resource in files.aws.resources.items()
    ]
    for function in stack.functions:
        written += [(name, resource, files.at) for name, resource in function.needs.resources.items()]
    stack.description["ownResources"] = sorted({name for name, _, _ in written})
    for name, resource, at in written:
        if name in stack.parameters or stack.resources.setdefault(name, copy.deepcopy(resource)) != resource:
            problems.add(at, f'the stack already has a "{name}"; choose another id for this resource')


def check_references(stack: Stack, problems: Problems) -> None:
    files = stack.service.files
    for node in nodes_in(files.aws.node.get("resources")):
        if node.value is None:
            problems.add(node.at, "this has no value, which CloudFormation does not allow")
    for aws in {id(aws): aws for aws in (files.aws, *files.flow_aws.values())}.values():
        for name, at in _references(aws.node):
            if name not in stack.resources and not name.startswith("AWS::"):
                hint = did_you_mean(name, files.aws.resources) or "; declare it under aws.resources"
                problems.add(at, f'there is no resource "{name}"{hint}')
        for node in nodes_in(aws.node):
            if short := re.match(r"!(Ref|GetAtt|Sub|Join|ImportValue) ", node.text):
                name = "Ref" if short[1] == "Ref" else f"Fn::{short[1]}"
                problems.add(node.at, f"write CloudFormation's long form here: {{{name}: ...}}")
        for name in aws.deployed_env:
            at = aws.at("deployedEnv", name)
            if name not in files.env.variables:
                hint = did_you_mean(name, files.env.variables) or f"; add `- name: {name}` under env:"
                problems.add(at, f'env "{name}" is not declared{hint}')
            elif files.env.variables[name].source:
                problems.add(at, f'env {name} has a "from" already')


def _references(settings: Node) -> Iterator[tuple[str, Position]]:
    for node in nodes_in(settings):
        if len(node.keys) != 1:
            continue
        if (target := node.get("Ref") or node.get("Fn::GetAtt")) and target.find([0]).is_scalar:
            yield target.find([0]).text.partition(".")[0], target.at
        if text := node.get("Fn::Sub"):
            own = text.find([1]).keys
            yield from ((name, text.at) for name in names_in_sub(text.find([0]).text) if name not in own)


def names_in_sub(text: str) -> list[str]:
    """What the text of an `Fn::Sub` refers to."""
    return re.findall(r"\$\{(?!!)([^}.]+)", text)
