"""Lays a stage's settings, and a flow's, over the service's."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from flowless.language.aws_settings import AwsSettings
from flowless.language.entries import Resolver, read_entry
from flowless.language.nodes import Node
from flowless.language.problems import Problems


def stage_env(aws: Node | None, stage: str, problems: Problems) -> dict[str, Node]:
    """The values under `aws.stages.<stage>.env`."""
    overrides = _stages(aws, problems).get(stage)
    values = _mapping(overrides and overrides.get("env"), problems)
    for node in values.values():
        if not node.is_scalar:
            problems.add(node.at, f"an env value must be text, but this is {node.kind}")
    return {name: node for name, node in values.items() if node.is_scalar}


def read_aws(levels: Sequence[Node | None], stage: str, problems: Problems, resolve: Resolver) -> AwsSettings:
    """The settings of the last level: a service's `aws:`, then a flow's."""
    layers: list[Node] = []
    for depth, level in enumerate(levels):
        if level and _mapping(level, problems):
            layers.append(level.without("stages"))
            overrides = _stages(level, problems).get(stage)
            if overrides and _mapping(overrides, problems):
                layers.append(overrides if depth else overrides.without("env"))
    if not layers:
        return AwsSettings()
    return read_entry(AwsSettings, reduce(_merge, layers), problems, resolve) or AwsSettings()


def _stages(aws: Node | None, problems: Problems) -> dict[str, Node]:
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
    merged = under.merged_under(over)
    for key in under.value.keys() & over.value.keys():
        merged.value[key] = _merge(under.value[key], over.value[key])
    return merged
