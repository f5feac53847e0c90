"""What each release left in the queues, the table and the bucket, today's code picks up and finishes."""

import json
from pathlib import Path

import pytest

from tests.runtime.stored.capture import (
    EXACT,
    LONG_MESSAGE,
    LONG_PART,
    LONG_VALUE,
    LONG_VARIABLE,
    PLAIN_RECORD,
    TICK,
    WRITTEN_AT,
    lengthen,
    open_world,
    send,
    shorten,
)

RELEASES = sorted(Path(__file__).parent.glob("release_*.json"))


def restore(world, entries):
    """Under the names that the release gave, so a resource that has been renamed is not found."""
    aws, new_ids = world.aws, {}
    for entry in entries:
        if "queue" in entry:
            order = {name: value for name, value in entry["Attributes"].items() if name.startswith("Message")}
            new_ids[entry["MessageId"]] = aws.client("sqs").send_message(
                QueueUrl=aws.queue_url(entry["queue"]),
                MessageBody=entry["Body"],
                MessageAttributes=entry["MessageAttributes"],
                **order,
            )["MessageId"]
        elif "table" in entry:
            # The inbox names some attributes after SQS's id of the message.
            item = {name[:-36] + new_ids.get(name[-36:], name[-36:]): v for name, v in entry["item"].items()}
            aws.client("dynamodb").put_item(TableName=entry["table"], Item=item)
        else:
            aws.client("s3").put_object(Bucket=entry["bucket"], Key=entry["key"], Body=entry["text"].encode())


@pytest.fixture(scope="module", params=RELEASES, ids=lambda path: path.stem)
def world(request, tmp_path_factory):
    world = open_world(tmp_path_factory.mktemp("stored"), WRITTEN_AT + 60)
    restore(world, json.loads(lengthen(request.param.read_text())))
    world.found_dead = world.dead_letters()

    for flow in ("read", "cached"):
        for key in ("small", "large"):
            world.start(flow, "not cached", {"key": key})
    world.start("send-once", "again")
    world.handle("sink", PLAIN_RECORD)
    world.start("join", [LONG_PART, "late", "c"], {"note": LONG_VARIABLE}, event_id="split")
    for flow in ("batch", "fold", "window"):
        for number in (2, 3):
            world.start(flow, number, event_id=f"part-{number}")
    world.start("pack", "released")
    for flow in ("nightly", "hourly"):
        world.host(world.function(flow)).call(TICK)
    send(world, "ordered", "cancel")
    send(world, "limited", "third")
    send(world, "once", "key")
    for body in ("answer me", "refuse"):
        world.start("ask", body)
    world.settle()
    world.redrive()
    world.settle()
    yield world
    world.close()


def short(value):
    """So that a failure can be read."""
    return json.loads(shorten(json.dumps(value)))


@pytest.mark.parametrize(
    ("flow", "bodies"),
    {
        "waiting": [
            [EXACT, {"to": "waiting"}, "c-1"],
            [LONG_MESSAGE, {"to": "waiting"}, "c-1"],
            ["plain", {}, ""],
        ],
        "relay": ["relayed"],
        # The inbox knows all that these are sent, so the ids of sends are as they were.
        "sink": [],
        "listener": [],
        "callee": [],
        "picky": ["small", LONG_MESSAGE, "plain"],
        "ordered": ["create", "amend", "cancel"],
        "durable": [{"n": 1}],
        "arrived": ["routed"],
        "patient": [["small", WRITTEN_AT, 2, True], [LONG_PART, WRITTEN_AT, 2, True]],
        "limited": [["second", 1], ["third", 2]],
        "join": [[[LONG_PART, "late", "c"], LONG_VARIABLE]],
        "long": [200],
        "aborted": ["bad"],
        "batch": [[1, 2, 3]],
        "fold": [6],
        "window": [[1, 2, 3]],
        "order": [
            {"id": "released", "note": LONG_PART},
            'block "barrier": barrier timed out after 3600s, waiting for "pack"',
        ],
        "nightly": [2, 3],
        "export": [[2, len(LONG_PART)], [3, len(LONG_PART)]],
        "hourly": [],
        "once": [WRITTEN_AT],
    }.items(),
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_flow_finishes_what_was_begun_and_repeats_nothing(world, flow, bodies):
    said = [
        json.loads(line["message"])[0]
        for line in world.records
        if (line["flow"], line["level"]) == (flow, "INFO") and line["message"][0] == "["
    ]
    # A standard queue keeps no order, and its large messages run after the others.
    in_order = sorted if flow in ("waiting", "picky") else lambda each, key: each
    assert in_order(short(said), key=repr) == in_order(short(bodies), key=repr)


def test_nothing_is_left_over(world):
    assert world.is_empty() and world.dead_letters() == []


def test_dead_letters_are_read_with_their_failures(world):
    letters = [(each.subject, each.body, each.block, each.kind, each.attempts) for each in world.found_dead]
    assert sorted(short(letters)) == short(
        [
            ["export", LONG_PART, "paginate", "logical", 1],
            ["ordered", "amend", "", "intermittent", 1],
            ["ordered", "create", "if", "logical", 1],
            ["picky", LONG_MESSAGE, "if", "logical", 1],
            ["picky", "plain", "if", "logical", 1],
            ["picky", "small", "if", "logical", 1],
            ["resume:aborted", "bad", "if", "logical", 1],
        ]
    )


def test_stored_values_are_read(world):
    assert short([run.message.body for run in world.runs_of("read")]) == short(
        [[EXACT, "volatile"], [LONG_VALUE, "volatile"]]
    )
    assert short([run.message.body for run in world.runs_of("cached")]) == short([EXACT, LONG_VALUE])


def test_a_repeated_request_gets_its_first_reply(world):
    answered, refused = world.runs_of("ask")
    assert (answered.message.body, world.runs_of("answer")) == (WRITTEN_AT, [])
    assert refused.error.text.endswith("no stock")
