"""What happens to a message between its send and its end."""

import json
from itertools import pairwise

import pytest

from tests.support.aws_calls import intercepting, recording, refused, timed_out
from tests.support.lambda_events import http_event, sqs_record
from tests.support.queue_world import Crash

WORKER = """
      - name: worker
        source: {type: queue, settings: {subject: work, SOURCE}}
        process:
          - type: switch
            name: check
            cases:
              - when: body.?fail.orValue("") == "logical"
                process: [{type: fail, message: '"bad order"'}]
              - when: body.?fail.orValue("") == "passing"
                process: [{type: fail, message: '"not now"', kind: intermittent, retryAfter: body.?after.orValue(null)}]
"""
SENDER = """
    flows:
      - name: sender
        process: [{type: queue-dispatch, subject: '"work"', DISPATCH}]
"""


def service(source="", dispatch="", queue=""):
    entry = f"    queues: [{{subject: work, {queue}}}]\n" if queue else ""
    return (SENDER + WORKER).replace("SOURCE", source).replace("DISPATCH", dispatch) + entry


FIFO = service(dispatch="groupId: body.group", queue="fifo: true")


def test_the_consumer_gets_a_copy_with_the_variables_and_no_credentials(make):
    world = make("""
        flows:
          - name: api
            source: {type: http, settings: {path: /in, headers: [Authorization, X-Org], correlationIdHeader: X-Trace}}
            process: [{type: queue-dispatch, name: hand-over, subject: '" work "'}]
          - name: worker
            source: {type: queue, settings: {subject: work}}
            process: [{type: set-variable, settings: {name: seen, value: "true"}}]
    """)
    body = {"id": 2**63 - 1, "text": "Zoë \uffff \x00 😀", "flowless": 1, "sys": {"reply": {}}}
    headers = {"Authorization": "Bearer hush", "X-Org": "acme", "X-Trace": "t-1"}
    with recording() as calls:
        world.host(world.function("api")).call(http_event("POST", "/in", body, headers=headers))
        world.settle()

    sender, worker = world.runs
    assert (worker.message.body, worker.correlation_id) == (body, "t-1")
    assert worker.message.vars["X-Org"] == "acme"
    assert worker.event_id != sender.event_id
    assert worker.parent == {"parentPid": sender.pid, "parentFlow": "api", "parentNode": "hand-over"}
    assert [call.operation for call in calls] == ["SendMessage", "PutItem", "PutItem"]
    assert "hush" not in repr(calls[0].params) and "\uffff" not in calls[0].params["MessageBody"]


def test_raw_content_stays_raw(make):
    world = make(
        service().replace(
            "[{type: queue-d",
            "[{type: set-payload, value: body, rawBody: true, contentType: text/csv}, {type: queue-d",
        )
    )
    world.run("sender", "a,b")
    world.settle()
    message = world.runs_of("worker")[0].message
    assert message.raw and message.body == {"contentType": "text/csv", "rawData": "a,b"}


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


def test_an_error_chain_acknowledges_unless_it_ends_in_fail(make):
    chain = "        error: [{type: if, condition: body.keep, then: [{type: fail}]}]\n"
    world = make(service() + chain)
    world.run("sender", {"fail": "passing", "keep": False})
    world.run("sender", {"fail": "passing", "keep": True})
    world.settle()
    assert [(letter.body["keep"], letter.attempts) for letter in world.dead_letters()] == [(True, 5)]


@pytest.mark.parametrize(("delivery", "runs"), [("once", 1), ("at-least-once", 3)])
def test_a_completed_message_does_not_run_again(make, delivery, runs):
    world = make(service(f"delivery: {delivery}"))
    world.run("sender", {})
    [record] = world.receive("worker")
    for copy in (record, record, {**record, "messageId": "sent-twice"}):
        assert world.handle("worker", copy) == []
    assert len(world.runs_of("worker")) == runs


