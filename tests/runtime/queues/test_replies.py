"""Request and reply, within a service and between the two of the cross-account sample."""

import json
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import flowless
from tests.support.aws_calls import intercepting, refused
from tests.support.environment import ROOT
from tests.support.lambda_events import http_event
from tests.support.process_events import check_events
from tests.support.queue_world import Crash

SAMPLE = ROOT / "samples/cross-account"
SERVICE = """
    flows:
      - name: caller
        process: [{type: queue-dispatch, subject: '"ask"', awaitReply: true, DISPATCH}]
      - name: worker
        source: {type: queue, settings: {subject: ask}}
        process:
          - {type: set-variable, settings: {name: by, value: '"worker"'}}
          - {type: filter, condition: 'body != "drop"'}
          - {type: if, condition: 'body == "no"', then: [{type: fail, message: '"no stock"'}]}
          - {type: if, condition: 'body == "later"', then: [{type: fail, message: '"down"', kind: intermittent}]}
          - {type: validate, rules: [{expr: 'body != "invalid"', message: wrong}]}
          - {type: set-payload, value: '{"echo": body}'}
    queues: [{subject: ask, maxReceives: 3}]
"""
ASK = SERVICE.replace("DISPATCH", "")


def test_the_reply_replaces_the_body_and_merges_its_variables(make):
    message = make(ASK).run("caller", 7, {"mine": 1, "by": "caller"}).message
    assert (message.body, message.vars) == ({"echo": 7}, {"mine": 1, "by": "worker"})


def test_a_dropped_message_is_replied_as_it_stood_and_a_stop_stays_with_the_consumer(make):
    world = make(ASK)
    assert world.run("caller", "drop").message.to_dict()["variables"] == {"by": "worker"}
    run = world.run("caller", "invalid")
    assert (run.outcome, run.message.vars["httpStatus"]) == ("ok", 422)


def test_a_logical_failure_comes_back_at_once_and_is_not_kept(make):
    world = make(ASK)
    error = world.run("caller", "no").error
    world.settle()
    assert error.text == 'block "queue-dispatch": queue-dispatch "ask": block "if": block "fail": no stock'
    assert (error.kind, len(world.runs_of("worker")), world.dead_letters()) == ("logical", 1, [])


def test_an_intermittent_failure_comes_back_only_when_it_is_final(make):
    world = make(ASK)
    error = world.run("caller", "later").error
    assert error.text.endswith("down") and error.kind == "intermittent"
    assert [letter.attempts for letter in world.dead_letters()] == [3]


def test_a_repeat_of_a_dead_lettered_request_gets_its_own_outcome(make):
    world = make(SERVICE.replace("DISPATCH", "deduplicationId: '1'"))
    assert world.run("caller", "later").error
    world.pump.in_background = True
    with ThreadPoolExecutor() as pool:
        repeat = pool.submit(world.run, "caller", "now")
        time.sleep(0.3)
        world.pump.in_background = False
        assert repeat.result().message.body == {"echo": "now"}


def test_a_failure_that_nobody_waits_for_any_more_is_dead_lettered(make):
    world = make(SERVICE.replace("DISPATCH", "timeout: 1s"), frozen=True)
    world.pump.replace([])
    error = world.run("caller", "no").error
    assert (error.kind, error.status) == ("intermittent", 504) and "outcome is unknown" in error.text
    world.pump.replace(world.services)
    world.settle()
    assert [letter.body for letter in world.dead_letters()] == ["no"]


def test_a_late_reply_reaches_no_other_request(make):
    world = make(SERVICE.replace("DISPATCH", "timeout: 3s"), frozen=True)
    world.pump.replace([])
    assert world.run("caller", 1).error
    world.pump.replace(world.services)
    assert world.run("caller", 2).message.body == {"echo": 2}
    assert sorted(world.inputs_of("worker")) == [1, 2]


def test_an_id_that_the_inbox_has_forgotten_does_not_get_its_old_reply(make):
    world = make(SERVICE.replace("DISPATCH", "deduplicationId: '1'"), frozen=True)
    assert world.run("caller", 1).message.body == {"echo": 1}
    world.clock.advance(14.5 * 86400)
    world.pump.replace([])
    assert world.run("caller", 2).error.status == 504
    world.pump.replace(world.services)
    assert world.run("caller", 2).message.body == {"echo": 2}


def test_the_default_wait_shrinks_to_the_time_left(make):
    world = make(ASK, frozen=True)
    world.deliver = False
    run = world.run("caller", 1, timeout=5)
    assert run.outcome == "error" and "timed out after 4.5s" in run.error.text


