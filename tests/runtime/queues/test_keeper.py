"""Dead letters, and what they need, outlive every expiry that AWS has."""

import itertools
import json
import random
from contextlib import suppress

import pytest

from flowless.runtime.queues.limits import DAY, RENEWED, SQS_BYTES
from flowless.runtime.queues.redrive import read_dead_letter
from tests.runtime.queues.work_service import service
from tests.support import waiting_flows as waiting
from tests.support.ageing import Ageing
from tests.support.aws_calls import intercepting, recording, refused, timed_out
from tests.support.queue_world import Crash
from tests.support.waiting_flows import worlds as worlds

EVERY_KIND = """
    queues: [{subject: ordered, fifo: true}]
    processors:
      - {name: mended, type: object-read, settings: {key: '"mended"', as: mended, default: "false"}}
      - {name: check, type: if, settings: {condition: "!vars.mended", then: [{type: fail, message: '"broken"'}]}}
    flows:
      - name: start
        process:
          - {type: queue-dispatch, subject: '"work"'}
          - {type: queue-dispatch, subject: '"ordered"', groupId: '"g"'}
          - {type: publish-event, subject: '"placed"'}
          - {type: flow-ref, flow: callee, oneWay: true}
      - {name: mend, process: [{type: object-write, key: '"mended"', value: "true"}]}
      - {name: worker, source: {type: queue, settings: {subject: work}}, process: [{ref: mended}, {ref: check}]}
      - {name: in-turn, source: {type: queue, settings: {subject: ordered}}, process: [{ref: mended}, {ref: check}]}
      - {name: mailer, source: {type: events, settings: {subject: placed}}, process: [{ref: mended}, {ref: check}]}
      - {name: callee, process: [{ref: mended}, {ref: check}]}
      - name: splitter
        process: [{type: split}, {ref: mended}, {ref: check}, {type: log, message: '"shared " + string(size(vars.note))'}]
      - {name: nightly, source: {type: cron, settings: {schedule: "@daily"}}, process: []}
"""
BAD = {"fail": "logical"}


def listed(world):
    return sorted((letter.to_dict() for letter in world.dead_letters()), key=lambda letter: letter["id"])


def with_letters(make, count=3, queue="", pad=""):
    world = make(service(queue=queue, dispatch="groupId: '\"g\"'" if queue else ""))
    ageing = Ageing(world)
    for n in range(count):
        world.run("sender", {**BAD, "n": n, "pad": pad})
    world.settle()
    return world, ageing


def moved_by_sqs(world, flow="worker"):
    """The function cannot start, so its messages use up their receives."""
    queue = world.queue_of(flow)
    while sum(world.account.queues.counts(queue.name)):
        world.account.queues.take(queue, 0)
        world.clock.advance(0.002)


@pytest.mark.slow
def test_every_kind_of_letter_is_the_same_after_months_and_its_redrive_has_its_objects(make):
    world = make(EVERY_KIND)
    ageing, large = Ageing(world), "x" * 1_100_000
    for body in ("first", large, "last"):
        world.run("start", body)
    world.run("splitter", [1, 2], {"note": "n" * 20_000})
    world.settle()
    before = listed(world)
    assert len(before) == 14

    ageing.pass_days(64)

    assert listed(world) == before
    world.run("mend")
    world.redrive()
    world.starts.clear()
    world.settle()
    assert world.dead_letters() == []
    assert world.inputs_of("in-turn") == ["first", large, "last"]
    for flow in ("worker", "mailer", "callee"):
        assert sorted(world.inputs_of(flow)) == ["first", "last", large]
    assert sum("shared 20000" in line for line in world.lines) == 2


