"""One `flowless invoke` on this machine, from the flow files to what the command reports."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from flowless.compiler.compile import compile_service
from flowless.compiler.service import Service
from flowless.language.env import read_env_file
from flowless.local.debug.config import DebugConfig
from flowless.local.debug.journey import journey_json, journey_lines
from flowless.local.debug.probes import Probes
from flowless.local.log_lines import log_text, printable
from flowless.local.service import DEFAULT_TIMEOUT, LocalService, Result, undeclared_env
from flowless.runtime.direct import outcome_of

if TYPE_CHECKING:
    from flowless.local.debug.letters import FetchedLetter


@dataclass
class Options:
    paths: Sequence[Path | str]
    """The service, then those alongside."""
    stage: str
    flow: str
    env: Mapping[str, str]
    env_file: Path | None
    storage_dir: Path | None
    deliver: bool
    timeout: float | None
    plain_logs: bool
    actions: Sequence[tuple[str, Mapping[str, Any]]] = ()
    """For `World.act`, before the run."""
    letter: FetchedLetter | None = None
    """To run in place of the input."""
    case_name: str | None = None
    """Under which to save the run as a test case."""


@dataclass
class Report:
    result: Result
    envelope: dict[str, Any]
    journey: dict[str, Any]
    """The later `runs` and the `deadLetters`, where there are any."""


def invoke_here(options: Options, config: DebugConfig, say: Callable[[str], object]) -> Report:
    """`say` gets the warnings, and a line for each run behind a queue. Raises UserError."""
    with ExitStack() as stack:
        # What the project's code prints is a log, and must not mix with the result.
        stack.enter_context(redirect_stdout(sys.stderr))
        services = _compile(options, say)
        if options.letter:
            from flowless.compiler.edits.keys import inherit

            inherit(services[0], options.letter.outline)
        probes = Probes(services, config.mocks, config.spies, config.break_at)
        service = stack.enter_context(LocalService(services[0], services[1:], probes))
        function, world = service.function(options.flow), service.world
        world.deliver = options.deliver
        if options.plain_logs:
            world.write_log = lambda line: say(printable(log_text(line)))
        if options.storage_dir:
            from flowless.local.debug.storage import stored_in

            stack.enter_context(stored_in(options.storage_dir, world))
        for action in options.actions:
            world.act(*action)
        if options.case_name is not None:
            from flowless.local.debug.calls import recording_calls
            from flowless.local.debug.capturing import Capture

            stack.enter_context(recording_calls())
            capture = Capture(world, function)
        if options.letter:
            from flowless.local.debug.letters import run_letter

            result = run_letter(options.letter, function, world)
        else:
            result = service.run(function, config.input.request(), options.timeout or DEFAULT_TIMEOUT)
        letters = world.dead_letters()
        for line in journey_lines(result, world, letters):
            say(printable(line))
    if options.case_name is not None:
        from flowless.local.debug.saving import save_case

        saved = save_case(
            capture.recorded_runs(probes.mocked), options.case_name, Path(options.paths[0]), _env(options)
        )
        mocks = f", and mocks {', '.join(saved.mocked)}" if saved.mocked else ""
        say(printable(f"saved the run as a case, which passes{mocks}: {saved.command}"))
    return Report(result, probes.envelope(outcome_of(result.run)), journey_json(result, letters))


def _env(options: Options) -> dict[str, str]:
    return {**(read_env_file(options.env_file) if options.env_file else {}), **options.env}


def _compile(options: Options, say: Callable[[str], object]) -> list[Service]:
    env = _env(options)
    services = [compile_service(path, options.stage, "run", env) for path in options.paths]
    for notice in (notice for service in services for notice in service.notices):
        say(str(notice))
    for _, text in undeclared_env(options.env, services):
        say(f"warning: {text}")
    return services