def test_a_retried_sender_repeats_its_sends_and_equal_items_stay_apart(make):
    world = make(
        """
    flows:
      - name: relay
        source: {type: queue, settings: {subject: in}}
        process:
          - {type: foreach, items: "[1, 1]", body: [{type: queue-dispatch, subject: '"work"'}]}
          - {type: fork, branches: [[{type: flow-ref, flow: send}], [{type: flow-ref, flow: send}]]}
          - {type: fail, kind: intermittent}
      - name: send
        process: [{type: queue-dispatch, subject: '"work"'}]
    """.rstrip(" ")
        + WORKER.replace("SOURCE", "")
    )
    world.put("relay", {})
    world.settle()
    assert (len(world.runs_of("relay")), len(world.runs_of("worker"))) == (5, 4)

    world.redrive()
    world.settle()
    assert (len(world.runs_of("relay")), len(world.runs_of("worker"))) == (10, 4)


def test_a_deduplication_id_holds_for_fourteen_days(make):
    world = make(service(dispatch="deduplicationId: body.key"))
    for days, body in [
        (0, {"key": "a"}),
        (0, {"key": "b"}),
        (13, {"key": "a", "n": 2}),
        (2, {"key": "a", "n": 3}),
    ]:
        world.clock.advance(days * 86400)
        world.run("sender", body)
        world.settle()
    assert world.inputs_of("worker") == [{"key": "a"}, {"key": "b"}, {"key": "a", "n": 3}]
    assert "deduplicationId is empty" in world.run("sender", {"key": ""}).error.text
    assert "deduplicationId is null" in world.run("sender", {"key": None}).error.text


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
    assert [run.sys["attempt"] for run in world.runs_of("worker")] == [1]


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


def test_a_fifo_batch_stops_at_its_first_failure_and_the_retry_really_runs(make):
    world = make(FIFO)
    name = world.queue_of("worker").name
    bodies = [{"n": 1}, {"n": 2, "fail": "passing"}, {"n": 3}]
    records = [sqs_record(body, queue=name, group="g") for body in bodies]

    assert world.handle("worker", *records) == [records[1]["messageId"], records[2]["messageId"]]
    assert world.inputs_of("worker") == bodies[:2]
    records[1]["body"] = json.dumps({"n": 2})
    assert world.handle("worker", *records) == []
    assert [body["n"] for body in world.inputs_of("worker")] == [1, 2, 2, 3]


def test_a_retrying_message_holds_up_its_own_group_only_and_uses_no_other_attempts(make):
    world = make(FIFO)
    for body in ({"group": "a b", "fail": "passing"}, {"group": "a b"}, {"group": "ü" * 200}):
        world.run("sender", body)
    world.settle()

    order = [(body["group"][0], "fail" in body) for body in world.inputs_of("worker")]
    assert order == [("a", True), ("ü", False), *[("a", True)] * 4, ("a", False)]
    assert world.runs[-1].sys["attempt"] == 1
    assert [letter.group is not None for letter in world.dead_letters()] == [True]
    assert "groupId is null" in world.run("sender", {"group": None}).error.text


@pytest.mark.parametrize(
    "change", [("        source:", "        workers: 1\n        source:"), ("work, }", "work, listeners: 1}")]
)
def test_one_worker_means_strict_order(make, change):
    world = make(service().replace(*change))
    for body in ({"n": 1, "fail": "passing"}, {"n": 2}, {"n": 3}):
        world.run("sender", body)
    world.settle()
    assert [body["n"] for body in world.inputs_of("worker")] == [1, 1, 1, 1, 1, 2, 3]


def test_flows_on_one_subject_compete(make):
    world = make(service() + WORKER.replace("SOURCE", "").replace("name: worker", "name: rival"))
    for n in range(12):
        world.run("sender", {"n": n})
    world.settle()
    assert world.inputs_of("worker") and world.inputs_of("rival")
    assert sorted(body["n"] for body in world.inputs_of("worker") + world.inputs_of("rival")) == list(
        range(12)
    )


