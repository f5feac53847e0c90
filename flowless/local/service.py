"""The Python API for running a service on this machine."""

from __future__ import annotations

import json
import threading
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any, Self

from flowless.compiler.compile import compile_service
from flowless.compiler.plugins import place_of
from flowless.compiler.service import Function, Service
from flowless.language.problems import LoadError, Problem, UserError, did_you_mean
from flowless.local.host import LocalHost
from flowless.local.json_copy import json_copy, own_copy
from flowless.local.world import World
from flowless.runtime import direct
from flowless.runtime.run import Run

if TYPE_CHECKING:
    from flowless.local.debug.probes import Probes

DEFAULT_TIMEOUT = 30.0


def undeclared_env(names: Iterable[str], services: Sequence[Service]) -> Iterator[tuple[str, str]]:
    """Each name that no service declares, with its warning."""
    declared = [name for service in services for name in service.files.env.variables]
    declared += [name for each in services for it in each.functions.values() for name in it.needs.local_env]
    for name in names:
        if name not in declared:
            yield name, f'env "{name}" is not declared, so it has no effect{did_you_mean(name, declared)}'


class Result:
    """How a run ended. Its data is the caller's own, to keep or to change."""

    def __init__(self, run: Run, later: Sequence[Run] = ()) -> None:
        self.run = run
        """The engine's record of it."""
        self._later = later
        self.flow = run.invocation.host.flow.name
        self.status = run.status
        """completed, dropped or failed."""
        self.outcome = run.outcome
        """More exactly: ok, recovered, stop, drop, error, timeout, parked or deferred."""
        self.error = run.error.text if run.error else None

    @cached_property
    def message(self) -> dict[str, Any]:
        """The message in its JSON form."""
        return own_copy(self.run.message.to_dict())

    @property
    def body(self) -> Any:
        """None unless the run completed."""
        return self.message.get("body") if self.status == "completed" else None

    @cached_property
    def vars(self) -> dict[str, Any]:
        return own_copy(self.run.message.printable_vars())

    @cached_property
    def runs(self) -> list[Result]:
        """The runs that this one led to over queues and topics, in the order that they started."""
        return [Result(run) for run in self._later]

    @cached_property
    def events(self) -> list[dict[str, Any]]:
        """The process events of this run and of those that it led to."""
        return self._own_events + [event for result in self.runs for event in result._own_events]

    @cached_property
    def _own_events(self) -> list[dict[str, Any]]:
        from flowless.runtime.events.writer import EventWriter

        host = self.run.invocation.host
        writer = EventWriter(host)
        if host.event_level != "off":
            writer.follow(self.run)
        return [json.loads(text) for *_, text in writer.drain()]

    def __repr__(self) -> str:
        return f"Result({self.flow}: {self.status}, {self.error or self.body!r})"


