"""The `kinesis` and `dynamodb` sources."""

import gzip
import json
import random
from base64 import b64encode
from contextlib import suppress

import pytest
from boto3.dynamodb.types import TypeSerializer

from flowless.aws.deploy import interim
from flowless.aws.stack.template import render
from flowless.compiler.compile import compile_service
from flowless.components.streams.stored import PositionState
from flowless.runtime.values import to_json
from tests.support.aws_calls import intercepting, refused, timed_out
from tests.support.commands import command
from tests.support.dev_server import DevServer
from tests.support.flows import problems_of, write_service
from tests.support.queue_world import Crash
from tests.support.waiting import eventually

CHANGES = "arn:aws:dynamodb:us-east-1:111111111111:table/orders/stream/2027-01-01T00:00:00.000"
STREAMS = {"kinesis": "clicks", "dynamodb": CHANGES}
JUDGE = """
      - {type: if, condition: 'vars.item.n == "bad"', then: [{type: fail}]}
      - {type: if, condition: 'vars.item.n == "down"', then: [{type: fail, kind: intermittent}]}
"""
HOUR = 3600
both = pytest.mark.parametrize("kind", STREAMS)


def service(kind, more="", blocks=JUDGE):
    return f"""
flows:
  - name: f
    source: {{type: {kind}, settings: {{stream: "{STREAMS[kind]}"{more}}}}}
    process:
      - {{type: set-variable, settings: {{name: item, value: {"body" if kind == "kinesis" or "batch" in more else "body.new"}}}}}
{blocks}
"""


def record(kind, number, item, arrived):
    if kind == "kinesis":
        data = b64encode(item if isinstance(item, bytes) else json.dumps(item).encode()).decode()
        own = {"data": data, "partitionKey": "k", "sequenceNumber": str(number)}
        own["approximateArrivalTimestamp"] = arrived
        return {"eventSource": "aws:kinesis", "eventID": f"shardId-7:{number}", "kinesis": own}
    own = {"Keys": {"id": {"N": str(number)}}, "NewImage": TypeSerializer().serialize(item)["M"]}
    own.update(SequenceNumber=str(number), ApproximateCreationDateTime=arrived)
    return {"eventSource": "aws:dynamodb", "eventID": f"e{number}", "eventName": "INSERT", "dynamodb": own}


def read_shard(world, kind, items, age=0, sizes=lambda: 100):
    """As Lambda does, whatever becomes of an invocation."""
    records = [record(kind, number, item, world.clock.time() - age) for number, item in enumerate(items)]
    position = 0
    for _ in range(2000):
        if not (event := records[position : position + sizes()]):
            return
        with suppress(Exception):
            failures = world.host(world.function("f")).call({"Records": event})["batchItemFailures"]
            position = int(failures[0]["itemIdentifier"]) if failures else position + len(event)
    raise AssertionError(f"the shard is stuck at record {position}")


def item_of(kind, body):
    return body if kind == "kinesis" else body["new"]


@both
def test_a_shard_waits_for_retries_and_goes_on_past_dead_letters(make, kind):
    world = make(service(kind), frozen=True)
    read_shard(world, kind, [{"n": n} for n in (1, "down", "down", "bad", 2)])
    assert [item_of(kind, body)["n"] for body in world.inputs_of("f")] == [1, *["down"] * 10, "bad", 2]
    assert [letter.attempts for letter in world.dead_letters()] == [5, 5, 1]
    world.replace([compile_service(write_service(world.services[0].files.root, service(kind, blocks="")))])
    world.redrive()
    world.settle()
    assert [(run.status, run.message.vars["sequenceNumber"]) for run in world.runs[-3:]] == [
        ("completed", number) for number in "123"
    ]


@both
def test_a_record_near_its_expiry_holds_up_nothing(make, kind):
    world = make(service(kind), frozen=True)
    started = world.clock.time()
    read_shard(world, kind, [{"n": "down"}, {"n": 1}], age=19 * HOUR)
    assert ([run.status for run in world.runs], len(world.dead_letters())) == (["failed", "completed"], 1)
    assert world.clock.time() - started < 1


def test_a_wait_that_would_outlast_the_stream_is_a_dead_letter_that_goes_on_from_there(make):
    blocks = """      - {type: log, message: '"began"'}\n      - {type: throttle, limit: 1, interval: 10h}"""
    world = make(service("kinesis", blocks=blocks), frozen=True)
    read_shard(world, "kinesis", [1, 2], age=10 * HOUR)
    assert ["as long as its source keeps it" in letter.error for letter in world.dead_letters()] == [True]
    world.redrive()
    world.settle()
    assert (world.runs[-1].outcome, sum("began" in line for line in world.lines)) == ("ok", 2)