@pytest.mark.slow
def test_a_held_group_goes_on_from_its_checkpoint_and_in_order_after_months(world):
    def flow(failure):
        waits = waiting.retry(waiting.until_attempt(2))
        process = (
            f"{waiting.BEFORE}, {waits}, {failure}{{type: log, name: done, message: 'body.substring(0, 1)'}}"
        )
        source = "{type: queue, settings: {subject: work, onDeadLetter: hold}}"
        return waiting.service(process, source, top="queues: [{subject: work, fifo: true}]")

    app = world(flow("{type: fail}, "))
    ageing = Ageing(app)
    for body in ("a" * 200_000, "b", "c"):
        app.send(app.function("work"), body)
    app.settle()

    ageing.pass_days(50)
    app.redeploy(flow(""))
    app.redrive()
    app.settle()

    assert (app.said("done"), len(app.said("before")), app.dead_letters()) == (["a", "b", "c"], 3, [])


def test_without_the_keeper_these_tests_world_loses_letters_and_objects(make):
    world, ageing = with_letters(make, 1, pad="x" * 1_100_000)
    assert len(world.dead_letters()) == len(ageing.objects()) == 1
    ageing.pass_days(31, kept=False)
    assert world.dead_letters() == ageing.objects() == []


def test_a_redrive_renews_a_payload_and_the_variables_that_a_split_shares(make):
    world = make(EVERY_KIND)
    ageing = Ageing(world)
    world.run("splitter", ["x" * 1_100_000, "y"], {"note": "n" * 20_000})
    world.settle()
    for _ in range(4):
        ageing.pass_days(13, kept=False)
        assert world.redrive() == 2
        world.settle()
    assert ["broken" in letter.error for letter in world.dead_letters()] == [True, True]


def test_empty_queues_cost_one_call_each_and_young_letters_are_left_as_they_are(make):
    ageing = Ageing(make(EVERY_KIND))
    with recording() as calls:
        ageing.keep()
    assert [call.operation for call in calls] == ["GetQueueAttributes"] * 6

    world, ageing = with_letters(make)
    with recording() as calls:
        ageing.pass_days(6)
    assert not [call for call in calls if call.operation.startswith(("Send", "Delete"))]
    assert world.account.queues.counts(world.queue_of("worker").dead_letter_name) == (3, 0, 0)


@pytest.mark.slow
def test_a_letter_that_sqs_moved_in_its_last_hours_is_kept_with_its_event_id(make):
    world = make(service())
    ageing = Ageing(world)
    world.put("worker", {"n": 1})
    world.clock.advance(14 * DAY - 2 * 3600)
    moved_by_sqs(world)
    before = listed(world)

    world.clock.advance(3600)
    ageing.keep()
    ageing.pass_days(30)

    assert listed(world) == before
    world.redrive()
    world.settle()
    assert [run.event_id for run in world.runs] == [before[0]["eventID"]]


@pytest.mark.slow
def test_a_long_group_that_sqs_moved_keeps_its_group_and_its_order(make):
    world = make(service(queue="fifo: true", dispatch="groupId: body.group"))
    ageing = Ageing(world)
    for n in range(25):
        world.put("worker", {"n": n}, MessageGroupId="g", MessageDeduplicationId=str(n))
        world.clock.advance(0.002)
    moved_by_sqs(world)

    ageing.pass_days(30)

    assert [letter.group for letter in world.dead_letters()] == ["g"] * 25
    random.Random(1).shuffle(ageing.queues[world.queue_of("worker").dead_letter_name]._messages)
    world.redrive()
    world.settle()
    assert world.inputs_of("worker") == [{"n": n} for n in range(25)]


