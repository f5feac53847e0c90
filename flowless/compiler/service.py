"""A compiled service: one function for each flow."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from flowless.compiler import names, stage_values
from flowless.compiler.codegen import Module, write_module
from flowless.compiler.edits.outline import Outline
from flowless.compiler.graph import Graph, flow_graph
from flowless.compiler.needs import Needs
from flowless.compiler.registry import Registry
from flowless.compiler.tree import FlowTree, Template, Use
from flowless.language.aws_settings import AwsSettings
from flowless.language.loader import ServiceFiles
from flowless.language.problems import Problem, UserError, unknown
from flowless.runtime.config import Config

DEFAULT_TIMEOUT = 30
MAX_TIMEOUT = 1800
MODULE_NAME = "flowless_flow"
"""The generated module's name in a bundle, by which the handler imports it."""


@dataclass(eq=False)
class Function:
    service: Service = field(repr=False)
    flow: FlowTree
    aws: AwsSettings
    flows: list[FlowTree]
    """Its own flow, then those that it calls."""
    needs: Needs = field(default_factory=Needs)
    provided: dict[Use, dict[str, Any]] = field(default_factory=dict)
    of_stage: dict[Use, dict[str, Any]] = field(default_factory=dict)
    """Like `provided`, but for values that differ between stages."""
    additions: list[tuple[Callable[..., Any], dict[str, Any]]] = field(default_factory=list)
    """Called with the host and these keywords once the flows are wired. Other flows' plans add them."""
    is_portable: bool = False
    """Whether its module leaves out all that depends on the stage: see `stage_values`."""
    config: Config = field(init=False)
    """It becomes the module's `CONFIG`, and so `host.config`."""

    def __post_init__(self) -> None:
        self.config = {
            "service": self.service.name,
            "stage": self.service.stage,
            "flow": self.name,
            "events": self.aws.events.level,
            "metrics": self.aws.metrics,
            "synchronous": False,
            "env": {},
        }

    @property
    def name(self) -> str:
        return self.flow.name

    @property
    def logical_id(self) -> str:
        return names.logical_id("Function", self.name)

    @property
    def timeout(self) -> int:
        """Lambda's limit on one invocation: a run's time, and a second to answer and publish events."""
        return math.ceil(self.aws.timeout or min((self.needs.timeout or DEFAULT_TIMEOUT) + 1, MAX_TIMEOUT))

    @cached_property
    def graphs(self) -> dict[str, Graph]:
        return {flow.name: flow_graph(flow) for flow in self.flows}

    @cached_property
    def module(self) -> Module:
        """What local runs and Lambda both execute."""
        return write_module(self)

    @property
    def source(self) -> str:
        return self.module.source

    def make_portable(self) -> bool:
        """False if the stage's values are too many, and stay in the module."""
        self.is_portable = True
        vars(self).pop("module", None)
        if len(self.module.variables[self.module.stage_variable]) > stage_values.MAX_BYTES:
            self.is_portable = False
            del self.module
        return self.is_portable

    def add_once(self, addition: Callable[..., Any]) -> None:
        """Have the module call `addition(host)` as it loads: once, however many plans ask for it."""
        if (addition, {}) not in self.additions:
            self.additions.append((addition, {}))


@dataclass(eq=False)
class Service:
    files: ServiceFiles
    registry: Registry
    templates: dict[str, Template]
    flows: dict[str, FlowTree]
    functions: dict[str, Function] = field(default_factory=dict)
    notices: list[Problem] = field(default_factory=list)
    """Warnings, and files that were skipped."""
    last_steps: list[Callable[[], None]] = field(default_factory=list)
    """What plans have put off until all of them have run."""
    outline: Outline | None = None
    """Set once its blocks have inherited their keys from the version that it replaces."""

    @property
    def name(self) -> str:
        return self.files.name

    @property
    def stage(self) -> str:
        return self.files.stage

    def function(self, flow: str) -> Function:
        """For a name that a user gave."""
        if flow not in self.functions:
            raise UserError(unknown("flow", flow, self.functions))
        return self.functions[flow]
