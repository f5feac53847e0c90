"""The running services, and their replacement when files are saved."""

from __future__ import annotations

import os
import threading
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from flowless.compiler.compile import compile_service
from flowless.compiler.needs.queues import Queue, queues_of
from flowless.compiler.service import Service
from flowless.language.problems import UserError
from flowless.local.clock import SkippingClock
from flowless.local.debug.recorder import record_log
from flowless.local.dev import console
from flowless.local.dev.drivers import Drivers
from flowless.local.dev.host import DevHost
from flowless.local.dev.journal import Journal
from flowless.local.dev.router import Router, clashes
from flowless.local.dev.waiting import QueuedWaits
from flowless.local.dev.watcher import Watcher
from flowless.local.world import World
from flowless.runtime.project import project_of

_CATCH_UP_SECONDS = 5.0
"""While no page is open. What has arrived in the meantime is bounded too."""


class Workspace:
    def __init__(self, paths: Sequence[Path], stage: str, raw_logs: bool = False) -> None:
        """Raises UserError if the files have mistakes, since there is no good version to keep."""
        self._paths = paths
        self._stage = stage
        self._stopped = threading.Event()
        self._warnings: list[str] = []
        # Before the files are read, so that a save in between is not missed.
        self._watcher = Watcher(paths)
        self._watching = threading.Thread(target=self._watch, name="flowless-watcher", daemon=True)
        self.problem = ""
        """Why the last save was not taken."""
        self.reloads = 0
        self.journal = Journal()
        self.queued_waits = QueuedWaits()
        self.known_queues: dict[str, Queue] = {}
        """Those of every version so far, by the name of their dead-letter queue."""
        services = self._compile()
        self.clock = SkippingClock()
        """Real time, until the user skips ahead."""
        self.clock.skips = False
        self.world = world = World(services, self.clock)
        world.event_level = "full"
        world.sent = deque(maxlen=0)
        show = console.write if raw_logs else console.say_log

        def write_log(line: str) -> None:
            record_log(line)
            show(line)

        world.write_log = write_log
        world.make_host = lambda function: DevHost(function, world, self.journal, self.queued_waits)
        self._drivers = Drivers(world)
        self._adopt(services)

    def start(self) -> None:
        self.world.start()
        self._drivers.restart()
        self._watching.start()
        threading.Thread(target=self._keep_journal, name="flowless-journal", daemon=True).start()

    def close(self) -> None:
        self._stopped.set()
        if self._watching.is_alive():
            self._watching.join()
        self._drivers.stop()
        self.world.close()

    def path_of(self, service: Service) -> Path:
        """As the command line gave it."""
        return self._paths[[each.name for each in self.services].index(service.name)]

    def _compile(self) -> list[Service]:
        services = [compile_service(path, self._stage, "run") for path in self._paths]
        places: dict[str, Service] = {}
        for service in services:
            if (first := places.setdefault(service.name.lower(), service)) is not service:
                raise UserError(f'{service.files.at}: service "{service.name}" is also at {first.files.at}')
        return services

    def _adopt(self, services: list[Service]) -> None:
        self.router = Router(self.world, services)
        self.services = services
        current = (queue for service in services for queue, *_ in queues_of(service).values())
        self.known_queues = self.known_queues | {queue.dead_letter_name: queue for queue in current}
        self._watcher.expect(file for service in services for file in service.files.files)
        warnings = [*(str(notice) for service in services for notice in service.notices), *clashes(services)]
        console.say_lines("\n".join(warning for warning in warnings if warning not in self._warnings))
        self._warnings = warnings
        threading.Thread(target=self._import_project_code, args=(services,), daemon=True).start()

    def _import_project_code(self, services: list[Service]) -> None:
        """Left until its first run, the last good version would import whatever has been saved since."""
        for function in (function for service in services for function in service.functions.values()):
            for module in sorted(function.needs.project_modules):
                if self.services is services:
                    # A run reports the failure, with its place.
                    with suppress(Exception, SystemExit):
                        project_of(self.world.host(function)).load(module)

    def _watch(self) -> None:
        for changed in self._watcher.saves(self._stopped):
            started = time.perf_counter()
            try:
                services = self._compile()
                stranded = self.world.stranded_by(services)
                self.world.replace(services)
            # A plugin can raise anything as it is imported, SystemExit too.
            except BaseException as error:
                self._refuse(error)
                continue
            self._adopt(services)
            console.say_lines("\n".join(f"warning: a deploy would stop here: {text}" for text in stranded))
            self._drivers.restart()
            self.reloads += 1
            self.problem = ""
            more = f" and {len(changed) - 1} more" if changed[1:] else ""
            took = (time.perf_counter() - started) * 1000
            console.say(f"reloaded in {took:.0f} ms: {os.path.basename(changed[0])}{more}")

    def _refuse(self, error: BaseException) -> None:
        self._watcher.expect_anything()
        problem = str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}"
        if problem != self.problem:
            self.problem = problem
            console.say("not reloaded; the last good version is still running:")
            console.say_lines(problem)

    def _keep_journal(self) -> None:
        while not self._stopped.wait(_CATCH_UP_SECONDS):
            self.journal.catch_up()
