"""The Python API for running a service on this machine."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from functools import cached_property
from os import PathLike
from typing import Any, Self

from flowless.compiler.compile import compile_service
from flowless.compiler.service import Function, Service
from flowless.language.problems import UserError, unknown
from flowless.local.world import World
from flowless.runtime import direct
from flowless.runtime.events.writer import EventWriter
from flowless.runtime.run import Run

DEFAULT_TIMEOUT = 30.0


class Result:
    """How a run ended."""

    def __init__(self, run: Run, later: Sequence[Run] = ()) -> None:
        self._run = run
        self._later = later
        self.flow = run.invocation.host.flow.name
        self.status = run.status
        """completed, dropped or failed."""
        self.outcome = run.outcome
        """More exactly: ok, recovered, stop, drop, error, timeout, parked or deferred."""
        self.error = run.error.text if run.error else None
        self.body: Any = run.message.body if run.status == "completed" else None
        self.vars = run.message.printable_vars()
        self.message = run.message.to_dict()
        """The message in its JSON form."""

    @cached_property
    def runs(self) -> list[Result]:
        """The runs that this one led to over queues and topics, in the order that they started."""
        return [Result(run) for run in self._later]

    @cached_property
    def events(self) -> list[dict[str, Any]]:
        """The process events of this run and of those that it led to."""
        host = self._run.invocation.host
        writer = EventWriter(host)
        if host.event_level != "off":
            writer.follow(self._run)
        own = [json.loads(text) for *_, text in writer.drain()]
        return own + [event for result in self.runs for event in result.events]

    def __repr__(self) -> str:
        return f"Result({self.flow}: {self.status}, {self.error or self.body!r})"


class LocalService:
    """A compiled service, ready to run. Its queues and state last as long as this object."""

    def __init__(self, service: Service, others: Sequence[Service] = ()) -> None:
        self.service = service
        self.world = World([service, *others])

    @property
    def name(self) -> str:
        return self.service.name

    @property
    def flows(self) -> list[str]:
        return list(self.service.functions)

    def function(self, flow: str) -> Function:
        if flow not in self.service.functions:
            raise UserError(unknown("flow", flow, self.service.functions))
        return self.service.functions[flow]

    def invoke(
        self,
        flow: str,
        body: Any = None,
        vars: Mapping[str, Any] | None = None,
        *,
        content_type: str | None = None,
        timeout: float = DEFAULT_TIMEOUT,
    ) -> Result:
        """Run a flow once, without its source, and then the flows that it dispatched to."""
        host = self.world.host(self.function(flow))
        runs: list[Run] = []
        self.world.on_run = runs.append
        run = direct.run_request(
            direct.request(body, dict(vars or {}), content_type), host.invocation(timeout)
        )
        self.world.settle()
        return Result(run, [other for other in runs if other is not run])

    def close(self) -> None:
        self.world.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def load(
    path: str | PathLike[str] = ".",
    *,
    stage: str = "dev",
    env: Mapping[str, str] | None = None,
    alongside: Sequence[str | PathLike[str]] = (),
) -> LocalService:
    """Compile a flow file or a folder of them. Raises LoadError, which lists every problem.

    `env` outranks the environment and env files. `alongside` names other services to run with it.
    """
    service, *others = (compile_service(each, stage, "run", env) for each in (path, *alongside))
    return LocalService(service, others)
