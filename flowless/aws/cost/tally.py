"""Counts what one message uses on its way through a flow, from what the plans declared."""

from __future__ import annotations

import math
from collections import defaultdict
from dataclasses import dataclass, field

from flowless.aws.cost import prices
from flowless.compiler.needs.queues import Queue
from flowless.compiler.needs.subjects import Send
from flowless.compiler.needs.usage import Calls, Usage, number
from flowless.compiler.service import Function
from flowless.compiler.tree import Block, SubFlow, Use
from flowless.runtime.engine import TRACED_PASSES
from flowless.runtime.queues.limits import SQS_BATCH

OUTSIDE = "outside:Call"
"""Stands for the call of a block that waits on the network, and whose plan has declared none."""
INTERNAL_QUEUE = "internal queue"
_POLLING = ("ReceiveMessage", "DeleteMessageBatch")
"""Lambda makes these calls itself, so they take none of the function's time."""
_RUN_EVENTS, _NODE_EVENTS, _CALL_EVENTS = 5, 3, 6
_PARKING = Usage([Calls("dynamodb:UpdateItem"), Calls("sqs:SendMessageBatch")], runs=1)
"""For a block that stores its message, and whose plan says no more."""
_QUEUED_TICK = Usage([Calls("sqs:SendMessageBatch")], runs=1)
"""A function with an internal queue runs its ticks from there. Any other claims each in the table."""


@dataclass(frozen=True)
class Assumptions:
    batch: int = 1
    """The messages that an invocation gets from a queue or a stream."""
    elements: int = 10
    """Those of a list, the pages of a listing, the messages of a group and the records of a file."""
    call_ms: float = 5
    outside_ms: float = 100
    """For a call to anything but the service's own queues, table and bucket."""
    duration_ms: float | None = None
    """The billed time for each message, if it has been measured."""
    subscribed: bool = False


@dataclass
class Tally:
    calls: defaultdict[tuple[str, str], float] = field(default_factory=lambda: defaultdict(float))
    """By the part of the flow that makes them, and their operation."""
    units: defaultdict[tuple[str, str], float] = field(default_factory=lambda: defaultdict(float))
    totals: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    """The `invocations`, `runs`, `events`, `log_lines`, and the milliseconds of `waiting`."""

    def add(self, other: Tally, times: float) -> None:
        for key in other.calls:
            self.calls[key] += other.calls[key] * times
            self.units[key] += other.units[key] * times
        for name, total in other.totals.items():
            self.totals[name] += total * times

    @property
    def weight(self) -> tuple[float, float, float]:
        """Orders the branches of a choice by what they cost."""
        dollars = sum(units * (prices.of_unit(key[1]) or 0) for key, units in self.units.items())
        return (
            dollars + prices.lambda_time(self.totals["waiting"]),
            self.totals["log_lines"],
            self.totals["events"],
        )


