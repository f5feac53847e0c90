"""FIFO queues, and flows that take one message at a time."""

import json

import pytest

from tests.runtime.queues.work_service import service
from tests.support.lambda_events import sqs_record

FIFO = service(dispatch="groupId: body.group", queue="fifo: true")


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
    assert world.runs[-1].transport.attempt == 1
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
