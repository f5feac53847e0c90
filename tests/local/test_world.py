"""The local world's queues, clock and upkeep."""

import subprocess
import sys
import urllib.error
import urllib.request

import pytest

from flowless.compiler.compile import compile_service
from flowless.language.problems import UserError
from flowless.local.clock import SkippingClock
from flowless.local.standin import housekeeping
from tests.support.environment import ROOT
from tests.support.flows import write_service
from tests.support.queue_world import QueueWorld
from tests.support.waiting import eventually

SERVICE = """
    flows:
      - name: sender
        process: [{type: queue-dispatch, subject: '"work"', awaitReply: false}]
      - name: worker
        source: {type: queue, settings: {subject: work}}
        process: [{type: set-payload, value: body.n}]
"""


@pytest.fixture
def world(tmp_path):
    world = QueueWorld(write_service(tmp_path, SERVICE))
    yield world
    world.close()


def test_worlds_share_no_queues_or_buckets(world, tmp_path):
    other = QueueWorld(tmp_path)
    world.run("sender", {"n": 1})
    other.run("sender", {"n": 2})
    other.settle()
    for each in (world, other):
        each.aws.client("s3").create_bucket(Bucket="same-name")
    other.aws.client("s3").put_object(Bucket="same-name", Key="a")
    assert world.aws.client("s3").list_objects_v2(Bucket="same-name")["KeyCount"] == 0
    other.close()
    world.settle()
    assert (world.inputs_of("worker"), other.inputs_of("worker")) == ([{"n": 1}], [{"n": 2}])


def test_the_stand_in_serves_only_its_worlds(world):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    world.aws.client("s3").list_buckets()
    with pytest.raises(urllib.error.HTTPError, match="403"):
        opener.open(f"{world.aws.endpoint_url}/moto-api/data.json")


def test_sends_that_are_not_delivered_are_noted_without_moto():
    script = """
import sys, flowless
orders = flowless.load("samples/orders")
orders.world.deliver, orders.world.sent = False, []
orders.invoke("orders-api", {"amount": 5})
orders.world.depths(), orders.world.dead_letters()
print([sent.subject for sent in orders.world.sent], {"moto", "botocore"} & set(sys.modules))
"""
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True, check=True
    )
    assert done.stdout == "['billing', 'shipping'] set()\n"


def test_a_dead_letter_is_redriven_to_the_mended_flow_in_the_background(world, tmp_path):
    world.start()
    world.send(world.function("worker"), {"m": 1}, {"a": 1})
    eventually(lambda: world.depths()[0].dead, 20)
    world.replace([compile_service(write_service(tmp_path, SERVICE.replace("body.n", "body.m")))])

    assert world.redrive(["unknown"]) == 0
    assert world.redrive([world.dead_letters()[0].id]) == 1
    eventually(lambda: len(world.runs) == 2 and world.is_empty(), 20)
    first, second = world.runs
    assert (second.message.body, second.message.vars, second.event_id) == (1, {"a": 1}, first.event_id)
    assert world.dead_letters() == []


def test_settling_is_bounded(world):
    for n in range(12):
        world.run("sender", {"n": n})
    with pytest.raises(UserError, match="not empty after 5 messages"):
        world.settle(limit=5)


def test_upkeep_forgets_old_replies_and_inbox_items_but_no_waiting_payload(tmp_path, monkeypatch):
    monkeypatch.setattr(housekeeping, "MAX_INBOX_ITEMS", 2)
    monkeypatch.setattr(housekeeping, "MAX_OBJECTS", 1)
    world = QueueWorld(write_service(tmp_path, SERVICE.replace("false", "true")))
    world.run("sender", {"n": 0})
    world.send(world.function("worker"), {"large": "x" * 2_000_000})
    for n in range(3):
        world.run("sender", {"n": n})
    world.account.tidy()

    config, aws = world.function("worker").config, world.aws
    bucket = config["bucket"].format(account=aws.account, region=aws.region)
    keys = [each["Key"] for each in aws.client("s3").list_objects_v2(Bucket=bucket)["Contents"]]
    assert [key.split("/")[0] for key in keys] == ["payloads", "replies"]
    assert aws.client("dynamodb").scan(TableName=config["table"])["Count"] == 2
    assert len(world.dead_letters()[0].body["large"]) == 2_000_000
    world.close()


def test_a_frozen_clock_moves_only_when_it_skips():
    clock = SkippingClock(1_800_000_000.25, frozen=True)
    clock.sleep(3600)
    assert clock.time_ns() == 1_800_003_600_250_000_000