def test_a_checkpoint_expires_unless_a_dead_letter_needs_it(make):
    world = make(service("kinesis", blocks="      - {type: throttle, limit: 1, interval: 10h}"), frozen=True)
    now, host = world.clock.time(), world.host(world.function("f"))
    host.call({"Records": [record("kinesis", n, n, now - age * HOUR) for n, age in enumerate((0, 17, 0))]})
    items = world.aws.client("dynamodb").scan(TableName=host.config["table"])["Items"]
    assert sorted(("buried" in it, "expires" in it) for it in items if "resume" in it) == [
        (False, True),
        (True, False),
    ]


@pytest.mark.parametrize(
    ("data", "cause"), [(b"{", "not JSON"), (b"\xff", "not JSON"), (b"\xf3\x89\x9a\xc2\n", "aggregation")]
)
def test_a_batch_goes_on_without_its_unreadable_record(make, data, cause):
    world = make(service("kinesis", ", batch: {}", ""))
    read_shard(world, "kinesis", [1, data, "\ufeff2".encode()])
    [run], [letter] = world.runs, world.dead_letters()
    assert (run.message.body, run.message.vars["batchVars"][1]["shardId"]) == ([1, 2], "shardId-7")
    assert (letter.body, cause in letter.error) == (b64encode(data).decode(), True)


@pytest.mark.parametrize("more", ["", ", batch: {}"], ids=["single", "batch"])
def test_no_content_blocks_a_shard(make, more):
    nested = [b"[" * depth + b"]" * depth for depth in (90, 200, 255, 256, 500, 100_000)]
    odd = [
        b"",
        b'"\\ud800"',
        b'"\\u0000\\uffff"',
        b"1e999",
        b"NaN",
        b"9" * 5000,
        b'"%s"' % (b"x" * 2_000_000),
    ]
    world = make(service("kinesis", more, "      - {type: fail}"), frozen=True)
    read_shard(world, "kinesis", [*nested, *odd], sizes=lambda: 1)
    assert len(world.dead_letters()) == len(nested + odd)


def test_a_record_can_have_another_format(make):
    world = make(service("kinesis", ", format: jsonl", ""))
    read_shard(world, "kinesis", [gzip.compress(b"1\r\n2\r\n")])
    assert world.inputs_of("f") == [[1, 2]]


def test_an_item_arrives_as_plain_json_with_its_numbers_exact(make):
    world = make(service("dynamodb", blocks=""))
    removal = record("dynamodb", 1, {}, world.clock.time())
    removal.update(
        eventName="REMOVE", userIdentity={"type": "Service", "principalId": "dynamodb.amazonaws.com"}
    )
    del removal["dynamodb"]["NewImage"]
    removal["dynamodb"]["OldImage"] = {
        "n": {"N": "0.12345678901234567890123456789012345678"},
        "l": {"L": [{"NULL": True}, {"BOOL": False}, {"B": "/w=="}, {"M": {"S": {"S": ""}}}]},
        "sets": {"L": [{"NS": ["1", "2.5"]}, {"SS": ["é"]}]},
    }
    world.host(world.function("f")).call({"Records": [removal]})
    [message] = [run.message for run in world.runs]
    assert to_json(message.body) == (
        '{"keys":{"id":1},"new":null,"old":{"l":[null,false,"/w==",{"S":""}],'
        '"n":0.12345678901234567890123456789012345678,"sets":[[1,2.5],["é"]]}}'
    )
    assert (message.vars["change"], message.vars["expired"]) == ("remove", True)


def test_a_record_that_kills_the_function_is_dead_lettered(make):
    world = make(service("kinesis", blocks=""), frozen=True)

    def crash_on_two(run):
        world.runs.append(run)
        if run.message.body == 2:
            raise Crash

    world.on_run = crash_on_two
    read_shard(world, "kinesis", [1, 2, 3])
    assert [run.message.body for run in world.runs] == [1, *[2] * 5, 3]
    assert [(letter.body, "crashed" in letter.error) for letter in world.dead_letters()] == [(2, True)]


@pytest.mark.parametrize(("refusals", "bodies"), [(2, [1, 2]), (1000, [1, 1, 2])])
def test_a_record_whose_end_is_not_recorded_never_runs_after_the_next(make, refusals, bodies):
    world = make(service("kinesis", blocks=""), frozen=True)
    left = iter(range(refusals))

    def refuse_to_record(call, proceed):
        if len(world.runs) == 1 and "done" in call.params.get("Item", ()) and next(left, None) is not None:
            raise refused(call)
        return proceed()

    with intercepting(refuse_to_record):
        for _ in range(2):
            read_shard(world, "kinesis", [1, 2])
    assert world.inputs_of("f") == bodies


def test_lambdas_report_of_expired_records_stays_a_dead_letter(make):
    world = make(service("kinesis"))
    world.put("f", {"KinesisBatchInfo": {"startSequenceNumber": "1"}})
    world.settle()
    assert (world.runs, ["expired in the stream" in each.error for each in world.dead_letters()]) == (
        [],
        [True],
    )


