"""The host of a deployed function."""

from __future__ import annotations

# The public signal module spends a millisecond on building enums.
import _signal as signal  # type: ignore[import-not-found,unused-ignore]
import os
import sys
from time import time

from flowless.runtime.env import deployed_env, without_secrets
from flowless.runtime.errors import Timeout
from flowless.runtime.fragile import is_fragile
from flowless.runtime.host import Host
from flowless.runtime.metrics import Metrics
from flowless.runtime.sweeper import Sweeper

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType, ModuleType
    from typing import Any

    from flowless.runtime.aws.clients import Aws
    from flowless.runtime.block_metrics import BlockMetrics
    from flowless.runtime.config import Config
    from flowless.runtime.errors import FlowError
    from flowless.runtime.events.outbox import Outbox
    from flowless.runtime.run import Run
    from flowless.runtime.secrets import Secrets
    from flowless.runtime.xray import XRay


class AlarmWatchdog:
    """Lambda calls handlers on the main thread, where a signal interrupts even a blocked socket."""

    def __init__(self) -> None:
        self._armed = False
        signal.signal(signal.SIGALRM, self._on_alarm)

    def arm(self, seconds: float) -> None:
        if seconds <= 0:
            raise Timeout
        self._armed = True
        signal.setitimer(signal.ITIMER_REAL, seconds)

    def disarm(self) -> None:
        self._armed = False
        signal.setitimer(signal.ITIMER_REAL, 0)

    def _on_alarm(self, _: int, frame: FrameType | None) -> None:
        if self._armed and is_fragile(frame):
            signal.setitimer(signal.ITIMER_REAL, 0.001)
        elif self._armed:
            raise Timeout


def _write_log(line: str) -> None:
    sys.stdout.write(line)
    sys.stdout.flush()


class LambdaHost(Host):
    _aws: Aws | None = None
    _named_request = ""
    _outbox: Outbox | None = None
    _secrets: Secrets | None = None
    _blocks: BlockMetrics | None = None
    _xray: XRay | None = None

    def __init__(self, module: ModuleType) -> None:
        config: Config = module.CONFIG
        self.metrics = Metrics(self, config) if config["metrics"] != "off" else None
        if "blockMetrics" in config:
            self._blocks = config["blockMetrics"](self)
        if "secrets" in config:
            self._secrets = config["secrets"](self, self._wire)
        if "xray" in config:
            self._xray = config["xray"](config["service"])
            vars(self)["handle"] = self._xray.traced(self.handle)
        self._sweeper = Sweeper()
        self._unreported: list[tuple[Run, float]] = []
        super().__init__(module, deployed_env(config["env"], os.environ), AlarmWatchdog(), _write_log)
        self._tracer = config["tracer"](self) if "tracer" in config else None
        topic = os.environ.get("FLOWLESS_EVENTS_TOPIC", "") if config["events"] != "off" else ""
        if topic or self._tracer:
            from flowless.runtime.events.outbox import Outbox

            self.event_level = config["events"] if topic else "off"
            self._outbox = Outbox(self, topic, self._report, self._tracer)
        self._reports_later = bool(self._outbox and config["synchronous"])

    def wire(self, env: dict[str, str]) -> None:
        if self._secrets:
            self._secrets.start(env)
        else:
            self._wire(env)

    def _wire(self, env: dict[str, str]) -> None:
        super().wire(env)
        for watcher in (self._blocks, self._xray):
            if watcher:
                watcher.watch(self.nodes)

    @property
    def aws(self) -> Aws:
        if self._aws is None:
            from flowless.runtime.aws.clients import Aws

            region = os.environ.get("AWS_REGION") or os.environ["AWS_DEFAULT_REGION"]
            self._aws = Aws(region, os.environ.get("FLOWLESS_ACCOUNT", ""))
        return self._aws

    def check_rotation(self, refusal: FlowError) -> None:
        if self._secrets:
            self._secrets.check_rotation(refusal)

    def begin(self, run: Run) -> None:
        # Lambda repeats a request id only when it retries an event for which nobody waits. One id in place of
        # two takes nearly a third off the run's log line.
        request_id = run.invocation.request_id
        if self.config["synchronous"] and not run.transport.attempt and request_id != self._named_request:
            self._named_request, run.has_request_id = request_id, True
        # Beside other runs, the one that ended last may still be in use.
        if not (self._reports_later or run.invocation.supervise):
            self._sweeper.sweep()
        if self._outbox and self.event_level != "off":
            self._outbox.runs.append(run)
        if self._tracer:
            self._tracer.begin(run)

    def end(self, run: Run) -> None:
        if self._tracer:
            self._tracer.end(run)
        if self._reports_later:
            self._unreported.append((run, time()))
        else:
            self._report_run(run, time())

    def handle(self, event: Any, context: Any) -> Any:
        try:
            if self._secrets and not self._secrets.ready():
                return self._secrets.refuse(event)
            return Host.handle(self, event, context)
        except Exception as error:
            # Lambda logs this text, and hands it to the caller or to a dead letter.
            raise without_secrets(error, self.redact) from None
        finally:
            if not self._reports_later:
                self._sweeper.sweep()
            if self._outbox:
                self._outbox.invocation_ended(context)
            elif self._blocks:
                self._blocks.flush()

    def _report(self) -> None:
        while self._unreported:
            self._report_run(*self._unreported.pop(0))
            self._sweeper.sweep()
        if self._blocks:
            self._blocks.flush()

    def _report_run(self, run: Run, ended: float) -> None:
        self._sweeper.take(run, ended)
        if self.metrics:
            _write_log(self.metrics.run_line(run, ended))
