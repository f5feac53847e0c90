"""Events leave the real zip under AWS's runtime client, whatever SNS and the flow do."""

import threading

import pytest

from tests.support.aws_stub import HANG_UP, Stub
from tests.support.cli import cli
from tests.support.environment import ACCOUNT, REGION, aws_env
from tests.support.flows import write_service
from tests.support.lambda_events import http_event
from tests.support.lambda_function import LambdaFunction
from tests.support.process_events import check_events
from tests.support.topic import Topic, refusal

SERVICE = """
    flows:
      - name: f
        source: {type: http, settings: {path: /f}}
        process:
          - type: foreach
            items: lists.range(body.n)
            body: [{type: foreach, items: lists.range(body.n), body: []}]
"""


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    folder = write_service(tmp_path_factory.mktemp("publishing"), SERVICE)
    cli("build", folder, "--out", folder / "out").ok()
    return folder / "out"


@pytest.fixture(params=[True, False], ids=["extension", "no-extension"])
def running(build, request):
    topic = Topic()
    with Stub(topic) as stub:
        env = {**aws_env(stub.url), "FLOWLESS_EVENTS_TOPIC": f"arn:aws:sns:{REGION}:{ACCOUNT}:events"}
        with LambdaFunction.from_build(build, "f", env, extensions=request.param) as function:
            yield function, topic


def status_of(function, n, **options):
    return function.invoke(http_event("POST", "/f", {"n": n}), **options).response["statusCode"]


def test_refused_entries_and_whole_batches_still_arrive(running):
    function, topic = running
    topic.refused_ids = ["3", "3", "5"]
    assert status_of(function, 2) == 200
    topic.trouble = lambda fields: fields["Action"] == "PublishBatch" and refusal(400, "BatchRequestTooLong")
    assert status_of(function, 2) == 200
    assert [event["kind"] for event in topic.events].count("proc.finish") == 2
    check_events(topic.events)


def test_a_failure_to_publish_never_fails_a_flow(running):
    function, topic = running
    for answer in (refusal(403, "AuthorizationError"), refusal(500, "InternalError"), HANG_UP):
        topic.trouble = lambda fields, answer=answer: answer
        assert status_of(function, 1) == 200
    assert (topic.events, function.log.count("process events were lost")) == ([], 3)
    topic.trouble = lambda fields: None
    assert status_of(function, 1) == 200
    check_events(topic.events)


def test_the_batches_of_a_long_run_go_side_by_side_and_an_outage_is_met_once(running):
    function, topic = running
    assert status_of(function, 0) == 200
    topic.events.clear()
    together = threading.Barrier(2, timeout=5)

    def wait_for_another(fields):
        together.wait()
        topic.trouble = lambda fields: None

    topic.trouble = wait_for_another
    assert status_of(function, 30) == 200
    assert not together.broken
    check_events(topic.events)

    asked = []
    topic.trouble = lambda fields: asked.append(fields) or refusal(500, "InternalError")
    assert status_of(function, 30) == 200
    assert f"{len(topic.events)} process events were lost" in function.log
    assert len(asked) <= 4 * 3 < len(topic.events) / 10


def test_a_run_that_meets_lambdas_deadline_is_answered_and_reported(running):
    function, topic = running
    assert status_of(function, 0) == 200
    assert status_of(function, 100_000, timeout=1.5) == 504
    assert status_of(function, 0) == 200
    assert [e["detail"]["outcome"] for e in topic.events if e["kind"] == "proc.finish"] == [
        "ok",
        "timeout",
        "ok",
    ]
    check_events(topic.events)
