"""What a function needs from AWS and in its bundle, as plain data. Plans fill it in."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from flowless.compiler.needs.queues import QueueNeeds
from flowless.compiler.needs.routes import RouteNeeds
from flowless.compiler.needs.schedules import ScheduleNeeds
from flowless.compiler.needs.state import StateNeeds
from flowless.compiler.needs.usage import Usage
from flowless.compiler.needs.waits import WaitNeeds
from flowless.compiler.tree import Use
from flowless.language.problems import Position

if TYPE_CHECKING:
    from flowless.compiler.site import Account, Site


@dataclass(frozen=True)
class Grant:
    actions: tuple[str, ...]
    resources: tuple[Any, ...]
    at: Position


@dataclass
class Needs:
    routes: RouteNeeds = field(default_factory=RouteNeeds)
    queues: QueueNeeds = field(default_factory=QueueNeeds)
    schedules: ScheduleNeeds = field(default_factory=ScheduleNeeds)
    state: StateNeeds = field(default_factory=StateNeeds)
    waits: WaitNeeds = field(default_factory=WaitNeeds)
    usage: dict[Use, Usage] = field(default_factory=dict)
    timeout: float | None = None
    """The seconds that its source gives a run. `aws.timeout` overrides the function's own limit."""
    synchronous: bool = False
    """Whether a caller waits for the function's answer."""
    grants: list[Grant] = field(default_factory=list)
    resources: dict[str, dict[str, Any]] = field(default_factory=dict)
    """CloudFormation resources, by logical id."""
    variables: dict[str, Any] = field(default_factory=dict)
    """The function's own environment variables: text, or CloudFormation that gives text."""
    env: set[str] = field(default_factory=set)
    """The declared variables that it reads."""
    local_env: set[str] = field(default_factory=set)
    """Variables that a local run gives it even if they are not declared."""
    templates: set[str] = field(default_factory=set)
    requirements: set[str] = field(default_factory=set)
    listed_requirements: set[str] = field(default_factory=set)
    """The project's own list. The bundle gets those of them that its files import."""
    project_modules: set[str] = field(default_factory=set)
    """The service's own Python modules that its blocks import when they first run."""
    guarded: dict[str, Literal["headers", "cursor", "secret"]] = field(default_factory=dict)
    """The variables that hold one of these. Their credentials outlast a wait, but are not passed on."""
    files: dict[str, Path] = field(default_factory=dict)
    """The project's own files to bundle, by their path in the zip."""
    checks: list[tuple[Site, Callable[[Site, Account], None]]] = field(default_factory=list)
    """What to look at in the account before a deploy."""
    local_setup: list[tuple[str, Callable[[Any], object]]] = field(default_factory=list)
    """What makes the stand-ins for its outside resources, each with the AWS service whose client it takes."""
    local_only: list[tuple[Position, str]] = field(default_factory=list)
    """Why it runs on a laptop but cannot be deployed."""
