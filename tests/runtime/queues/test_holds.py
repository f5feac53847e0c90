"""`onDeadLetter: hold`.

FLOWLESS_FAULT_CUSTOMERS=100 with FLOWLESS_FAULT_COMMANDS=20 is the full size of the ordering test.
It takes some minutes, so add --timeout=0.
"""

import itertools
import os
from collections import defaultdict

import pytest

from tests.support.queue_world import Crash
from tests.support.state_world import fault_at, random_faults
from tests.support.waiting_flows import DOWN, retry, service
from tests.support.waiting_flows import worlds as worlds

DONE = "{type: log, name: done, message: toJson(body)}"
CUSTOMERS = int(os.environ.get("FLOWLESS_FAULT_CUSTOMERS", "4"))
COMMANDS = int(os.environ.get("FLOWLESS_FAULT_COMMANDS", "5"))


def ordered(process, on_dead_letter="hold"):
    source = f"{{type: queue, settings: {{subject: work, onDeadLetter: {on_dead_letter}}}}}"
    return service(f"{process}, {DONE}", source, top="queues: [{subject: work, fifo: true}]")


def failing_on(body):
    return f"{{type: if, condition: body == '{body}', then: [{DOWN}]}}"


def send(app, *bodies):
    for body in bodies:
        app.send(app.function("work"), body, group=body[0])
    app.settle()


@pytest.mark.parametrize(("mode", "done"), [("hold", ["b1"]), ("continue", ["b1", "a2", "a3"])])
def test_a_dead_letter_holds_only_its_own_group_and_only_if_asked(world, mode, done):
    app = world(ordered(failing_on("a1"), mode))
    send(app, "a1", "a2", "b1", "a3")
    assert app.said("done") == done


def test_a_held_group_comes_back_only_in_order_and_can_be_held_again(world):
    app = world(ordered(failing_on("a1")))
    send(app, "a1", "a2", "a3")
    app.redeploy(ordered(failing_on("a5")))
    app.redrive([app.dead_letters()[1].id])
    send(app, "a4")
    assert app.said("done") == []
    app.redrive()
    send(app, "a5", "a6", "a7")
    assert app.said("done") == ["a1", "a2", "a3", "a4"]
    app.redrive([letter.id for letter in app.dead_letters()[1:]], overtake=True)
    send(app, "a8")
    assert app.said("done")[4:] == ["a6", "a7", "a8"]
    assert [letter.body for letter in app.dead_letters()] == ["a5"]


def test_with_faults_waits_and_dead_letters_each_customers_commands_apply_in_order(world):
    slow = f"{{type: if, condition: 'body[1] == 1 && vars.attempt < 2', then: [{DOWN}]}}"
    broken = f"{{type: if, condition: 'body[1] == 2 && int(body[0]) % 2 == 0', then: [{DOWN}]}}"
    throttle = "{type: throttle, limit: 5, interval: 10s, maxWait: 24h}"
    app = world(ordered(retry(f"{throttle}, {slow}, {broken}")))
    for command in range(COMMANDS):
        for customer in range(CUSTOMERS):
            app.send(app.function("work"), [customer, command], group=str(customer))
    with random_faults(1, rate=0.1) as faults:
        app.settle()
    assert len(set(faults)) > 3 and app.dead_letters()
    app.redeploy(ordered(retry(slow)))
    app.redrive()
    app.settle()
    applied = defaultdict(list)
    for customer, command in app.said("done"):
        applied[customer].append(command)
    assert len(applied) == CUSTOMERS and app.dead_letters() == [] and app.is_empty()
    assert all(each == sorted(each) and set(each) == set(range(COMMANDS)) for each in applied.values())


def test_a_crash_after_any_call_of_a_redrive_keeps_the_order(world):
    app = world(ordered(failing_on("a1")))
    for position in itertools.count():
        app.redeploy(ordered("{type: if, condition: body == 'a1', then: [{type: fail}]}"))
        send(app, "a1", "a2")
        app.redeploy(ordered(failing_on("none")))
        app.lines.clear()
        app.redrive()
        with fault_at(position, "crash after") as calls:
            app.settle()
        assert [body for body, _ in itertools.groupby(app.said("done"))] == ["a1", "a2"]
        assert app.dead_letters() == []
        if len(calls) <= position:
            break


def test_a_message_that_kills_its_function_holds_its_group_whatever_the_delivery(world):
    app = world(ordered(failing_on("none"), "hold, delivery: at-least-once"))

    def die(run):
        if run.message.body == "a1":
            raise Crash

    app.on_run = die
    send(app, "a1", "a2")
    assert [letter.body for letter in app.dead_letters()] == ["a1", "a2"]


def test_a_group_waits_for_a_function_that_cannot_start(world):
    app = world(ordered(failing_on("none")))
    for body in ("a1", "a2"):
        app.send(app.function("work"), body, group="a")
    for _ in range(900):
        assert app.receive("work")
        app.clock.advance(61)
    app.settle()
    assert (app.said("done"), app.dead_letters()) == (["a1", "a2"], [])
