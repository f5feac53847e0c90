"""Spans for runs and blocks, sent to an OTLP endpoint by OpenTelemetry's own exporter."""

from __future__ import annotations

from collections import deque
from os import urandom
from time import time

from flowless.runtime.engine import ENTER, EXIT, SPLIT, both
from flowless.runtime.errors import FlowError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from flowless.runtime.engine import Lane, TraceEntry
    from flowless.runtime.host import Host
    from flowless.runtime.run import Run

ENDPOINT = "OTEL_EXPORTER_OTLP_ENDPOINT"
TRACES_ENDPOINT = "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"
HEADERS = "OTEL_EXPORTER_OTLP_HEADERS"
RATIO = "OTEL_TRACES_SAMPLER_ARG"

_TIMEOUT = 2.0
"""Seconds for one export. Lambda bills them."""
_PAUSE = 30.0
"""Seconds without an export after one has failed, so that an outage does not slow every invocation."""


class Span:
    def __init__(
        self, name: str, parent: str, start: float, attributes: dict[str, Any], id: str = ""
    ) -> None:
        self.name = name
        self.id = id or urandom(8).hex()
        self.parent = parent
        self.start = start
        self.end = 0.0
        self.attributes = attributes
        self.error: str | None = None
        """Only the kind of a failure, since its text can quote the message."""


class Tracer:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._running: dict[Run, tuple[str, str, list[TraceEntry]]] = {}
        """For each sampled run: its trace's id, its parent span's, and what its blocks have done."""
        self._ended: deque[tuple[str, list[Span]]] = deque()
        self._paused_until = 0.0

    def begin(self, run: Run) -> None:
        """Make the run's span the parent of whatever the run sends or calls."""
        env, trace = self._host.env, run.context.trace or {}
        if not (env.get(ENDPOINT) or env.get(TRACES_ENDPOINT)):
            return
        if trace:
            _, trace_id, parent, flags = trace["traceparent"].split("-")
        else:
            trace_id, parent = urandom(16).hex(), ""
            flags = "01" if int(trace_id[16:], 16) < _ratio(env.get(RATIO, "")) * 2**64 else "00"
        run.context.trace = {**trace, "traceparent": f"00-{trace_id}-{_span_id(run)}-{flags}"}
        if int(flags, 16) & 1:
            entries: list[TraceEntry] = []
            self._running[run] = trace_id, parent, entries
            lane = run.message.lane
            lane.record = both(lane.record, entries.append) if lane.record else entries.append

    def end(self, run: Run) -> None:
        if (running := self._running.pop(run, None)) is None:
            return
        trace_id, parent, entries = running
        facts = {
            "flowless.outcome": run.outcome,
            "flowless.event_id": run.event_id,
            "flowless.correlation_id": run.correlation_id,
            "faas.invocation_id": run.invocation.request_id,
        }
        own = Span(self._host.flow.name, parent, run.started, facts, _span_id(run))
        own.end, own.error = time(), run.error.kind if run.error else None
        self._ended.append((trace_id, [own, *_block_spans(entries, own)]))

    def flush(self, deadline: float) -> None:
        runs = [self._ended.popleft() for _ in range(len(self._ended))]
        if not runs or time() < self._paused_until:
            return
        # It takes longer to import than all else, so that waits until after the first response.
        from flowless.runtime.otlp import export

        if not export(self._host, runs, min(_TIMEOUT, deadline - time())):
            self._paused_until = time() + _PAUSE
            self._host.logger.write("warn", f"spans were lost, and none are sent for {_PAUSE:g}s")


def _ratio(text: str) -> float:
    """OpenTelemetry has a value that is no number ignored."""
    try:
        return float(text)
    except ValueError:
        return 1.0


def _span_id(run: Run) -> str:
    return run.pid.replace("-", "")[16:]


def _block_spans(entries: list[TraceEntry], run: Span) -> Iterator[Span]:
    open_spans: dict[Lane | None, list[Span]] = {}
    for move, lane, subject, at, result in entries:
        stack = open_spans.setdefault(lane, [run])
        if move == SPLIT:
            open_spans.update({branch: [stack[-1]] for branch in result})
        elif move == ENTER:
            span = Span(
                subject.label, stack[-1].id, at, {"flowless.flow": subject.flow, "flowless.block": subject.id}
            )
            # A block that a timeout interrupts has no end of its own.
            span.end, span.error = run.end, "interrupted"
            stack.append(span)
            yield span
        elif move == EXIT and len(stack) > 1:
            span = stack.pop()
            span.end, span.error = at, result.kind if isinstance(result, FlowError) else None
