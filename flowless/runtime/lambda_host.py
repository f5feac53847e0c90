"""The host of a deployed function."""

from __future__ import annotations

# The public signal module spends a millisecond on building enums.
import _signal as signal  # type: ignore[import-not-found,unused-ignore]
import os
import sys

from flowless.runtime.env import deployed_env
from flowless.runtime.errors import Timeout
from flowless.runtime.host import Host

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType
    from typing import Any

    from flowless.runtime.aws.clients import Aws
    from flowless.runtime.events.outbox import Outbox
    from flowless.runtime.run import Run


class AlarmWatchdog:
    """Lambda calls handlers on the main thread, where a signal interrupts even a blocked socket."""

    def __init__(self) -> None:
        self._armed = False
        signal.signal(signal.SIGALRM, self._ring)

    def arm(self, seconds: float) -> None:
        if seconds <= 0:
            raise Timeout
        self._armed = True
        signal.setitimer(signal.ITIMER_REAL, seconds)

    def disarm(self) -> None:
        self._armed = False
        signal.setitimer(signal.ITIMER_REAL, 0)

    def _ring(self, *_: object) -> None:
        if self._armed:
            raise Timeout


def _write_log(line: str) -> None:
    sys.stdout.write(line)
    sys.stdout.flush()


class LambdaHost(Host):
    _aws: Aws | None = None
    _outbox: Outbox | None = None

    def __init__(self, module: ModuleType) -> None:
        super().__init__(module, deployed_env(module.CONFIG["env"], os.environ), AlarmWatchdog(), _write_log)
        topic = os.environ.get("FLOWLESS_EVENTS_TOPIC")
        if topic and self.config["events"] != "off":
            from flowless.runtime.events.outbox import Outbox

            self.event_level = self.config["events"]
            self._outbox = Outbox(self, topic)

    @property
    def aws(self) -> Aws:
        if self._aws is None:
            from flowless.runtime.aws.clients import Aws

            region = os.environ.get("AWS_REGION") or os.environ["AWS_DEFAULT_REGION"]
            self._aws = Aws(region, os.environ.get("FLOWLESS_ACCOUNT", ""))
        return self._aws

    def begin(self, run: Run) -> None:
        if self._outbox:
            self._outbox.runs.append(run)

    def handle(self, event: Any, context: Any) -> Any:
        try:
            return super().handle(event, context)
        finally:
            if self._outbox:
                self._outbox.invocation_ended(context)
