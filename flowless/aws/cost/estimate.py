"""Prices a million runs of each flow, and what a service costs each month whether it runs or not."""

from __future__ import annotations

import math
from dataclasses import dataclass

from flowless.aws.cost import prices
from flowless.aws.cost.tally import OUTSIDE, Assumptions, Tally, UsageCounter
from flowless.aws.stack.template import render
from flowless.compiler.needs.operations import stale_after
from flowless.compiler.needs.queues import queues_of
from flowless.compiler.service import Function, Service

RUN_LINE_BYTES = 205
REQUEST_ID_BYTES = 61
"""The line of a run that a caller waits for does without them."""
METRICS_BYTES = 290
"""What `aws.metrics: flow` adds to a run's line, with names of a usual length."""
BLOCK_METRICS_BYTES = 430
LOG_LINE_BYTES = 400
"""A line of a `log` block, with its ids and a short text."""
_EVENTS_A_REQUEST = 10
_OWN_MS = 1.0
"""The function's own work on a small message, and Lambda's rounding up."""
_POLLS_A_MONTH = 650_000
"""About how often Lambda asks an idle queue for messages."""


@dataclass
class Row:
    part: str
    item: str
    quantity: float
    """For one run, or for a month."""
    dollars: float | None
    """For a million runs, or for a month. None if flowless does not know the price."""


def total(rows: list[Row]) -> float:
    return sum(row.dollars or 0 for row in rows)


def million_runs(function: Function, assumed: Assumptions) -> list[Row]:
    tally = UsageCounter(function, assumed).message()
    aws, totals = function.aws, tally.totals
    rows = []

    def add(part: str, item: str, quantity: float, price: float | None) -> None:
        if quantity:
            rows.append(
                Row(part, item, quantity, None if price is None else quantity * price * prices.MILLION)
            )

    requests = _event_requests(function, tally) if assumed.subscribed or aws.events.topic else 0
    duration = assumed.duration_ms
    if duration is None:
        # Several requests of events are under way at once.
        publishing = min(requests, totals["invocations"] + requests / 4) * assumed.call_ms
        duration = max(totals["invocations"], totals["runs"]) * _OWN_MS + totals["waiting"] + publishing
    add("function", "lambda:Invoke", totals["invocations"], prices.LAMBDA_REQUEST)
    add("function", f"ms at {aws.memory} MB", duration, prices.lambda_time(1, aws.memory, aws.architecture))
    for (part, operation), calls in tally.calls.items():
        unit = prices.of_unit(operation)
        price = None if unit is None else unit * tally.units[part, operation] / calls
        add(part, "outside call" if operation == OUTSIDE else operation, calls, price)
    add("process events", "sns:PublishBatch", requests, prices.SNS_REQUEST)
    add(
        "logs",
        "bytes of Lambda's own lines",
        totals["invocations"] * prices.LAMBDA_LOG_BYTES,
        prices.LOG_BYTE,
    )
    add("logs", "bytes of the flow's lines", _log_bytes(function, tally), prices.LOG_BYTE)
    return rows


def _event_requests(function: Function, tally: Tally) -> float:
    level, totals = function.aws.events.level, tally.totals
    events = {"full": totals["events"], "lifecycle": 2 * totals["runs"], "off": 0}[level]
    # Each invocation that has a run sends its own.
    senders = min(totals["invocations"], totals["runs"])
    return math.ceil(round(events / senders / _EVENTS_A_REQUEST, 6)) * senders


def _log_bytes(function: Function, tally: Tally) -> float:
    metrics, totals, overhead = function.aws.metrics, tally.totals, prices.LOG_LINE_OVERHEAD
    size = totals["log_lines"] * (LOG_LINE_BYTES + overhead)
    if metrics != "off":
        has_metrics = metrics != "failures" or bool(stale_after(function))
        size += totals["runs"] * (RUN_LINE_BYTES + METRICS_BYTES * has_metrics + overhead)
        size -= REQUEST_ID_BYTES * (function.needs.synchronous and not function.needs.routes.durable)
    if metrics == "block":
        size += totals["invocations"] * _blocks_in(function) * (BLOCK_METRICS_BYTES + overhead)
    return size


def _blocks_in(function: Function) -> int:
    return sum(1 for flow in function.flows for _ in flow.walk())


def each_month(service: Service) -> list[Row]:
    """Raises LoadError for a service that AWS would refuse."""
    resources = render(service)["Resources"].values()
    alarms = sum(resource["Type"] == "AWS::CloudWatch::Alarm" for resource in resources)
    metrics = sum(map(_metrics_of, service.functions.values()))
    polls = [
        prices.SQS_FIFO_REQUEST if queue.fifo else prices.SQS_REQUEST
        for consumers in queues_of(service).values()
        for queue in consumers
    ]
    rows = [
        Row("queues", "polled by Lambda", len(polls), sum(polls) * _POLLS_A_MONTH),
        Row("CloudWatch", "metrics", metrics, metrics * prices.METRIC),
        Row("CloudWatch", "alarms", alarms, alarms * prices.ALARM),
    ]
    return [row for row in rows if row.quantity]


def _metrics_of(function: Function) -> int:
    """Those that have data while nothing fails. CloudWatch bills only the hours in which one has."""
    level, successes = function.aws.metrics, bool(stale_after(function))
    if level in ("off", "failures"):
        return 2 * successes
    return 3 + successes + (4 * _blocks_in(function) if level == "block" else 0)
