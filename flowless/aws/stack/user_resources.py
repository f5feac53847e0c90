"""CloudFormation that the user, or a plugin, wrote."""

from __future__ import annotations

import copy
import re

from flowless.aws.stack.builder import Stack
from flowless.aws.stack.placeholders import explain_missing, flow_ids
from flowless.aws.stack.references import references
from flowless.language.problems import Problems
from flowless.language.stages import nodes_in


def add(stack: Stack, problems: Problems) -> None:
    files = stack.service.files
    written = [
        (name, resource, files.aws.at("resources", name)) for name, resource in files.aws.resources.items()
    ]
    for function in stack.functions:
        written += [(name, resource, files.at) for name, resource in function.needs.resources.items()]
    stack.description["ownResources"] = sorted({name for name, _, _ in written})
    if files.aws.resources:
        stack.description["yourResources"] = sorted(files.aws.resources)
    for name, resource, at in written:
        if name in stack.parameters or stack.resources.setdefault(name, copy.deepcopy(resource)) != resource:
            problems.add(at, f'the stack already has a "{name}"; choose another id for this resource')


def check_references(stack: Stack, problems: Problems) -> None:
    files, of_flows = stack.service.files, flow_ids(stack)
    for node in nodes_in(files.aws.node.get("resources")):
        if node.value is None:
            problems.add(node.at, "this has no value, which CloudFormation does not allow")
    for aws in {id(aws): aws for aws in (files.aws, *files.flow_aws.values())}.values():
        for name, path in references(aws.node.plain()):
            if name not in stack.resources and name not in of_flows and not name.startswith("AWS::"):
                problems.add(aws.node.find(path).at, explain_missing(stack, name))
        for node in nodes_in(aws.node):
            if short := re.match(r"!(Ref|GetAtt|Sub|Join|ImportValue) ", node.text):
                name = "Ref" if short[1] == "Ref" else f"Fn::{short[1]}"
                problems.add(node.at, f"write CloudFormation's long form here: {{{name}: ...}}")
        for name in aws.deployed_env:
            at = aws.at("deployedEnv", name)
            if name not in files.env.variables:
                problems.add(at, files.env.explain_undeclared(name))
            elif files.env.variables[name].source:
                problems.add(at, f'env {name} has a "from" already')
