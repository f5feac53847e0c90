"""Reads every suite and checks it against its service, before any case runs."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from flowless.compiler.compile import compile_service
from flowless.compiler.needs.queues import queues_of
from flowless.compiler.service import Function, Service
from flowless.language.env import read_env_file
from flowless.language.problems import (
    LoadError,
    Position,
    Problem,
    Problems,
    UserError,
    did_you_mean,
    unknown,
)
from flowless.local.debug.addresses import Address, resolve
from flowless.local.debug.probes import check_reachable
from flowless.local.routing import subscriptions_of, takes_messages
from flowless.local.service import undeclared_env
from flowless.local.testing.discovery import find_suites
from flowless.local.testing.reader import read_suite
from flowless.local.testing.suite import Case, Queued, Step, Suite, Tick


@dataclass
class Options:
    paths: Sequence[Path] = ()
    config: Path | None = None
    stage: str = "dev"
    alongside: Sequence[Path] = ()
    env_file: Path | None = None
    names: Sequence[str] = ()
    """Of the only cases to run."""
    parallel: int = 1
    fail_fast: bool = False
    coverage: bool = False


@dataclass
class PlannedCase:
    suite: Suite
    case: Case
    services: list[Service] = field(default_factory=list)
    """The one under test, then those alongside."""
    mistakes: list[Problem] = field(default_factory=list)
    """Why it cannot run."""

    def function(self, flow: str) -> Function:
        return next(service.functions[flow] for service in self.services if flow in service.functions)


@dataclass
class Plan:
    cases: list[PlannedCase]
    notices: list[Problem]


def make_plan(options: Options) -> Plan:
    """Raises LoadError with every mistake in the suites' own form, or UserError."""
    problems = Problems()
    found = find_suites(options.paths, options.config)
    suites = [read_suite(path, configs[0], problems) for path, configs in found.items()]
    problems.raise_errors()
    names = {case.name for suite in suites for case in suite.cases}
    for name in options.names:
        if name not in names:
            raise UserError(f'no case is named "{name}"{did_you_mean(name, names)}')
    compiler = _Compiler(options, problems)
    cases = [
        compiler.plan(suite, case, found[suite.path])
        for suite in suites
        for case in suite.cases
        if not options.names or case.name in options.names
    ]
    return Plan(cases, problems.all)


class _Compiler:
    """Compiles a service again only for an env that may shape it, which takes a `${NAME}`."""

    def __init__(self, options: Options, notices: Problems) -> None:
        self._options = options
        self._notices = notices
        self._env = read_env_file(options.env_file) if options.env_file else {}
        self._compiled: dict[Hashable, Service | LoadError] = {}
        self._placeholders: dict[Path, set[str]] = {}

    def plan(self, suite: Suite, case: Case, configs: Sequence[Path]) -> PlannedCase:
        """The first of the configs that compiles becomes the suite's."""
        planned = PlannedCase(suite, case)
        if case.skip is not None:
            return planned
        working = (path for path in configs if isinstance(self._compile(path, case.env), Service))
        suite.config = next(working, configs[0])
        problems = Problems()
        for path in (suite.config, *self._options.alongside):
            if isinstance(service := self._compile(path, case.env), LoadError):
                problems.extend(problem for problem in service.problems if problem.severity == "error")
            else:
                self._notices.extend(service.notices)
                planned.services.append(service)
        if not problems.count:
            for name, text in undeclared_env(case.env, planned.services):
                self._notices.add(suite.env_names[name], text, "warning")
            _check(planned, problems)
        planned.mistakes = problems.all
        return planned

    def _compile(self, path: Path, env: Mapping[str, str]) -> Service | LoadError:
        if self._key(path, env) not in self._compiled:
            compiled: Service | LoadError
            try:
                compiled = compile_service(path, self._options.stage, "run", {**self._env, **env})
                self._placeholders[path] = set(compiled.files.env.in_use)
            except LoadError as error:
                compiled = error
            self._compiled[self._key(path, env)] = compiled
        return self._compiled[self._key(path, env)]

    def _key(self, path: Path, env: Mapping[str, str]) -> Hashable:
        shaping = self._placeholders.get(path, env)
        return path, frozenset((name, value if name in shaping else None) for name, value in env.items())


def _check(planned: PlannedCase, problems: Problems) -> None:
    """A misspelt name would make a check that cannot fail, such as a count of 0."""
    case, services = planned.case, planned.services
    _check_addresses(planned, problems)
    functions = {name: function for each in reversed(services) for name, function in each.functions.items()}
    for step in case.steps:
        if function := functions.get(step.flow.text):
            _check_source(step, function, problems)
        else:
            problems.add(step.flow.at, unknown("flow", step.flow.text, functions))
    for tallies in case.all_tallies:
        for name, check in tallies.runs.items():
            if name not in functions:
                problems.add(check.at, unknown("flow", name, functions))
            elif any(step.flow.text == name for step in case.steps):
                continue
            elif functions[name].flow.source is None:
                problems.add(check.at, f'flow "{name}" runs as part of its caller\'s run; spy on its blocks')
            elif not case.deliver and (queue := functions[name].needs.queues.source) and queue.kind != "call":
                problems.add(check.at, f'nothing reaches flow "{name}" without `deliver: true`')
        for name, check in (tallies.dispatched or {}).items():
            if name not in (subjects := _subjects(services)):
                problems.add(check.at, unknown("subject", name, subjects))
        for name, check in (tallies.dead_letters or {}).items():
            if name not in (queues := {key for service in services for key in queues_of(service)}):
                problems.add(check.at, unknown("queue", name, queues))


def _check_addresses(planned: PlannedCase, problems: Problems) -> None:
    case = planned.case
    places = [(text, mock.at) for text, mock in case.mocks.items()]
    places += [(text, check.at) for tallies in case.all_tallies for text, check in tallies.spies.items()]
    found: list[tuple[Address, Position]] = []
    for text, at in places:
        try:
            found.append((resolve(text, planned.services), at))
        except UserError as error:
            problems.add(at, str(error))
    mocked = {address for address, _ in found if address.text in case.mocks}
    for address, at in found:
        try:
            check_reachable(address, mocked)
        except UserError as error:
            problems.add(at, str(error))


def _check_source(step: Step, function: Function, problems: Problems) -> None:
    if isinstance(step.action, Queued) and not takes_messages(function):
        text = f'"message" needs a source that takes messages, and flow "{function.name}" has none'
        problems.add(step.at, text)
    elif isinstance(step.action, Tick) and function.needs.schedules.schedule is None:
        problems.add(step.at, f'"tick" needs a cron source, and flow "{function.name}" has none')


def _subjects(services: Sequence[Service]) -> set[str]:
    subjects = {subject for service in services for subject in service.files.queues}
    for function in (function for service in services for function in service.functions.values()):
        subjects.update(queue.subject for queue in subscriptions_of(function))
        subjects.update(function.needs.queues.outside_subjects)
        sends = function.needs.queues.sends
        subjects.update(send.subject for send in sends if send.subject and send.kind != "call")
    return subjects
