"""Services running together on this machine, with a stand-in for AWS behind them."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from flowless.compiler.service import Function, Service
from flowless.local.clock import SkippingClock
from flowless.local.host import LocalHost
from flowless.local.watchdog import ThreadWatchdog
from flowless.runtime.run import Run

if TYPE_CHECKING:
    from flowless.local.account import Account
    from flowless.runtime.aws.clients import Aws
    from flowless.runtime.host import Clock

_WATCHDOG = ThreadWatchdog()


def _write_to_stderr(line: str) -> None:
    sys.stderr.write(line)


class World:
    def __init__(self, services: Sequence[Service], clock: Clock | None = None) -> None:
        self.services = list(services)
        self.clock: Clock = clock or SkippingClock()
        self.watchdog = _WATCHDOG
        self.event_level = ""
        """Overrides every function's own, for hosts made from now on."""
        self.write_log: Callable[[str], object] = _write_to_stderr
        self.on_run: Callable[[Run], object] = lambda run: None
        """Told of each run as it starts, on the run's thread."""
        self.make_host: Callable[[Function], LocalHost] = lambda function: LocalHost(function, self)
        self._hosts: dict[Function, LocalHost] = {}
        self._account: Account | None = None
        self._lock = threading.RLock()

    def host(self, function: Function) -> LocalHost:
        """The function, warm."""
        if function not in self._hosts:
            self._hosts[function] = self.make_host(function)
        return self._hosts[function]

    @property
    def aws(self) -> Aws:
        with self._lock:
            if self._account is None:
                from flowless.local.account import Account

                self._account = Account(self.services, self.clock)
            return self._account.aws

    def settle(self) -> None:
        """Deliver every queued message, skipping over delays, until none is left."""

    def close(self) -> None:
        pass