@pytest.mark.parametrize("code", ["AccessDenied", "SlowDown"])
def test_a_refused_look_for_the_reply_is_not_an_answer(make, code):
    world, refusals = make(ASK), [1, 2]

    def refuse_twice(call, proceed):
        if call.operation == "GetObject" and refusals:
            refusals.pop()
            raise refused(call, code, 403 if code == "AccessDenied" else 503)
        return proceed()

    with intercepting(refuse_twice):
        assert world.run("caller", 1).message.body == {"echo": 1}


@pytest.mark.parametrize("background", [False, True])
@pytest.mark.slow
def test_fifty_callers_each_get_their_own_reply(make, background):
    world = make(ASK)
    if background:
        world.start()
    with ThreadPoolExecutor(50) as pool:
        runs = list(pool.map(lambda n: world.run("caller", n), range(50)))
    assert [run.error or run.message.body for run in runs] == [{"echo": n} for n in range(50)]


def test_a_consumer_can_itself_wait_for_a_reply(make):
    relay = """
      - name: relay
        source: {type: queue, settings: {subject: relay}}
        process: [{type: queue-dispatch, subject: '"ask"', awaitReply: true}]
    queues:"""
    world = make(ASK.replace("""'"ask"'""", """'"relay"'""").replace("\n    queues:", relay))
    assert world.run("caller", 1).message.body == {"echo": 1}


def test_three_megabytes_go_each_way(make):
    text = "0123456789" * 300_000
    assert make(ASK).run("caller", text).message.body == {"echo": text}


def order(world, customer="c-1", request="r-1", count=2):
    body = {"customerId": customer, "requestId": request, "sku": "A7", "count": count}
    response = world.host(world.function("orders-api")).call(http_event("POST", "/orders", body))
    return response["statusCode"], json.loads(response["body"])


@pytest.fixture
def both(make):
    return make(SAMPLE / "shop", SAMPLE / "fulfilment", frozen=True)


def test_a_repeated_order_is_reserved_once_and_customers_do_not_collide(both):
    reserved = (200, {"sku": "A7", "reserved": 2, "left": 8})
    assert order(both) == reserved
    assert order(both, count=5) == reserved
    assert order(both, "c-2", count=1) == (200, {"sku": "A7", "reserved": 1, "left": 9})
    assert order(both, request="r-2", count=9)[0] == 409
    both.settle()
    assert len(both.runs_of("reserve")) == 3 and both.dead_letters() == []


def test_a_repeat_that_sqs_discards_still_gets_the_answer(both):
    first = order(both)
    with intercepting(
        lambda call, proceed: {"MessageId": "1"} if call.operation == "SendMessage" else proceed()
    ):
        assert order(both) == first


def test_a_consumer_that_dies_before_replying_answers_from_its_stored_result(both):
    deaths = [Crash]

    def die_once(call, proceed):
        if call.operation == "PutObject" and deaths:
            raise deaths.pop()
        return proceed()

    with intercepting(die_once):
        assert order(both) == (200, {"sku": "A7", "reserved": 2, "left": 8})
    assert deaths == []
    assert order(both, request="r-2", count=1)[1]["left"] == 7


@pytest.mark.parametrize(
    "change", [("service: shop}", "service: shop-x}"), ("subject: reserve", "subject: other")]
)
def test_a_missing_grant_names_the_entry_to_add(make, tmp_path, change):
    file = shutil.copytree(SAMPLE / "fulfilment", tmp_path / "fulfilment") / "fulfilment.yaml"
    file.write_text(file.read_text().replace(*change))
    world = make(SAMPLE / "shop", file.parent)
    status, _ = order(world)
    entry = '{subject: reserve, fifo: true, allow: [{account: "ACCOUNT", service: shop, stage: dev}]}'
    assert status == 503 and any(entry in json.loads(line).get("error", "") for line in world.lines)


def test_the_runs_of_both_services_report_valid_events():
    order = json.loads((SAMPLE / "order.json").read_text())
    with flowless.load(SAMPLE / "shop", alongside=[SAMPLE / "fulfilment"]) as shop:
        events = shop.invoke("orders-api", {**order, "customerId": "Zebedee"}).events
    caller, consumer = (event for event in events if event["kind"] == "proc.start")
    assert (consumer["detail"]["parentPid"], consumer["detail"]["parentNode"]) == (caller["pid"], "reserve")
    check_events(events, forbid=["Zebedee"])