class LocalService:
    """A compiled service, ready to run, also from several threads.

    Its queues and state last as long as this object.
    """

    def __init__(
        self, service: Service, others: Sequence[Service] = (), probes: Probes | None = None
    ) -> None:
        self.service = service
        self.world = World([service, *others])
        self.world.on_run = self._record_run
        self.world.make_host = self._make_host
        self._probes = probes
        self._journeys: dict[str, list[Run]] = {}
        """For each run of an `invoke` that has not returned, by pid, the list of all that call's runs."""
        self._calling = threading.local()
        self._settling = threading.RLock()
        self._unclaimed: list[Run] = []
        self._is_acting = False

    @property
    def name(self) -> str:
        return self.service.name

    @property
    def flows(self) -> list[str]:
        return list(self.service.functions)

    def function(self, flow: str) -> Function:
        return self.service.function(flow)

    def invoke(
        self,
        flow: str,
        body: Any = None,
        vars: Mapping[str, Any] | None = None,
        *,
        content_type: str | None = None,
        timeout: float = DEFAULT_TIMEOUT,
        within: float | None = None,
    ) -> Result:
        """Run a flow once, without its source, and then the flows that it dispatched to.

        With a `content_type`, the body is raw text. Timers and retries that are due more than `within`
        seconds on are left for a later call. Raises ValueError for what JSON cannot hold.
        """
        if content_type and not isinstance(body, str):
            raise ValueError("with a content_type, body must be a string")
        if not isinstance(vars, Mapping | None):
            raise ValueError("vars must be a mapping")
        request = direct.request(json_copy(body, "body"), json_copy(vars, "vars"), content_type)
        return self.run(self.function(flow), request, timeout, within)

    def run(
        self, function: Function, request: dict[str, Any], timeout: float, within: float | None = None
    ) -> Result:
        """The same for a `direct.request`, whose data is JSON that nobody else changes."""
        host = self._started(function)
        journey: list[Run] = []
        self._calling.journey = journey
        try:
            run = direct.run_request(request, host.invocation(timeout))
            with self._settling:
                self._unclaimed = journey
                self.world.settle(within)
                self._unclaimed = []
        finally:
            self._calling.journey = None
            for each in journey:
                self._journeys.pop(each.pid, None)
                if each.outcome:
                    each.break_cycles()
        return Result(run, journey[1:])

    def signal(
        self, signal: str, key: str, value: Any = None, *, within: float | None = None
    ) -> list[Result]:
        """Send a signal to a `wait-for`. Gives the runs that follow, as `invoke` does in `runs`."""
        return self._act("signal", {"signal": signal, "key": key, "value": json_copy(value, "value")}, within)

    def cancel(self, run: str, *, within: float | None = None) -> list[Result]:
        """Cancel the waiting run with this id, correlation id or key. Gives the runs that follow."""
        return self._act("cancel", {"run": run}, within)

    def _act(self, action: str, values: dict[str, Any], within: float | None) -> list[Result]:
        with self._settling:
            self.world.act(action, values)
            self._unclaimed = runs = list[Run]()
            self._is_acting = True
            try:
                self.world.settle(within)
            finally:
                self._unclaimed, self._is_acting = [], False
                for each in runs:
                    self._journeys.pop(each.pid, None)
        return [Result(run) for run in runs]

    def _started(self, function: Function) -> LocalHost:
        try:
            return self.world.host(function)
        except UserError:
            raise
        except Exception as error:
            # Blocks and connectors are made now, from env values and by plugins' code.
            text = f'flow "{function.name}" cannot start: {type(error).__name__}: {error}'
            raise LoadError([Problem(place_of(error, function.flow.entry.at()), text)]) from error

    def _record_run(self, run: Run) -> None:
        """Any caller's thread may deliver any message, so a run belongs where its sender does."""
        journey = getattr(self._calling, "journey", None)
        if journey is None or journey:
            journey = self._journeys.get((run.parent or {}).get("parentPid", ""), self._unclaimed)
            if not (journey or self._is_acting):
                return
        journey.append(run)
        self._journeys[run.pid] = journey

    def _make_host(self, function: Function) -> LocalHost:
        host = LocalHost(function, self.world)
        if self._probes:
            self._probes.attach(host)
        return host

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
    mocks: Mapping[str, Any] | None = None,
) -> LocalService:
    """Compile a flow file or a folder of them. Raises LoadError, which lists every problem.

    `env` outranks the environment and env files. `alongside` names other services to run with it.
    `mocks` replace blocks, by address, and are written as in a suite.
    """
    services = [compile_service(each, stage, "run", env) for each in (path, *alongside)]
    probes = None
    if mocks:
        from flowless.local.debug.config import mocks_from
        from flowless.local.debug.probes import Probes

        probes = Probes(services, mocks_from(json_copy(mocks, "mocks")))
    service = LocalService(services[0], services[1:], probes)
    service.world.sent = deque(maxlen=0)
    return service
