"""The host of a function that runs on this machine."""

from __future__ import annotations

from collections.abc import Mapping
from functools import lru_cache, partial
from os import urandom
from types import ModuleType
from typing import TYPE_CHECKING, Any

from flowless.compiler.own_clients import REGION, confine
from flowless.compiler.service import MODULE_NAME, Function
from flowless.local.clients import LocalAws
from flowless.local.routing import local_config
from flowless.runtime.host import Host
from flowless.runtime.project import BUNDLE_FOLDER, project_of
from flowless.runtime.queues.consumer import queue_of
from flowless.runtime.run import Invocation, Run

if TYPE_CHECKING:
    from flowless.local.world import World
    from flowless.runtime.aws.clients import Aws


@lru_cache(maxsize=512)
def _module(source: str) -> ModuleType:
    module = ModuleType(MODULE_NAME)
    exec(compile(source, f"<{MODULE_NAME}>", "exec"), vars(module))
    return module


def _request_id() -> str:
    return urandom(16).hex()


class LocalContext:
    """The parts of Lambda's context object that the engine reads."""

    def __init__(self, host: Host, seconds: float) -> None:
        self.aws_request_id = _request_id()
        self._clock = host.clock
        self._deadline = host.clock.time() + seconds

    def get_remaining_time_in_millis(self) -> int:
        return int((self._deadline - self._clock.time()) * 1000)


class LocalHost(Host):
    local = True

    def __init__(self, function: Function, world: World, env: Mapping[str, str] | None = None) -> None:
        """`env` overrides the service's values."""
        self.function = function
        self.world = world
        self.post = world.post
        self.aws_at = partial(LocalAws, REGION, "0" * 12)
        self.shield = world.watchdog.shield
        self.folder = str(function.service.files.root.resolve())
        self.event_level = world.event_level or function.config["events"]
        declared, local = function.service.files.env, function.needs.local_env
        values = {**declared.given(local), **declared.values, **(env or {})}
        own = {name: values[name] for name in (*function.config["env"], *local) if name in values}
        tops = {path.partition("/")[0].partition(".")[0] for path in function.needs.files}
        self._own_packages = [project_of(self).package if top == BUNDLE_FOLDER else top for top in tops]
        self._confine_clients()
        super().__init__(_module(function.source), own, world.watchdog, world.write_log, world.clock)

    def wire(self, env: dict[str, str]) -> None:
        self.config = local_config(self.function, self.world.services)
        super().wire(env)

    @property
    def aws(self) -> Aws:
        return self.world.aws

    @property
    def api_url(self) -> str:
        return self.world.api_url(self.function.service)

    def begin(self, run: Run) -> None:
        self._confine_clients()
        self.world.overhead.runs.add(run)
        self.world.on_run(run)

    def end(self, run: Run) -> None:
        self.world.watchdog.disarm()
        self.world.overhead.runs.discard(run)

    def admit(self, service: str) -> tuple[str, str]:
        return self.world.account.admit(service)

    def _confine_clients(self) -> None:
        for package in self._own_packages:
            confine(package, self)

    def invocation(self, seconds: float) -> Invocation:
        return Invocation(self, _request_id(), self.clock.time() + seconds)

    def call(self, event: Any) -> Any:
        """Call the handler as Lambda would, with the function's time limit."""
        if queue_of(event) and "table" in self.config:
            # The inbox is read before the run begins.
            self.world.account.prepare("dynamodb")
        return self.handle(event, LocalContext(self, self.function.timeout))
