"""Plays SQS and Lambda for a case: deliveries in a random order, repeated, overlapping, and with faults."""

import itertools
import json
import random
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar

from tests.invariants.history import Delivery, resource_of
from tests.invariants.tree import START
from tests.support.queue_world import Crash
from tests.support.scheduler import Scheduler
from tests.support.state_world import FAULTS, misbehave

_MOST_FAULTS, _MOST_STEPS = 6, 3000
_current = ContextVar("delivery", default=None)


class Endless(Exception):
    """The queues never become empty."""


class Deliverer:
    def __init__(self, case, world, history):
        self.case, self.world, self.history = case, world, history
        self.random = random.Random(case.luck)
        self.running, self.copies = [], []
        self.lines = itertools.count()
        """Numbers the log's lines, since deliveries overlap."""
        self.faults_left = _MOST_FAULTS
        self.overlap_rate = case.overlap_rate
        self.scheduler = Scheduler(case.luck, world.clock)
        self.scheduler.on_start = lambda thread: _current.get().threads.append(thread)
        world.on_run = self._keep_run
        world.write_log = self._keep_line

    def stop_faults(self):
        self.faults_left = self.overlap_rate = 0

    def deliveries(self, until=None):
        """Yields after each, until the queues are empty or the time has come."""
        clock, store = self.world.clock, self.world.account.queues
        while len(self.history.story) < _MOST_STEPS:
            queues = self._queues()
            if self._deliver_one(queues):
                yield
                continue
            waits = [wait for queue in queues if (wait := store.due_in(queue)) is not None]
            if waits and (until is None or clock.time() + min(waits) < until):
                clock.advance(min(waits) + 0.001)
            elif not self._deliver_copy(queues):
                clock.advance((until or 0) - clock.time())
                return
        raise Endless

    def intercept(self, call, proceed):
        if not (delivery := _current.get()):
            return proceed()
        self.scheduler.give_way()
        if len(self.running) == 1 and not delivery.has_crashed and self.random.random() < self.overlap_rate:
            self._overlap(delivery)
        # A function that has died runs no `finally` clause.
        if delivery.has_crashed:
            raise Crash
        delivery.calls.append(call)
        if self.faults_left <= 0 or self.random.random() >= self.case.fault_rate:
            return proceed()
        self.faults_left -= 1
        fault = self.random.choice(FAULTS)
        delivery.faults.append(f"{fault}: {call.operation} {resource_of(call)}")
        return misbehave(fault, call, proceed)

    def _queues(self):
        functions = self.world.services[0].functions.values()
        return [queue for function in functions for queue in function.needs.queues.consumes]

    def _deliver_one(self, queues):
        """Gives whether there was anything to deliver."""
        if self.random.random() < 0.3 and self._deliver_copy(queues):
            return True
        store = self.world.account.queues
        due = [queue for queue in queues if store.due_in(queue) == 0]
        queue = due and self.random.choice(due)
        if records := due and store.take(queue, 6 * queue.function.timeout):
            if not queue.fifo:
                self.random.shuffle(records)
            if self.random.random() < self.case.repeat_rate:
                self.copies.append((queue.name, self.random.choice(records)))
            self._deliver(queue, records)
        return bool(due)

    def _deliver_copy(self, queues):
        """SQS can deliver a message again, even one that is hidden or deleted."""
        found = [(queue, copy) for queue in queues for copy in self.copies if copy[0] == queue.name]
        if found:
            queue, copy = self.random.choice(found)
            self.copies.remove(copy)
            self._deliver(queue, [copy[1]])
        return bool(found)

    def _deliver(self, queue, records):
        world, history = self.world, self.history
        bodies, time = [record["body"] for record in records], world.clock.time() - START
        delivery = Delivery(queue.function.name, time, bodies, history.gate_is_open, bool(history.redriven))
        self.running.append(delivery)
        history.story.append(delivery)
        outer = _current.set(delivery)
        try:
            response = world.host(queue.function).call({"Records": records})
        except RuntimeError:
            if not delivery.has_crashed:
                raise
        else:
            failed = {failure["itemIdentifier"] for failure in response["batchItemFailures"]}
            world.account.queues.delete(queue.name, {record["messageId"] for record in records} - failed)
        finally:
            # Its other threads die with the function.
            self.scheduler.give_way(lambda: all(thread.has_ended for thread in delivery.threads))
            _current.reset(outer)
            self.running.remove(delivery)

    def _overlap(self, delivery):
        """Hold the running function at a call to AWS, and run another meanwhile."""
        clock, queues = self.world.clock, self._queues()
        if self.case.calm and self.case.has("retry", "throttle", "split"):
            # A run that sleeps moves the one clock, and would use up the time of the run that is held.
            queues = [queue for queue in queues if not queue.function.name.startswith("work")]
        began = clock.time()
        # On another thread, since a thread has one deadline.
        with ThreadPoolExecutor(1) as pool:
            pool.submit(self._deliver_one, queues).result()
        if clock.time() > START + delivery.time + self.world.function(delivery.flow).timeout:
            delivery.faults.append("crash by timeout")
        elif clock.time() > began:
            delivery.faults.append("slow")

    def _keep_run(self, run):
        delivery = _current.get()
        delivery.has_runs_side_by_side |= any(not other.outcome for other, _ in delivery.runs)
        delivery.runs.append((run, []))

    def _keep_line(self, line):
        if (delivery := _current.get()) and delivery.runs and line.startswith("{"):
            record = {**json.loads(line), "line": next(self.lines)}
            own = [lines for run, lines in delivery.runs if run.pid == record.get("pid")]
            (own[0] if own else delivery.runs[-1][1]).append(record)