@pytest.mark.parametrize("full_of", ["attributes", "text"])
@pytest.mark.slow
def test_a_letter_with_no_room_for_a_mark_comes_back_exactly(make, full_of):
    world = make(service())
    ageing, rng = Ageing(world), random.Random(2)
    attributes = {"raw": {"DataType": "Binary.own", "BinaryValue": bytes(range(256))}}
    if full_of == "attributes":
        body = json.dumps(BAD)
        attributes |= {f"a{n}": {"DataType": "String", "StringValue": f"é\n{n}"} for n in range(9)}
    else:
        body = "".join(chr(rng.randrange(0x10000, 0x10FFFF)) for _ in range((SQS_BYTES - 280) // 4))
    world.put("worker", body, MessageAttributes=attributes)
    world.settle()
    before = listed(world)

    ageing.pass_days(16)

    assert listed(world) == before
    world.redrive()
    [back] = world.account.queues.peek(world.queue_of("worker").name)
    assert (back["Body"], back["MessageAttributes"]) == (body, attributes)


@pytest.mark.parametrize("queue", ["", "fifo: true"])
@pytest.mark.parametrize("fault", ["dies before", "dies after", "refused", "unanswered"])
@pytest.mark.slow
def test_a_fault_at_any_call_loses_nothing_and_the_next_run_leaves_one_copy(make, queue, fault):
    world, ageing = with_letters(make, 12, queue)
    before = listed(world)

    for broken in itertools.count(1):
        numbers = itertools.count(1)

        def fail(call, proceed, numbers=numbers, broken=broken):
            number = next(numbers)
            if number < broken or (number > broken and not fault.startswith("dies")):
                return proceed()
            if number == broken and fault in ("dies after", "unanswered"):
                proceed()
            raise {"refused": refused(call), "unanswered": timed_out(call)}.get(fault, Crash())

        world.clock.advance(8 * DAY)
        with intercepting(fail), suppress(Crash, RuntimeError):
            ageing.keep()
        assert {letter["id"] for letter in listed(world)} == {letter["id"] for letter in before}
        world.clock.advance(3600)
        ageing.keep()
        assert listed(world) == before
        if next(numbers) <= broken:
            break
    assert broken > 8


def test_a_letter_waits_for_an_object_that_cannot_be_renewed_but_is_never_lost_for_it(make):
    world, ageing = with_letters(make, 1, pad="x" * 1_100_000)

    def no_s3(call, proceed):
        if call.operation == "CopyObject":
            raise refused(call, "InternalError", 500)
        return proceed()

    for days, is_renewed in ((8, False), (5, True)):
        ageing.pass_days(days, kept=False)
        with intercepting(no_s3), pytest.raises(RuntimeError, match="CopyObject failed with InternalError"):
            ageing.keep()
        [letter] = world.dead_letters()
        assert (RENEWED in letter.received["MessageAttributes"]) == is_renewed


def test_a_letter_whose_object_is_gone_is_kept_and_so_is_a_queue_beside_a_missing_one(make):
    world, ageing = with_letters(make, 1, pad="x" * 1_100_000)
    bucket = ageing.event["bucket"].format(account=world.account.id, region=world.aws.region)
    world.aws.client("s3").delete_object(Bucket=bucket, Key=ageing.objects()[0])
    ageing.pass_days(16)

    ageing.event["queues"].insert(0, "absent")
    for _ in range(2):
        ageing.pass_days(8, kept=False)
        with pytest.raises(RuntimeError, match=r"absent.*failures: 1"):
            ageing.keep()
    assert [depth.dead for depth in world.depths()] == [1]


def test_a_pass_that_runs_out_of_time_shows_every_letter_again_and_the_next_goes_on(make, capsys):
    world, ageing = with_letters(make, 30)
    before, name = listed(world), world.queue_of("worker").dead_letter_name
    world.clock.advance(8 * DAY)

    def slowly(call, proceed):
        world.clock.advance(20 * (call.operation == "ReceiveMessage"))
        return proceed()

    with intercepting(slowly):
        ageing.keep(seconds=45)
        assert json.loads(capsys.readouterr().out)["renewed"] == 20
        assert world.account.queues.counts(name) == (30, 0, 0)
        ageing.keep(seconds=45)
    ageing.pass_days(13, kept=False)
    assert listed(world) == before


@pytest.mark.parametrize("mark", ["junk", "[]", '{"v": 2}', '{"v": 1, "id": "x", "system": {}}'])
def test_a_mark_that_cannot_be_read_hides_no_letter(mark):
    attributes = {RENEWED: {"DataType": "String", "StringValue": mark}}
    message = {"MessageId": "m", "Body": "7", "Attributes": {"SentTimestamp": "5000"}}
    letter = read_dead_letter("work", "worker", {**message, "MessageAttributes": attributes})
    assert (letter.id, letter.body, letter.time) == ("m", 7, 5)
