"""Services running together on this machine, with a stand-in for AWS behind them."""

from __future__ import annotations

import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from flowless.compiler.service import Function, Service
from flowless.local.clock import SkippingClock
from flowless.local.host import LocalHost
from flowless.local.overhead import Overhead
from flowless.local.post import Post, Sent
from flowless.local.pump import MAX_MESSAGES, Pump
from flowless.runtime.run import Run
from flowless.runtime.watchdog import WATCHDOG

if TYPE_CHECKING:
    from flowless.local.queue_admin import Depth
    from flowless.local.standin.account import Account
    from flowless.runtime.aws.clients import Aws
    from flowless.runtime.host import Clock
    from flowless.runtime.queues.redrive import DeadLetter

_POLL, _TIDY_EVERY = 0.1, 10


def _write_to_stderr(line: str) -> None:
    sys.stderr.write(line)


class World:
    """Nothing here starts moto, short of a flow that uses AWS, `aws` itself, or `send`."""

    def __init__(self, services: Sequence[Service], clock: Clock | None = None) -> None:
        self.services = list(services)
        self.clock: Clock = clock or SkippingClock()
        self.watchdog = WATCHDOG
        self.overhead = Overhead(self.clock, self.watchdog)
        self.event_level = ""
        """Overrides every function's own, for hosts made from now on."""
        self.write_log: Callable[[str], object] = _write_to_stderr
        self.on_run: Callable[[Run], object] = lambda run: None
        """Told of each run as it starts, on the run's thread."""
        self.make_host: Callable[[Function], LocalHost] = lambda function: LocalHost(function, self)
        self.api_url: Callable[[Service], str] = lambda service: "http://localhost"
        self.deliver = True
        """If False, dispatches and events go no further than `sent`, and awaitReply times out at once."""
        self.sent: deque[Sent] = deque()
        """All that flows have sent. A world that lives long replaces this with one that keeps nothing."""
        self.post = Post(self)
        self.activity = threading.Event()
        """Set when a queue may have something new to deliver."""
        self._hosts: dict[Function, LocalHost] = {}
        self._account: Account | None = None
        self._pump: Pump | None = None
        self._background: threading.Thread | None = None
        self._lock = threading.RLock()
        self._hosts_lock = threading.RLock()

    def host(self, function: Function) -> LocalHost:
        """The function, warm."""
        with self._hosts_lock:
            if function in self._hosts:
                return self._hosts[function]
            host = self.make_host(function)
            if function.service in self.services:
                self._hosts[function] = host
            return host

    @property
    def account(self) -> Account:
        with self._lock:
            if self._account is None:
                with self.overhead.uncounted():
                    from flowless.local.standin.account import Account

                    self._account = Account(self)
                    self._pump = Pump(self, self._account.queues)
                    self._pump.in_background = self._background is not None
            return self._account

    @property
    def aws(self) -> Aws:
        return self.account.aws

    @property
    def pump(self) -> Pump:
        assert self.account and self._pump
        return self._pump

    def settle(self, horizon: float | None = None, limit: int = MAX_MESSAGES) -> None:
        """Deliver every queued message, skipping over delays, until none is left.

        Those due more than `horizon` seconds from now stay, and so do all delayed ones after `start`.
        Raises UserError after `limit` messages.
        """
        if self._pump:
            self._pump.settle(limit, horizon)

    def start(self) -> None:
        """Deliver in the background and in real time, until `close`."""
        if isinstance(self.clock, SkippingClock):
            self.clock.skips = False
        with self._lock:
            if self._background is None:
                self._background = threading.Thread(target=self._run, name="flowless-pump", daemon=True)
                self._background.start()
            if self._pump:
                self._pump.in_background = True

    def replace(self, services: Sequence[Service]) -> None:
        """Swap in recompiled services, as a deploy does. Queues and state stay, and runs under way finish."""
        self._inherit(services)
        with self._hosts_lock:
            self.services = list(services)
            self._hosts = {}
        with self._lock:
            if self._account and self._pump:
                self._account.replace(self.services)
                self._pump.replace(self.services)
        self.activity.set()

    def stranded_by(self, services: Sequence[Service]) -> list[str]:
        """What the data guards would stop a deploy of these services for. Call it before `replace`."""
        if self._account is None:
            return []

        from flowless.local.stranded import stranded

        return [text for old, new in self._inherit(services) for text in stranded(old, new, self._account)]

    def _inherit(self, services: Sequence[Service]) -> list[tuple[Service, Service]]:
        """Gives each service that replaces a running one, after that one."""
        from flowless.compiler.edits.keys import inherit
        from flowless.compiler.edits.outline import outline_of

        running = {(service.name, service.stage): service for service in self.services}
        pairs = [(running.get((service.name, service.stage), service), service) for service in services]
        pairs = [(old, new) for old, new in pairs if old is not new]
        for old, new in pairs:
            inherit(new, outline_of(old))
        return pairs

    def send(
        self, function: Function, body: Any, vars: Mapping[str, Any] | None = None, group: str = "all"
    ) -> None:
        """Bring a flow a message through its source, such as its queue, whatever `deliver` says."""
        from flowless.local.queue_admin import send

        send(self, function, body, dict(vars or {}), group)

    def act(self, action: str, values: Mapping[str, Any], service: Service | None = None) -> str:
        """Do as an operator would, such as send a signal. Says what happened, or raises UserError."""
        from flowless.compiler.edits.outline import outline_of
        from flowless.language.problems import UserError
        from flowless.local.stranded import stores_of

        service = service or self.services[0]
        outline, stores = outline_of(service), stores_of(service, self.account)
        for state in dict.fromkeys(block.state for block in outline.blocks):
            if (outcome := state.act(action, dict(values), stores, outline)) is not None:
                return outcome
        raise UserError(f'service "{service.name}" has no block that takes a {action}')

    def depths(self) -> list[Depth]:
        from flowless.local.queue_admin import depths

        return depths(self.services, self._account)

    def dead_letters(self) -> list[DeadLetter]:
        """Oldest first."""
        from flowless.local.queue_admin import dead_letters

        return dead_letters(self.services, self._account) if self._account else []

    def redrive(
        self, ids: Iterable[str] | None = None, *, overtake: bool = False, from_start: bool = False
    ) -> int:
        """Put the dead letters with these ids, or all, back in their queues. Gives their number.

        Each goes on from its last stored wait, or with `from_start` as it arrived.
        """
        from flowless.local.queue_admin import redrive

        return redrive(self.services, self._account, ids, overtake, from_start) if self._account else 0

    def close(self) -> None:
        with self._lock:
            background, self._background = self._background, None
        self.activity.set()
        if background:
            background.join()
        with self._lock:
            account, self._account, self._pump = self._account, None, None
        if account:
            account.close()

    def _run(self) -> None:
        from flowless.local.queue_admin import trim

        tidied = time.monotonic()
        while self._background is threading.current_thread():
            self.activity.wait(_POLL)
            self.activity.clear()
            if self._account and self._pump:
                self._pump.start_what_is_due()
                if time.monotonic() > tidied + _TIDY_EVERY:
                    trim(self.services, self._account)
                    self._account.tidy()
                    tidied = time.monotonic()