@pytest.mark.parametrize(
    "text", ["x" * 1_030_000, "x" * 1_040_000, "é" * 600_000], ids=["under", "over", "wide"]
)
def test_a_large_message_outlives_its_dead_letter(make, text):
    world = make(service())
    with recording() as calls:
        world.run("sender", {"text": text, "fail": "logical"})
        world.settle()
        world.clock.advance(13 * 86400)
        assert world.dead_letters()[0].body["text"] == text
        world.redrive()
        world.settle()

    assert [body["text"] for body in world.inputs_of("worker")] == [text, text]
    on_objects = [call for call in calls if call.service == "s3"]
    assert ("CopyObject" in [call.operation for call in on_objects]) == (len(text.encode()) > 1_030_000)
    assert all(call.params["ExpectedBucketOwner"] == world.aws.account for call in on_objects)


def test_a_message_past_the_limit_is_refused(make):
    world = make(service())
    assert "the limit is 67,108,864" in world.run("sender", "x" * 2**26).error.text


def test_a_computed_subject_is_resolved_among_the_declared_ones(make):
    world = make(service().replace("""'"work"'""", "body.to"))
    assert world.run("sender", {"to": "work"}).error is None
    error = world.run("sender", {"to": "play"}).error
    assert error.kind == "logical" and 'nothing consumes "play"; the subjects are work' in error.text
    assert "the subject is empty" in world.run("sender", {"to": " "}).error.text


def test_a_loop_of_flows_ends_in_a_dead_letter(make):
    world = make("""
        flows:
          - name: echo
            source: {type: queue, settings: {subject: echo}}
            process: [{type: queue-dispatch, subject: '"echo"'}]
    """)
    world.put("echo", {})
    world.settle()
    assert len(world.runs) == 16 and "this is a loop" in world.dead_letters()[0].error


def test_a_queue_given_by_its_arn_carries_plain_bodies(make):
    world = make(service(queue="arn: 'arn:aws:sqs:eu-west-1:333333333333:legacy'"))
    with recording() as calls:
        world.run("sender", {"fail": "logical"}, {"left": "behind"})
    world.settle()
    assert calls[0].params["MessageBody"] == '{"fail":"logical"}'
    assert [(letter.body, letter.vars) for letter in world.dead_letters()] == [({"fail": "logical"}, {})]


def test_a_one_way_call_neither_waits_nor_sees_the_failure(make):
    world = make("""
        flows:
          - name: caller
            process: [{type: flow-ref, flow: callee, oneWay: true}]
          - name: callee
            process: [{type: set-payload, value: body.missing}]
    """)
    world.deliver = False
    run = world.run("caller", {"n": 1}, {"a": 1})
    assert (run.status, run.message.body, world.runs_of("callee")) == ("completed", {"n": 1}, [])
    world.settle()
    assert [(letter.subject, letter.vars) for letter in world.dead_letters()] == [("flow:callee", {"a": 1})]


EVENTS = """
    flows:
      - name: publisher
        process: [{type: publish-event, subject: '"placed"', value: '{"order": body}'}]
      - name: mailer
        source: {type: events, settings: {subject: placed}}
        process: [{type: fail, kind: intermittent}]
      - name: ledger
        workers: WORKERS
        source: {type: events, settings: {subject: placed}}
        process: [{type: set-variable, settings: {name: booked, value: "true"}}]
"""


@pytest.mark.parametrize(
    ("workers", "body"), [(8, 1), (1, 1), (8, "x" * 300_000)], ids=["plain", "ordered", "large"]
)
def test_each_subscriber_gets_an_event_and_fails_alone(make, workers, body):
    world = make(EVENTS.replace("WORKERS", str(workers)))
    assert world.run("publisher", body, {"a": 1}).message.body == body
    world.settle()
    assert world.inputs_of("ledger") == [{"order": body}]
    assert world.runs_of("ledger")[0].message.vars == {"a": 1, "booked": True}
    assert [(letter.subject, letter.attempts) for letter in world.dead_letters()] == [("placed/mailer", 5)]
