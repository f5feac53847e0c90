"""A suite after it has been read: cases, their steps, and what each expects."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from flowless.language.nodes import Node
from flowless.language.problems import Position
from flowless.local.debug.mocks import Mock
from flowless.local.debug.reading import Input
from flowless.local.testing.checks import OutcomeCheck, SeriesCheck


@dataclass(frozen=True)
class Request:
    """Enters through the service's HTTP routes."""

    method: str
    target: str
    headers: list[tuple[str, str]]
    body: bytes
    secret: str | None = None
    """To sign it with, as the provider of the route's webhooks would."""


@dataclass(frozen=True)
class Queued:
    """Enters through the flow's queue or topic."""

    input: Input


@dataclass(frozen=True)
class Tick:
    """Enters through the flow's schedule."""


@dataclass(frozen=True)
class Operation:
    """What an operator does to a waiting run: see `World.act`."""

    name: str
    values: dict[str, Any]
    is_checked: bool
    """Whether the step has an `expect`. Without one, a signal may be kept, and a cancelled run is dropped."""


@dataclass
class Expectation:
    outcome: OutcomeCheck
    status: Node | None = None
    headers: dict[str, Node] = field(default_factory=dict)


@dataclass
class Tallies:
    """Checks on all that happened during a step, or during a whole case. None is "not stated"."""

    spies: dict[str, SeriesCheck] = field(default_factory=dict)
    runs: dict[str, SeriesCheck] = field(default_factory=dict)
    dispatched: dict[str, SeriesCheck] | None = None
    dead_letters: dict[str, SeriesCheck] | None = None


@dataclass
class Step:
    at: Position
    name: str
    flow: Node
    wait: float
    within: float | None
    """What is due later than this stays in its queue."""
    action: Input | Request | Queued | Tick | Operation | None
    """None where the step only waits."""
    expect: Expectation
    tallies: Tallies


@dataclass
class Case:
    at: Position
    name: str
    skip: str | None
    env: dict[str, str]
    mocks: dict[str, Mock]
    timeout: float
    deliver: bool
    network: bool
    """Whether it may reach servers that are not on this machine."""
    now: float | None
    steps: list[Step]
    tallies: Tallies

    @property
    def all_tallies(self) -> list[Tallies]:
        return [self.tallies, *(step.tallies for step in self.steps)]

    @property
    def spies(self) -> list[str]:
        return list(dict.fromkeys(address for tallies in self.all_tallies for address in tallies.spies))


@dataclass
class Suite:
    path: Path
    config: Path
    """The flow file or folder that it tests."""
    flow: str = ""
    cases: list[Case] = field(default_factory=list)
    env_names: dict[str, Position] = field(default_factory=dict)
