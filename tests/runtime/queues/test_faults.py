"""Messages through the real handlers, while everything around them goes wrong.

FLOWLESS_FAULT_MESSAGES and FLOWLESS_FAULT_SEED choose a longer or another run.
"""

import os
import random
import sys
import traceback
from collections import Counter, defaultdict
from pathlib import Path

import pytest

from flowless.runtime.engine import Chain
from flowless.runtime.errors import Timeout
from tests.support.aws_calls import intercepting, refused, timed_out
from tests.support.queue_world import Crash, MortalHost
from tests.support.scheduler import Scheduler

MESSAGES = int(os.environ.get("FLOWLESS_FAULT_MESSAGES", "120"))
SEED = int(os.environ.get("FLOWLESS_FAULT_SEED", "1"))
FAULT_RATE = 0.15

PLUGIN = {"plugins/own_blocks.py": Path(__file__).with_name("own_blocks.py").read_text()}
SERVICE = """
    queues: [{subject: ordered, fifo: true}]
    processors:
      - name: work
        type: if
        settings:
          condition: body.poison
          then: [{type: fail}]
          else: [{type: object-write, key: '"last"', value: body.n}]
    flows:
      - name: send-batch
        process: [{type: queue-dispatch, subject: '"batches"', deduplicationId: "body[0].n"}]
      - name: batches
        source: {type: queue, settings: {subject: batches}}
        process: [{type: scatter, items: body}, {type: queue-dispatch, subject: '"loose"'}]
      - name: loose
        source: {type: queue, settings: {subject: loose}}
        process: [{ref: work}]
      - name: send-ordered
        process: [{type: queue-dispatch, subject: '"ordered"', groupId: body.group, deduplicationId: body.n}]
      - name: ordered
        source: {type: queue, settings: {subject: ordered}}
        process: [{ref: work}]
"""


class Chaos:
    def __init__(self, world, dice):
        self.world, self.dice = world, dice
        self.scheduler = Scheduler(SEED, world.clock)
        self.faults = Counter()
        self.recorded = set()
        """Each completion that reached the inbox, as (queue, event id)."""
        self.repeats = []
        self.queue = None
        note = world.on_run
        world.on_run = lambda run: (note(run), self._check(run))
        world.make_host = self._make_host

    def __call__(self, call, proceed):
        self.scheduler.give_way()
        running = any(
            frame.f_code is Chain.__call__.__code__ for frame, _ in traceback.walk_stack(sys._getframe())
        )
        kinds = ["crash before", "crash after", "throttled", "no answer", "answer lost", "done twice"]
        kinds += ["run timed out"] * bool(running) + ["partly sent"] * 20 * (
            call.operation == "SendMessageBatch"
        )
        rate = 0.5 if call.operation == "SendMessageBatch" else FAULT_RATE
        fault = self.dice.choice(kinds) if self.dice.random() < rate else ""
        self.faults[fault] += 1
        match fault:
            case "crash before":
                raise Crash
            case "throttled":
                raise refused(call)
            case "no answer":
                raise timed_out(call)
            case "run timed out":
                raise Timeout
            case "partly sent":
                return self._send_some(call, proceed)
            case "done twice":
                self._apply(call, proceed)
                if "Body" in call.params and not call.is_direct:
                    # As the SDK does before its own retry.
                    call.params["Body"].seek(0)
        response = self._apply(call, proceed)
        if fault == "crash after":
            raise Crash
        if fault == "answer lost":
            raise timed_out(call)
        return response

    def _apply(self, call, proceed):
        response = proceed()
        if call.operation == "PutItem" and "done" in call.params["Item"]:
            self.recorded.add(tuple(call.params["Item"]["pk"]["S"].split("#")[1:]))
        return response

    def _send_some(self, call, proceed):
        entries = call.params["Entries"]
        left_out = self.dice.choice(entries)
        call.params["Entries"] = [entry for entry in entries if entry is not left_out]
        response = proceed() if call.params["Entries"] else {}
        return {**response, "Failed": [{"Id": left_out["Id"], "SenderFault": False, "Code": "InternalError"}]}

    def _check(self, run):
        if run.transport.attempt and (self.queue, run.event_id) in self.recorded:
            self.repeats.append(run.message.body)

    def _make_host(self, function):
        chaos = self

        class Redelivering(MortalHost):
            def call(self, event):
                records = event["Records"]
                chaos.queue = records[0]["eventSourceARN"].rpartition(":")[2]
                chaos.dice.shuffle(records)
                response = super().call(event)
                if chaos.dice.random() < FAULT_RATE:
                    chaos.faults["not deleted"] += 1
                    response["batchItemFailures"].append({"itemIdentifier": records[0]["messageId"]})
                return response

        return Redelivering(function, self.world)


def send_until_accepted(world, flow, body):
    while True:
        try:
            if not world.run(flow, body).error:
                return
        except Crash:
            pass


@pytest.mark.slow
def test_no_message_is_lost_repeated_or_reordered(make, monkeypatch):
    dice = random.Random(SEED)
    monkeypatch.setattr("flowless.runtime.backoff.urandom", dice.randbytes)
    world = make(SERVICE, frozen=True, **PLUGIN)
    chaos = Chaos(world, dice)
    bodies = [
        {"n": n, "group": n % 7, "poison": dice.random() < 0.05, "pad": "x" * 1_100_000 * (n % 100 == 3)}
        for n in range(MESSAGES)
    ]
    loose, ordered = bodies[::2], bodies[1::2]
    with intercepting(chaos), chaos.scheduler.in_charge():
        for start in range(0, len(loose), 60):
            for first in range(start, min(start + 60, len(loose)), 6):
                send_until_accepted(world, "send-batch", loose[first : first + 6])
            for body in ordered[start : start + 60]:
                send_until_accepted(world, "send-ordered", body)
            world.settle()

    workers = [run for flow in ("loose", "ordered") for run in world.runs_of(flow)]
    completed = {run.message.body["n"] for run in workers if run.outcome == "ok"}
    dead = {
        body["n"]
        for letter in world.dead_letters()
        for body in (letter.body if isinstance(letter.body, list) else [letter.body])
    }
    poison = {body["n"] for body in bodies if body["poison"]}
    print(f"{len(completed)} completed, {len(dead)} dead-lettered, {len(poison)} poisoned; {chaos.faults}")
    assert world.is_empty()
    assert completed | dead == set(range(MESSAGES))
    assert poison <= dead and len(dead - poison) < MESSAGES / 10
    assert chaos.repeats == []
    groups = defaultdict(list)
    for body in world.inputs_of("ordered"):
        groups[body["group"]].append(body["n"])
    assert len(groups) == 7 and all(numbers == sorted(numbers) for numbers in groups.values())
    assert len(chaos.faults) == 10, f"some kinds of fault never happened: {chaos.faults}"
