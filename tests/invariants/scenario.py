"""Plays the people in a case, who send its messages, deploy its edit and redrive its dead letters."""

import json
from contextlib import closing
from datetime import UTC, datetime

from flowless.compiler.compile import compile_service
from flowless.components.files.driver import announce
from flowless.runtime.ticks import SCHEDULER_INPUT
from tests.invariants.deliveries import Deliverer
from tests.invariants.history import History, is_meant
from tests.invariants.tree import AFTER, BEFORE, DAY, HOUR, REMEMBERED, START
from tests.invariants.writer import PADDING, as_json
from tests.support.aws_calls import intercepting
from tests.support.flows import write_service
from tests.support.lambda_events import http_event
from tests.support.state_world import StateWorld

_REDRIVES = 4
"""A message can be redriven too early: before the one that it waits for at a barrier, for example."""


def play(case, folder):
    (folder / "files").mkdir()
    with closing(StateWorld(folder, as_json(case, BEFORE))) as world:
        world.clock.advance(START - world.clock.time())
        scenario = Scenario(case, world)
        with intercepting(scenario.deliverer.intercept), scenario.deliverer.scheduler.in_charge():
            scenario.play()
        return scenario.history


class Scenario:
    def __init__(self, case, world):
        self.case, self.world, self.history = case, world, History()
        self.deliverer = Deliverer(case, world, self.history)
        self.has_gate = any(block.kind == "barrier" and block.options["opens"] for block in case.blocks())

    def play(self):
        case, world, history = self.case, self.world, self.history
        self.submit()
        if self.has_gate:
            self.send_to_gate(ok=False)
            self.settle(until=START + case.gate_opens)
            self.send_to_gate(ok=True)
        self.settle()
        if not case.calm:
            if case.redrives_at_once:
                self.redrive(world.dead_letters())
            self.edit()
            self.settle()
            world.clock.advance(case.redrive_after * DAY + HOUR)
            world.account.tidy()
            history.story.append(f"{case.redrive_after} days pass, and the table's expired items go")
            letters = world.dead_letters()
            history.redriven_late = letters if case.redrive_after * DAY > REMEMBERED else []
            self.redrive(letters)
            self.deliverer.stop_faults()
            self.redrive_until_done()
        # The manual's remedy for a message whose block is gone.
        if case.may_strand and history.edit == "deployed" and self.unmeant() and self.deploy(BEFORE):
            history.edit = "undone"
            self.redrive_until_done()
        history.dead_letters = world.dead_letters()

    def submit(self):
        case, world = self.case, self.world
        function, copies = world.function("work"), 2 if case.repeat_rate else 1
        if case.source == "file":
            (world.folder / "files" / "in.txt").write_text("\n".join(case.messages))
            for _ in range(copies):
                announce(world, function, "in.txt")
        elif case.source == "cron":
            for time in [START, START + DAY] if case.has_second_tick else [START] * copies:
                tick = {**SCHEDULER_INPUT, "time": datetime.fromtimestamp(time, UTC).isoformat()}
                world.host(function).call(tick)
        elif case.source == "http":
            for name in case.messages:
                response = world.host(function).call(http_event("POST", "/work", json.dumps(name)))
                assert response["statusCode"] == 202
        else:
            for name in case.messages:
                world.send(function, name, {"pad": PADDING} if case.large else {})

    def send_to_gate(self, ok):
        for name in sorted(set(self.case.messages)):
            self.world.send(self.world.function("gate"), {"m": name, "ok": ok})
        self.history.gate_is_open |= ok
        self.history.story.append(
            f"the awaited flow is sent messages that it {'accepts' if ok else 'rejects'}"
        )

    def settle(self, until=None):
        for _ in self.deliverer.deliveries(until):
            if sum(each.flow == "work" for each in self.history.deliveries) >= self.case.edit_after:
                self.edit()

    def unmeant(self):
        return [letter for letter in self.world.dead_letters() if not is_meant(letter)]

    def redrive(self, letters):
        if letters:
            self.history.redriven += letters
            self.history.story.append(f"redrive of {[letter.error for letter in letters]}")
            if self.has_gate:
                # A flow that finished longer ago than a barrier's timeout no longer counts.
                self.send_to_gate(ok=True)
            self.world.redrive([letter.id for letter in letters])
            self.settle()

    def redrive_until_done(self):
        for _ in range(_REDRIVES):
            self.redrive(self.unmeant())

    def edit(self):
        if self.case.edits and not self.history.edit:
            self.history.edit = "deployed" if self.deploy(AFTER) else "stopped"
            if self.history.gate_is_open:
                # A new barrier knows nothing of what the awaited flow did before it.
                self.send_to_gate(ok=True)

    def deploy(self, version):
        services = [compile_service(write_service(self.world.folder, as_json(self.case, version)))]
        # The local world of flowless 0.2, on which these checks must fail, has no data guards.
        stranded = getattr(self.world, "stranded_by", lambda services: [])(services)
        self.history.story.append(
            f"the deploy is stopped: {stranded}" if stranded else f'"{version}" is deployed'
        )
        if not stranded:
            self.world.replace(services)
        return not stranded