@both
@pytest.mark.parametrize("more", ["", ", batch: {}"], ids=["single", "batch"])
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.slow
def test_no_record_is_lost_or_overtaken_through_faults_and_crashes(make, kind, more, seed):
    pick = random.Random(seed)
    items = [{"i": i, "n": "ok" if more else pick.choice(["ok"] * 6 + ["bad", "down"])} for i in range(20)]
    blocks = "      - {type: throttle, limit: 2, interval: 5m}" + ("" if more else JUDGE)
    world = make(service(kind, more, blocks), frozen=True)
    world.account.prepare("dynamodb")

    def break_some(call, proceed):
        roll = pick.random()
        if roll < 0.06:
            raise Crash if roll < 0.02 else refused(call)
        response = proceed()
        if roll > 0.94:
            raise Crash if roll > 0.98 else timed_out(call)
        return response

    def indexes(bodies):
        return [item_of(kind, each)["i"] for body in bodies for each in (body if more else [body])]

    with intercepting(break_some):
        read_shard(world, kind, items, sizes=lambda: pick.randint(1, 8))
    passed = indexes(run.message.body for run in world.runs if run.outcome == "ok")
    dead = indexes(letter.body for letter in world.dead_letters())
    assert {*passed, *dead} == set(range(20))
    assert not {each["i"] for each in items if each["n"] != "ok"} & {*passed}
    # A batch that comes back shorter runs again, so only single records never go back.
    firsts = list(dict.fromkeys(passed)) if more else passed
    assert len(passed) > 10 and firsts == sorted(firsts)


def test_a_suite_feeds_both_streams(tmp_path):
    flows = f"""
    flows:
      - {{name: k, source: {{type: kinesis, settings: {{stream: s, format: text}}}}, process: [{{type: set-payload, value: vars.partitionKey + body}}]}}
      - {{name: d, source: {{type: dynamodb, settings: {{stream: "{CHANGES}"}}}}, process: [{{type: set-payload, value: '[vars.change, body.new.n]'}}]}}
    """
    suite = """
    flow: k
    cases:
      - {name: a record, message: {data: é, vars: {partitionKey: p}}, expect: {body: pé}}
      - {name: a change, flow: d, message: {data: {new: {n: 1.5}, old: {n: 1}}}, expect: {body: [modify, 1.5]}}
      - {name: a removal, flow: d, message: {data: {old: {n: 1}}}, expect: {error: "n"}, deadLetters: {"resume:d": {count: 1}}}
    """
    tested = command("test", write_service(tmp_path, flows, **{"flows_test.yaml": suite}))
    assert "3 passed" in tested.ok().stdout


@pytest.mark.slow
def test_dev_reads_what_other_flows_write(tmp_path):
    flows = """
    service: {name: streams}
    flows:
      - name: write
        source: {type: http, settings: {path: /write}}
        process:
          - {type: dynamodb-write, table: {Fn::ImportValue: orders}, key: [id]}
          - {type: aws-call, service: kinesis, operation: PutRecord, params: {StreamName: '"clicks"', PartitionKey: '"k"', Data: body}}
      - {name: k, source: {type: kinesis, settings: {stream: clicks}}, process: [{type: log, message: '"click " + body.n'}]}
      - name: d
        source: {type: dynamodb, settings: {stream: {Fn::ImportValue: orders}}}
        process: [{type: log, message: 'vars.change + " " + body.new.n'}]
    """
    with DevServer(write_service(tmp_path, flows)) as dev:
        for name, change in (("one", "insert"), ("two", "modify")):
            assert dev.http("POST", "/write", {"id": 1, "n": name}).status == 200
            eventually(lambda: f"click {name}" in dev.log and f"{change} {name}" in dev.log, 60)  # noqa: B023
        assert (dev.log.count("click one"), dev.log.count("insert one")) == (1, 1)


@pytest.mark.parametrize(
    ("name", "more", "is_stopped", "stops_first"),
    [
        ("f", "s, batch: {size: 5}", False, False),
        ("f", "other", False, False),
        ("g", "s", True, False),
        ("f", "s, startAt: latest", True, True),
        ("f", "s, consumer: 'arn:aws:kinesis:us-east-1:111111111111:stream/s/consumer/c:1'", True, False),
    ],
)
def test_an_edit_that_would_forget_the_position_is_stopped(tmp_path, name, more, is_stopped, stops_first):
    def template(name, more):
        flows = (
            f"flows: [{{name: {name}, source: {{type: kinesis, settings: {{stream: {more}}}}}, process: []}}]"
        )
        return render(compile_service(write_service(tmp_path, flows), purpose="build"))

    old, new = template("f", "s"), template(name, more)
    assert (bool(PositionState().losses(old, new)), bool(interim.outdated(old, new))) == (
        is_stopped,
        stops_first,
    )


def test_a_tables_arn_is_not_taken_for_its_streams(tmp_path):
    [problem] = problems_of(write_service(tmp_path, service("dynamodb").replace("/stream/2027", "")))
    assert "table/TABLE/stream/TIME" in problem