class UsageCounter:
    def __init__(self, function: Function, assumed: Assumptions) -> None:
        self._function = function
        self._assumed = assumed
        self._needs = function.needs
        self._flows: dict[str, Tally] = {}
        self._sends: defaultdict[Use, list[Send]] = defaultdict(list)
        for send in self._needs.queues.sends:
            self._sends[send.site.use].append(send)

    def message(self) -> Tally:
        """One run's worth of what the source brings, and all that follows from it in this function."""
        tally, source = Tally(), self._function.flow.source
        queue, usage = (
            self._needs.queues.source,
            self._needs.usage.get(source, Usage()) if source else Usage(),
        )
        batch, at_once = self._assumed.batch, 1
        if queue:
            batch = queue.batch or min(batch, queue.batch_size)
            self._receive(tally, "source", queue, queue.batch or 1, batch)
            at_once = min(batch, queue.runs_at_once)
        elif self._needs.routes.endpoint or self._needs.schedules.schedule or not source:
            tally.totals["invocations"] = 1
        elif not usage.tasks:
            tally.totals["invocations"] = 1 / batch
        if self._needs.routes.endpoint:
            self._count(tally, "source", "apigateway:Request", 1, waits=False)
        if self._needs.schedules.schedule:
            self._count(tally, "source", "scheduler:Invocation", 1, waits=False)
            if self._needs.queues.own:
                usage = _QUEUED_TICK
            else:
                self._count(tally, "source", "dynamodb:PutItem", 2)
        if source:
            self._declared(tally, "source", usage)
        if usage.runs is None:
            self._start_runs(tally, 1)
        tally.add(self._chain(self._function.flow.process, at_once), 1)
        return tally

    def _chain(self, chain: SubFlow, at_once: float = 1) -> Tally:
        """`at_once` runs share each moment of waiting."""
        tally, times = Tally(), 1.0
        for block in chain.blocks:
            usage = self._needs.usage.get(block) or (_PARKING if block.waits == "stored" else Usage())
            own = self._block(block, usage)
            own.totals["waiting"] /= at_once
            tally.add(own, times)
            if usage.runs is not None and (queue := self._needs.queues.own):
                times *= number(usage.runs, self._assumed.elements)
                at_once = min(max(times, 1), queue.runs_at_once)
        return tally

    def _block(self, block: Block, usage: Usage) -> Tally:
        tally = Tally()
        tally.totals["events"] = _NODE_EVENTS * (2 if block.chains or block.calls else 1) + usage.log_events
        if usage.runs and block not in self._needs.waits.spawning:
            # The run that goes on starts at this block.
            tally.totals["events"] *= 2
        self._declared(tally, block.label, usage)
        for send in self._sends[block]:
            self._send(tally, block.label, send)
        if block.definition.network and not (usage.calls or self._sends[block]):
            self._count(tally, block.label, OUTSIDE, 1)
        if block.calls:
            if block.calls not in self._flows:
                self._flows[block.calls] = self._chain(self._function.service.flows[block.calls].process)
            tally.add(self._flows[block.calls], 1)
            tally.totals["events"] += _CALL_EVENTS
        inner = [self._passes(chain) for chain in block.chains if not chain.catches]
        if block.definition.branching and inner:
            inner = [max(inner, key=lambda each: each.weight)]
        for each in inner:
            tally.add(each, 1)
        return tally

    def _passes(self, chain: SubFlow) -> Tally:
        once = self._chain(chain)
        if not chain.is_loop:
            return once
        # A loop that takes skips goes over elements. Any other, such as a retry, succeeds on its first pass.
        tally, passes = Tally(), self._assumed.elements if chain.takes_skips else 1
        tally.add(once, passes)
        each = once.totals["events"] + _NODE_EVENTS * ("next" in chain.returns)
        tally.totals["events"] = each * min(passes, TRACED_PASSES)
        return tally

    def _declared(self, tally: Tally, part: str, usage: Usage) -> None:
        elements = self._assumed.elements
        for each in usage.calls + usage.store_calls:
            self._count(
                tally, part, each.operation, number(each.times, elements), number(each.units, elements)
            )
        tally.totals["log_lines"] += usage.log_lines
        runs = number(usage.runs or 0, elements)
        self._start_runs(tally, runs)
        if queue := self._needs.queues.own:
            self._receive(tally, INTERNAL_QUEUE, queue, number(usage.tasks, elements), 1)
            # Messages that are sent together arrive together.
            self._receive(
                tally, INTERNAL_QUEUE, queue, runs, runs / math.ceil(runs / SQS_BATCH) if runs > 1 else 1
            )

    def _start_runs(self, tally: Tally, runs: float) -> None:
        tally.totals["runs"] += runs
        tally.totals["events"] += runs * _RUN_EVENTS

    def _receive(self, tally: Tally, part: str, queue: Queue, messages: float, batch: float) -> None:
        tally.totals["invocations"] += messages / batch
        for operation in _POLLING:
            polls = messages / batch * math.ceil(batch / SQS_BATCH)
            self._count(tally, part, f"{_sqs(queue.fifo)}:{operation}", polls, waits=False)
        if queue.inbox or queue.defers:
            self._count(tally, "inbox", "dynamodb:PutItem", 2 * messages, waits=False)
            # The writes of a batch overlap.
            tally.totals["waiting"] += 2 * messages / min(batch, SQS_BATCH) * self._assumed.call_ms

    def _send(self, tally: Tally, part: str, send: Send) -> None:
        if send.kind == "subscription":
            self._count(tally, part, "sns:Publish", 1)
        elif send.kind != "own":
            is_fifo = any("fifo" in target for target in send.targets.values())
            self._count(tally, part, f"{_sqs(is_fifo)}:SendMessage", 1)
        if send.awaits:
            # The consumer writes the reply, and this block is why.
            self._count(tally, part, "s3:PutObject", 1, waits=False)
            self._count(tally, part, "s3:GetObject", 1)
            tally.totals["waiting"] += self._assumed.outside_ms

    def _count(
        self, tally: Tally, part: str, operation: str, times: float, units: float = 1, *, waits: bool = True
    ) -> None:
        if times:
            tally.calls[part, operation] += times
            tally.units[part, operation] += times * units
        if waits:
            is_own = prices.of_unit(operation) is not None
            tally.totals["waiting"] += times * (self._assumed.call_ms if is_own else self._assumed.outside_ms)


def _sqs(is_fifo: bool) -> str:
    return "sqs-fifo" if is_fifo else "sqs"
