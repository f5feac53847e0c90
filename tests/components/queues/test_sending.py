"""What a send carries, and the id that it gets."""

import pytest

from tests.runtime.queues.work_service import WORKER, service
from tests.support.aws_calls import recording
from tests.support.lambda_events import http_event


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


@pytest.mark.slow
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
