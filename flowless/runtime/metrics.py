"""The one log line of each run. `flowless trace` reads it as a record, and CloudWatch as metrics (EMF).

It is put together from ready-made text, since a general encoder would cost more than a small flow does.
Log bytes and metrics are both billed, so by default only a failure's line has a metric.
"""

from __future__ import annotations

from json.encoder import encode_basestring_ascii as quoted
from time import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Literal

    from flowless.runtime.config import Config
    from flowless.runtime.host import Host
    from flowless.runtime.run import Run

NAMESPACE = "flowless"
DIMENSIONS: tuple[Literal["service", "stage", "flow"], ...] = ("service", "stage", "flow")
RUN_MARK = "flowless_run"
"""The key by which a run's line is found. Its value is the format's version."""
VERSION = 2

_LONGEST_ERROR = 1000
ID_LENGTH = 128
"""Run lines and events keep this much of a correlation id."""


def emf_tail(dimensions: dict[str, str], units: dict[str, str]) -> str:
    """The end of an EMF line, from just after the number of `"_aws":{"Timestamp":`."""
    keys = ",".join(map(quoted, dimensions))
    metrics = ",".join([f'{{"Name":"{name}","Unit":"{unit}"}}' for name, unit in units.items()])
    values = ",".join([f'"{key}":{quoted(value)}' for key, value in dimensions.items()])
    directive = f'{{"Namespace":"{NAMESPACE}","Dimensions":[[{keys}]],"Metrics":[{metrics}]}}'
    return f',"CloudWatchMetrics":[{directive}]}},{values}}}\n'


class Metrics:
    def __init__(self, host: Host, config: Config) -> None:
        self._host = host
        self._dimensions: dict[str, str] = {key: config[key] for key in DIMENSIONS}
        self._successes = config.get("successes", ())
        """The outcomes that a staleness alarm waits for. Each metric is billed, so others have none."""
        self._counts_runs = config["metrics"] != "failures"
        units = {"Failures": "Count"}
        if self._counts_runs:
            units = {"Runs": "Count", **units, "Duration": "Milliseconds"}
        self._tail = emf_tail(self._dimensions, {**units, "Successes": "Count"} if self._successes else units)

    def run_line(self, run: Run, ended: float) -> str:
        more = "" if run.has_request_id else f',"function_request_id":{quoted(run.invocation.request_id)}'
        if run.correlation_id:
            more += f',"correlation_id":{quoted(self._host.redact(run.correlation_id)[:ID_LENGTH])}'
        if parent := run.parent:
            for key, name in (("parentPid", "pid"), ("parentFlow", "flow"), ("parentNode", "node")):
                more += f',"parent_{name}":{quoted(str(parent.get(key, "")))}'
        if attempt := run.transport.attempt:
            more += f',"attempt":{int(attempt)}'
        if error := run.error:
            more += f',"location":{quoted(error.origin)},"error":{quoted(error.text[:_LONGEST_ERROR])}'
        end = "}\n"
        if error or self._counts_runs or self._successes:
            if self._successes:
                more += f',"Successes":{int(run.outcome in self._successes and not run.rejection)}'
            if self._counts_runs:
                more += ',"Runs":1'
            end = f',"Failures":{1 if error else 0},"_aws":{{"Timestamp":{int(ended * 1000)}{self._tail}'
        micros = int((ended - run.started) * 1e6)
        return (
            f'{{"flowless_run":2,"outcome":"{run.outcome}","pid":"{run.pid}","event_id":{quoted(run.event_id)}'
            f'{more},"Duration":{micros / 1000 if micros > 0 else 0}{end}'
        )

    def count_failure(self) -> None:
        """For an invocation that could start no run."""
        tail = emf_tail(self._dimensions, {"Failures": "Count"})
        self._host.write_log(f'{{"Failures":1,"_aws":{{"Timestamp":{int(time() * 1000)}{tail}')
