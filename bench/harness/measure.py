"""Runs functions under awslambdaric, and reads the probe inside them."""

import shutil
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

from tests.support.lambda_function import LambdaFunction


@dataclass
class Function:
    folder: Path
    handler: str
    zip_bytes: int
    env: dict = field(default_factory=dict)


@dataclass
class Samples:
    """Times in milliseconds, gathered over several starts of one function."""

    cold: list = field(default_factory=list)
    """Import plus the first handler call."""
    warm: list = field(default_factory=list)
    round_trip: list = field(default_factory=list)
    """Warm, from handing over the event to having the response, as Lambda sees it."""
    billed_wall: list = field(default_factory=list)
    """Warm, from handing over the event until the function and its extension are idle."""
    billed_cold: list = field(default_factory=list)
    """CPU time of all threads, from the import until the second event."""
    billed_warm: list = field(default_factory=list)
    peak_mb: list = field(default_factory=list)
    log: str = ""
    """What the warm calls have written."""


def run(function, events, samples, env=None, *, cpu=False, warm_up=0, timeout=120):
    """Start `function`, send it `events`, add to `samples`, and return the last response."""
    shutil.copy(Path(__file__).with_name("probe.py"), function.folder / "bench_probe.py")
    env = {**function.env, **(env or {}), "PROBE_HANDLER": function.handler}
    with LambdaFunction(function.folder, "bench_probe.handler", env) as running:
        round_trips, durations = [], []
        warm_log = 0
        for number, event in enumerate(events):
            if number == 1 + warm_up:
                warm_log = len(running.log)
            invocation = running.invoke(event, timeout=timeout)
            if invocation.failed:
                raise RuntimeError(f"{function.folder.name} failed: {invocation.response}\n{running.log}")
            round_trips.append((invocation.responded_at - invocation.started_at) * 1000)
            ended = max(invocation.responded_at, invocation.extension_next_at or 0)
            durations.append((ended - invocation.started_at) * 1000)
        samples.log += running.log[warm_log:]
        # The real handler does not run for this event, so its extension is left waiting.
        report = running.invoke("report", settle=False).response
    clock = 1 if cpu else 0
    times = [call[clock] * 1000 for call in report["calls"]]
    billed = [call[2] * 1000 for call in report["calls"]] + [report["billed"] * 1000]
    samples.cold.append(report["imported"][clock] * 1000 + times[0])
    samples.billed_cold.append(billed[1])
    samples.warm += times[1 + warm_up :]
    samples.round_trip += round_trips[1 + warm_up :]
    samples.billed_wall += durations[1 + warm_up :]
    samples.billed_warm += [after - before for before, after in pairwise(billed[1 + warm_up :])]
    samples.peak_mb.append(report["peak_kb"] / 1024)
    return invocation.response
