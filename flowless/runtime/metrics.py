"""The one log line of each run. CloudWatch reads it as metrics (EMF), and `flowless trace` as a record.

It is put together from ready-made text, since a general encoder would cost more than a small flow does.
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
VERSION = 1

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
        units = {"Runs": "Count", "Failures": "Count", "Duration": "Milliseconds"}
        self._tail = emf_tail(self._dimensions, {**units, "Successes": "Count"} if self._successes else units)

    def run_line(self, run: Run, ended: float) -> str:
        more = ""
        if run.correlation_id:
            more = f',"correlation_id":{quoted(self._host.redact(run.correlation_id)[:ID_LENGTH])}'
        if parent := run.parent:
            for key, name in (("parentPid", "pid"), ("parentFlow", "flow"), ("parentNode", "node")):
                more += f',"parent_{name}":{quoted(str(parent.get(key, "")))}'
        if attempt := run.transport.attempt:
            more += f',"attempt":{int(attempt)}'
        if error := run.error:
            more += f',"location":{quoted(error.origin)},"error":{quoted(error.text[:_LONGEST_ERROR])}'
        if self._successes:
            more += f',"Successes":{int(run.outcome in self._successes and not run.rejection)}'
        micros = int((ended - run.started) * 1e6)
        return (
            f'{{"flowless_run":1,"outcome":"{run.outcome}","pid":"{run.pid}","event_id":{quoted(run.event_id)},'
            f'"function_request_id":{quoted(run.invocation.request_id)}{more},"Runs":1,'
            f'"Failures":{"1" if error else "0"},"Duration":{micros / 1000 if micros > 0 else 0},'
            f'"_aws":{{"Timestamp":{int(ended * 1000)}{self._tail}'
        )

    def count_failure(self) -> None:
        """For an invocation that could start no run."""
        tail = emf_tail(self._dimensions, {"Failures": "Count"})
        self._host.write_log(f'{{"Failures":1,"_aws":{{"Timestamp":{int(time() * 1000)}{tail}')
