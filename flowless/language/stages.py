"""Lays a stage's settings, and a flow's, over the service's."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import reduce

from flowless.language.aws_settings import SERVICE_ONLY, AwsSettings
from flowless.language.entries import Resolver, read_entry
from flowless.language.nodes import Node
from flowless.language.problems import Problems
from flowless.language.references import is_function


def stage_env(aws: Node | None, stage: str, problems: Problems) -> dict[str, Node]:
    """The values under `aws.stages.<stage>.env`."""
    overrides = stages_in(aws, problems).get(stage)
    values = _mapping(overrides and overrides.get("env"), problems)
    for node in values.values():
        if not node.is_scalar:
            problems.add(node.at, f"an env value must be text, but this is {node.kind}")
    return {name: node for name, node in values.items() if node.is_scalar}


def read_aws(levels: Sequence[Node | None], stage: str, problems: Problems, resolve: Resolver) -> AwsSettings:
    """The settings of the last level: a service's `aws:`, then a flow's."""
    staged = [
        _staged(level, stage, depth > 0, problems)
        for depth, level in enumerate(levels)
        if level and _mapping(level, problems)
    ]
    if not staged:
        return AwsSettings()
    merged = reduce(_merge, staged)
    # A flow's permissions add to the service's. Every other list replaces the one under it.
    granted = [node for level in staged if (node := level.get("permissions"))]
    if len(granted) > 1 and all(isinstance(node.value, list) for node in granted):
        merged.value["permissions"] = Node([item for node in granted for item in node.value], granted[-1].at)
    # In the text of an Fn::Sub, `${Name}` is CloudFormation's own.
    kept = {text.find([0]) for node in nodes_in(merged) if (text := node.get("Fn::Sub"))}
    settings = read_entry(AwsSettings, merged, problems, lambda node: node if node in kept else resolve(node))
    return settings or AwsSettings()


def _staged(level: Node, stage: str, of_flow: bool, problems: Problems) -> Node:
    """One level with the stage's overrides. A misspelt key is reported in the other stages too."""
    result = base = level.without("stages")
    for name, overrides in stages_in(level, problems).items():
        if not _mapping(overrides, problems):
            continue
        merged = _merge(base, overrides if of_flow else overrides.without("env"))
        if name == stage:
            result = merged
        else:
            # Their values may depend on env that only they have.
            found = Problems()
            read_entry(AwsSettings, merged, found)
            problems.extend(problem for problem in found.all if problem.message.startswith("unknown key"))
    if not of_flow:
        return result
    for key in result.value.keys() & SERVICE_ONLY:
        problems.add(result.keys[key], f'"{key}" holds for the whole service; move it to the top-level aws:')
    return result.without(*SERVICE_ONLY)


def nodes_in(node: Node | None) -> Iterator[Node]:
    """The node, and every one inside it."""
    if node is None:
        return
    yield node
    if not node.is_scalar:
        for child in node.value.values() if isinstance(node.value, dict) else node.value:
            yield from nodes_in(child)


def stages_in(aws: Node | None, problems: Problems) -> dict[str, Node]:
    return _mapping(aws and aws.get("stages"), problems)


def _mapping(node: Node | None, problems: Problems) -> dict[str, Node]:
    if node is None or node.value is None:
        return {}
    if not isinstance(node.value, dict):
        problems.add(node.at, f"expected a mapping, but this is {node.kind}")
        return {}
    return node.value


def _merge(under: Node, over: Node) -> Node:
    if not (isinstance(under.value, dict) and isinstance(over.value, dict)):
        return over
    # A CloudFormation function stands for one value, so it replaces and is replaced.
    if is_function(under.value) or is_function(over.value):
        return over
    merged = under.merged_under(over)
    for key in under.value.keys() & over.value.keys():
        merged.value[key] = _merge(under.value[key], over.value[key])
    return merged
