"""From a path to a compiled service, or to every mistake in it."""

from __future__ import annotations

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Literal

from flowless.compiler.calls import check_calls
from flowless.compiler.env_config import env_config
from flowless.compiler.expressions import Expressions
from flowless.compiler.flows import FlowReader
from flowless.compiler.markup_checks import check_templates
from flowless.compiler.needs import credentials, operations, queues, routes, schedules, state, waits
from flowless.compiler.plugins import place_of
from flowless.compiler.registry import Registry
from flowless.compiler.service import Function, Service
from flowless.compiler.shapes import settings_taken_by
from flowless.compiler.site import Site
from flowless.compiler.tree import EnvSetting, Expression, FlowTree, Use, values_in
from flowless.language.loader import load_service
from flowless.language.problems import Problems

Purpose = Literal["run", "validate", "build", "inspect"]
"""What the service is compiled for. A run needs every env value and allows what only works on a
laptop. A build needs neither. `validate` checks for both, and `inspect` for neither."""


def compile_service(
    path: str | PathLike[str],
    stage: str = "dev",
    purpose: Purpose = "run",
    env: Mapping[str, str] | None = None,
) -> Service:
    """Raises LoadError, with every problem that was found."""
    problems = Problems()
    files = load_service(Path(path), stage, problems, env)
    registry = Registry(files, problems)
    expressions = Expressions(files, problems)
    reader = FlowReader(files, registry, expressions, problems)
    flows = {name: reader.read_flow(entry) for name, entry in files.flows.items()}
    reader.check_unused_processors()
    service = Service(files, registry, expressions.read_templates(), flows)
    service.functions = {
        name: Function(service, flow, files.flow_aws[name], [flow]) for name, flow in flows.items()
    }

    planners = [_Planner(function, problems) for function in service.functions.values()]
    sources = [planner.plan_source() for planner in planners]
    for planner in planners:
        planner.plan_blocks()
    # A block can give another flow a source: a queue for its one-way calls.
    for planner, planned in zip(planners, sources, strict=True):
        if not planned:
            planner.plan_source()
        planner.write_config()
    check_templates(service, problems)
    routes.finish(service, problems)
    if check_calls(service, problems):
        waits.finish(service, problems)
        for step in service.last_steps:
            step()
        credentials.finish(service, problems)
    for needs in (schedules, queues, state, operations):
        needs.finish(service, problems)

    if purpose in ("run", "validate"):
        problems.extend(files.env.missing(secrets_too=purpose == "run"))
    if purpose in ("build", "validate"):
        for function in service.functions.values():
            for at, reason in function.needs.local_only:
                problems.add(at, reason, "error" if purpose == "build" else "warning")
    problems.raise_errors()
    service.notices = problems.all
    return service


class _Planner:
    """Gathers one function's needs from the plans of everything in it."""

    def __init__(self, function: Function, problems: Problems) -> None:
        self._function = function
        self._problems = problems
        self._planned: set[Use] = set()

    def plan_source(self) -> bool:
        flow = self._function.flow
        if flow.source:
            self._plan(flow.source, flow)
        return flow.source is not None

    def plan_blocks(self) -> None:
        # The list grows as plans call other flows.
        for flow in self._function.flows:
            for block in flow.walk():
                self._plan(block, flow)

    def write_config(self) -> None:
        function = self._function
        service, needs = function.service, function.needs
        for _, values in function.additions:
            self._record_references(values, function.flow)
        seen: set[str] = set()
        while unseen := needs.templates - seen:
            seen |= unseen
            for name in unseen:
                if template := service.templates.get(name):
                    self._record_references(template.parts, function.flow)
        needs.templates &= service.templates.keys()
        variables = service.files.env.variables
        needs.env &= variables.keys()
        function.config["synchronous"] = needs.synchronous
        function.config["env"] = {name: env_config(variables[name]) for name in sorted(needs.env)}

    def _plan(self, use: Use, flow: FlowTree) -> None:
        if use in self._planned or not use.settings.is_valid:
            return
        self._planned.add(use)
        site = Site(use, flow, self._function, self._problems)
        self._record_references(use.settings, flow)
        if plugin := site.service.registry.plugin_of(use.definition):
            site.needs.files.update(plugin.files)
            wanted = site.needs.listed_requirements if plugin.shares_list else site.needs.requirements
            wanted.update(plugin.requirements)
        try:
            if plan := use.definition.plan:
                plan = resolve_name(plan) if isinstance(plan, str) else plan
                plan(site, **{name: use.settings[name] for name in settings_taken_by(plan)})
        except Exception as error:
            if plugin is None:
                raise
            self._problems.add(place_of(error, use.at), f"the plan of {use.type} failed: {error!r}")

    def _record_references(self, settings: Any, flow: FlowTree) -> None:
        """Record the env, templates and connectors that the settings refer to."""
        needs, service = self._function.needs, self._function.service
        for value in values_in(settings):
            if isinstance(value, Use):
                self._plan(value, flow)
            elif isinstance(value, EnvSetting):
                needs.env.update(value.parts[1::2])
            elif isinstance(value, Expression):
                reads = value.function
                needs.env.update(
                    service.files.env.variables if reads.all_env else reads.env, reads.placeholders
                )
                needs.templates.update(service.templates if reads.all_templates else reads.templates)
