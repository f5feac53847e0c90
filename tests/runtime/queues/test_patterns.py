"""Routing slips, durable requests, held groups and batches.

FLOWLESS_FAULT_CUSTOMERS=100 with FLOWLESS_FAULT_COMMANDS=20 is the full size of the ordering test.
It takes some minutes, so add --timeout=0.
"""

import json
import os
from collections import defaultdict

import pytest

from tests.support.aws_calls import intercepting, refused
from tests.support.lambda_events import http_event
from tests.support.process_events import check_events
from tests.support.state_world import random_faults
from tests.support.waiting_flows import DOWN, retry, service, until_attempt
from tests.support.waiting_flows import worlds as worlds

CUSTOMERS = int(os.environ.get("FLOWLESS_FAULT_CUSTOMERS", "4"))
COMMANDS = int(os.environ.get("FLOWLESS_FAULT_COMMANDS", "5"))
DONE = "{type: log, name: done, message: toJson(body)}"


def stop(name, first="", more=""):
    sign = f"""{{type: set-payload, value: 'body + "{name}"'}}"""
    return f"- {{name: {name}, source: {{type: queue, settings: {{subject: {name}, {more}}}}}, process: [{first}{sign}]}}\n"


def route(settings, *stops):
    dispatch = f"""{{type: queue-dispatch, subject: '"a"', {settings}}}"""
    return service(dispatch) + "".join(stops)


@pytest.mark.parametrize("slip", ["""'["b", "a"]'""", "vars.route"])
def test_a_slip_is_followed_through_waits_and_ends_at_the_return_address(world, slip):
    parks = (
        "{type: aggregate, correlation: '1', completionSize: '1'}, {type: set-payload, value: 'body[0]'}, "
    )
    stops = (stop("a"), stop("b", f"{parks}{retry(until_attempt(2))}, "), stop("c"))
    app = world(route(f"""slip: {slip}, replyTo: '"c"'""", *stops))
    app.start("work", "", {"route": ["b", "a"], "slip": "vars cannot steer it"})
    app.settle()
    assert (app.inputs_of("c"), app.dead_letters()) == (["aba"], [])
    check_events(app.events())


@pytest.mark.parametrize(
    ("first", "reply"),
    [("", "abc"), ("{type: filter, condition: 'false'}, ", "a"), ("{type: fail}, ", None)],
    ids=["completed", "dropped", "failed"],
)
def test_a_waiting_sender_hears_from_where_the_slip_ended(world, first, reply):
    app = world(route("""slip: '["b", "c"]', awaitReply: true""", stop("a"), stop("b", first), stop("c")))
    run = app.start("work", "")
    assert (None if run.error else run.message.body) == reply
    assert len(app.runs_of("c")) == (reply == "abc")


def test_a_slip_that_cannot_go_on_is_kept_and_does_not_run(world):
    app = world(route("slip: vars.route", stop("a")))
    app.start("work", "", {"route": ["nowhere"]})
    app.settle()
    assert app.runs_of("a") == [] and 'goes on to "nowhere"' in app.dead_letters()[0].error
    assert "must be text" in app.start("work", "", {"route": [7]}).error.text


def test_a_slip_from_another_service_goes_where_the_source_allows(make):
    sender = route("""slip: '["b"]'""").replace("flows:", "queues: [{subject: a, service: far}]\nflows:")
    both = make(sender, "service: {name: far}\nflows:\n" + stop("a", more="forwardsTo: [b]") + stop("b"))
    both.run("work", "")
    both.settle()
    assert both.inputs_of("b") == ["a"]


def test_a_durable_request_is_answered_once_it_is_queued(world):
    source = "{type: http, settings: {path: /in, durable: true}}"
    app = world(
        service(
            f"{retry(until_attempt(2))}, {{type: log, name: done, message: 'toJson([body, vars.query, eventID])'}}",
            source,
        )
    )
    call, event = app.host(app.function("work")).call, http_event("POST", "/in?a=1", [7])
    response = call(event)
    assert (response["statusCode"], app.runs) == (202, [])

    def refuse(call, _):
        raise refused(call)

    with intercepting(refuse):
        assert call(event)["statusCode"] == 503
    app.settle()
    assert app.said("done") == [[[7], {"a": "1"}, json.loads(response["body"])["eventID"]]]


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


BATCHES = "{type: queue, settings: {subject: work, batch: {size: 12, period: 30s}}}"


def test_a_batch_closes_when_it_is_full_or_its_period_is_over(world):
    app = world(service(DONE, BATCHES), *range(14))
    app.put("work", "not JSON")
    started = app.clock.time()
    app.settle()
    assert app.said("done") == [list(range(12)), [12, 13]]
    assert [round(time - started) for time in app.times_of("work")] == [0, 30]
    assert app.runs[1].message.vars == {"batchSize": 2, "batchVars": [{}, {}]}
    assert [letter.body for letter in app.dead_letters()] == ["not JSON"]
    check_events(app.events())


def test_a_batch_fails_whole_and_its_attempts_do_not_multiply(world):
    app = world(service(retry(f"{DONE}, {DOWN}"), BATCHES), 1, 2)
    app.settle()
    assert app.said("done") == [[1, 2]] * 3
    assert sorted((letter.body, letter.attempts) for letter in app.dead_letters()) == [(1, 3), (2, 3)]


@pytest.mark.parametrize("seed", range(2))
def test_with_faults_nothing_is_lost_between_a_durable_request_a_slip_and_a_batch(world, seed):
    dispatch = """{type: queue-dispatch, subject: '"a"', slip: '["b"]', replyTo: '"last"'}"""
    last = f"- {{name: last, source: {BATCHES.replace('work', 'last')}, process: [{DONE}]}}"
    text = service(dispatch, "{type: http, settings: {path: /in, durable: true}}")
    app = world(text + stop("a", f"{retry(until_attempt(2))}, ") + stop("b") + last)
    for number in range(6):
        app.host(app.function("work")).call(http_event("POST", "/in", f'"{number}"'))
    with random_faults(seed, rate=0.1) as faults:
        app.settle()
    app.redrive()
    app.settle()
    assert faults and {body for batch in app.said("done") for body in batch} == {f"{n}ab" for n in range(6)}
    assert len({run.event_id for run in app.runs_of("b")}) == 6
