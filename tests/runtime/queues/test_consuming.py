"""What happens to a message between its delivery and its end."""

from itertools import pairwise

import pytest

from tests.runtime.queues.work_service import WORKER, service
from tests.support.aws_calls import intercepting, refused, timed_out
from tests.support.lambda_events import sqs_record
from tests.support.queue_world import Crash


def test_an_envelope_of_the_first_release_still_opens(make):
    world = make(service())
    text = (
        '{"correlationID":"c","id":"0123456789abcdef0123456789abcdef","sys":{"hops":{"demo/sender":1},"later":1},'
        '"v":1,"message":{"body":{"n":1},"raw":false,"vars":{"a":"b"}}}'
    )
    assert world.handle("worker", sqs_record(text, attributes={"flowless": "1"})) == []
    assert world.runs[0].message.to_dict() == {
        "event_id": "0123456789abcdef0123456789abcdef",
        "correlation_id": "c",
        "variables": {"a": "b"},
        "body": {"n": 1},
    }


@pytest.mark.parametrize(
    ("text", "error", "attempts"),
    [
        ('{"v": 2}', "needs a newer flowless", 5),
        ("[1]", "cannot be read", 1),
        ('{"v": 1}', "is not an envelope", 1),
        ('{"v": 1, "id": "a", "sys": {}}', "is not an envelope", 1),
        (
            '{"v": 1, "id": "a", "sys": {}, "correlationID": "", "message": {"body": 1}}',
            "is not an envelope",
            1,
        ),
    ],
)
def test_an_envelope_that_cannot_be_read_is_kept(make, text, error, attempts):
    world = make(service())
    world.put("worker", text, MessageAttributes={"flowless": {"DataType": "String", "StringValue": "1"}})
    world.settle()
    [letter] = world.dead_letters()
    assert error in letter.error and (letter.attempts, letter.message["Body"]) == (attempts, text)
    assert world.runs == []


def test_plain_json_is_the_body_even_when_it_looks_like_an_envelope(make):
    world = make(service())
    body = {
        "v": 1,
        "id": "x",
        "sys": {},
        "correlationID": "",
        "message": {"body": 1, "raw": False, "vars": {}},
    }
    world.put("worker", body)
    world.put("worker", "not json")
    world.settle()
    assert world.inputs_of("worker") == [body]
    [letter] = world.dead_letters()
    assert letter.body == "not json" and "is not JSON" in letter.error


def test_a_logical_failure_is_dead_lettered_at_once_and_its_batch_mates_run_once(make):
    world = make(service())
    bodies = [{"n": n, **({"fail": "logical"} if n == 4 else {})} for n in range(10)]
    for body in bodies:
        world.run("sender", body, {"id": "o-1"})
    world.settle()

    assert world.inputs_of("worker") == bodies
    [letter] = world.dead_letters()
    assert (letter.body, letter.vars, letter.block, letter.attempts) == (bodies[4], {"id": "o-1"}, "check", 1)
    assert (letter.error, letter.kind) == ('block "check": block "fail": bad order', "logical")
    assert world.is_empty()


@pytest.mark.parametrize("delivery", ["once", "at-least-once"])
def test_an_intermittent_failure_is_retried_with_growing_delays(make, delivery):
    world = make(service(f"delivery: {delivery}", queue="maxReceives: 4"))
    world.run("sender", {"fail": "passing"})
    world.settle()

    gaps = [later - earlier for earlier, later in pairwise(world.times_of("worker"))]
    assert len(gaps) == 3
    assert all(least <= gap < least * 1.25 + 10 for gap, least in zip(gaps, (2, 8, 32), strict=True)), gaps
    assert len({run.event_id for run in world.runs_of("worker")}) == 1
    assert [(letter.attempts, letter.kind) for letter in world.dead_letters()] == [(4, "intermittent")]


def test_retry_after_is_a_floor(make):
    world = make(service(queue="maxReceives: 2"))
    world.run("sender", {"fail": "passing", "after": 3600})
    world.settle()
    first, second = world.times_of("worker")
    assert 3600 <= second - first < 3620


def test_a_message_is_dead_lettered_before_sqs_would_delete_it(make):
    world = make(service(queue="maxReceives: 50"))
    world.run("sender", {"fail": "passing", "after": 11 * 3600})
    world.settle()
    first, *_, last = world.times_of("worker")
    assert 12 * 86_400 < last - first <= 13 * 86_400
    assert [letter.kind for letter in world.dead_letters()] == ["intermittent"]


def test_long_ids_that_start_alike_are_different_messages(make):
    world = make(service())
    for end in "abb":
        assert world.handle("worker", sqs_record("{}", attributes={"flowless.id": "x" * 128 + end})) == []
    assert len(world.runs) == 2


@pytest.mark.parametrize(("delivery", "runs"), [("once", 1), ("at-least-once", 3)])
def test_a_completed_message_does_not_run_again(make, delivery, runs):
    world = make(service(f"delivery: {delivery}"))
    world.run("sender", {})
    [record] = world.receive("worker")
    for copy in (record, record, {**record, "messageId": "sent-twice"}):
        assert world.handle("worker", copy) == []
    assert len(world.runs_of("worker")) == runs


def test_a_corrected_message_runs_although_its_first_copy_is_a_dead_letter(make):
    world = make(service(dispatch="deduplicationId: '1'"))
    for body in ({"fail": "logical"}, {"fixed": True}):
        world.run("sender", body)
        world.settle()
    assert [run.status for run in world.runs_of("worker")] == ["failed", "completed"]


def test_a_copy_whose_claim_is_live_is_retried_and_never_acknowledged(make):
    world = make(service())
    world.run("sender", {})
    [record] = world.receive("worker")

    def die_before_recording(call, proceed):
        if "done" in call.params.get("Item", ()):
            raise Crash
        return proceed()

    with intercepting(die_before_recording), pytest.raises(RuntimeError):
        world.handle("worker", record)
    assert world.handle("worker", record) == [record["messageId"]]
    assert len(world.runs_of("worker")) == 1
    world.settle()
    assert len(world.runs_of("worker")) == 2 and world.is_empty()


@pytest.mark.parametrize("receives", [1, 2])
def test_a_claim_that_the_sdk_repeats_does_not_lose_to_itself(make, receives):
    world = make(service())

    def twice(call, proceed):
        proceed()
        return proceed()

    with intercepting(twice):
        assert world.handle("worker", sqs_record({}, receives=receives)) == []
    assert [run.transport.attempt for run in world.runs_of("worker")] == [1]


@pytest.mark.parametrize(("delivery", "runs"), [("once", 5), ("at-least-once", 55)])
def test_a_message_that_kills_its_function_ends_as_a_dead_letter(make, delivery, runs):
    world = make(service(f"delivery: {delivery}"))
    world.run("sender", {"deadly": True})
    started = []

    def die(run):
        started.append(run)
        raise Crash

    world.on_run = die
    world.settle()
    [letter] = world.dead_letters()
    assert (len(started), letter.body) == (runs, {"deadly": True}) and "crash" in letter.error


def test_a_failed_message_stays_in_its_queue_until_its_dead_letter_is_stored(make):
    world = make(service())
    world.run("sender", {"fail": "logical"})
    faults = [refused, timed_out]

    def flaky(call, proceed):
        if call.operation == "SendMessage" and faults:
            raise faults.pop()(call)
        return proceed()

    with intercepting(flaky):
        world.settle()
    assert [letter.error for letter in world.dead_letters()] == ['block "check": block "fail": bad order']


def test_a_message_with_no_room_for_its_failure_is_kept_whole(make):
    world = make(service())
    attributes = {f"a{n}": {"DataType": "Binary", "BinaryValue": bytes([n, 255])} for n in range(10)}
    world.put("worker", {"fail": "logical"}, MessageAttributes=attributes)
    world.settle()
    world.redrive()
    world.settle()
    [letter] = world.dead_letters()
    assert letter.message["MessageAttributes"] == attributes and len(world.runs) == 2


def test_a_batch_near_its_deadline_hands_back_what_it_has_not_started(make):
    world = make(service(queue="maxReceives: 1"))
    for n in range(10):
        world.run("sender", {"n": n})
    note = world.on_run
    world.on_run = lambda run: (note(run), world.clock.advance(20))
    records = world.receive("worker")

    assert world.handle("worker", *records) == [record["messageId"] for record in records[2:]]
    assert world.depths()[0].waiting == 8
    world.settle()
    assert sorted(body["n"] for body in world.inputs_of("worker")) == list(range(10))
    assert world.dead_letters() == []


def test_flows_on_one_subject_compete(make):
    world = make(service() + WORKER.replace("SOURCE", "").replace("name: worker", "name: rival"))
    for n in range(12):
        world.run("sender", {"n": n})
    world.settle()
    assert world.inputs_of("worker") and world.inputs_of("rival")
    assert sorted(body["n"] for body in world.inputs_of("worker") + world.inputs_of("rival")) == list(
        range(12)
    )
