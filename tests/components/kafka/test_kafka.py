"""The Kafka source and block."""

import json
import re
import zipfile
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from confluent_kafka import Consumer, TopicPartition

import flowless
from flowless.aws.deploy.guards import lost_by_sources
from flowless.aws.stack.template import render
from flowless.compiler.compile import compile_service
from flowless.runtime.errors import FlowError
from flowless.runtime.message import Message
from tests.support.aws_calls import intercepting, refused
from tests.support.cfn import cfn_lint
from tests.support.cli import cli
from tests.support.commands import command
from tests.support.dev_server import DevServer
from tests.support.environment import free_port
from tests.support.flows import problems_of, write_service
from tests.support.kafka import Cluster
from tests.support.lambda_function import LambdaFunction
from tests.support.waiting import eventually

FLOWS = """
aws: {events: {level: "off"}, vpc: {subnets: [subnet-0123abcd], securityGroups: [sg-0123abcd]}}
connectors:
  - {name: own, type: kafka, settings: {brokers: ["BROKER"], tls: false, localBrokers: "BROKER"}}
  - {name: msk, type: kafka, settings: {clusterArn: "arn:aws:kafka:us-east-1:111111111111:cluster/c/1-a", auth: {type: iam}}}
flows:
  - name: read
    source: {connector: own, settings: {topic: in, groupId: g}}
    process:
      - {type: if, condition: body == "flaky", then: [{type: fail, message: '"down"', kind: intermittent}]}
      - {type: log, message: '"got " + vars.kafkaKey + " " + toJson(body * 2)'}
  - name: batches
    source: {connector: msk, settings: {topic: in, batch: {size: 50, period: 2s}}}
    process: [{type: log}]
  - name: brief
    aws: {timeout: 20s}
    source: {connector: own, settings: {topic: in}}
    process: [{type: log}]
  - name: write
    process: [{type: kafka-publish, connector: own, topic: '"in"', key: '"é"', headers: {h: '"v"'}, timeout: 3s}]
"""


@pytest.fixture
def cluster():
    return Cluster()


def load(folder, broker=""):
    service = flowless.load(
        write_service(folder, FLOWS.replace("BROKER", broker or f"127.0.0.1:{free_port()}"))
    )
    runs = []
    service.world.on_run = runs.append
    return service, runs


def event_of(*values):
    common = {"topic": "in", "partition": 0, "timestamp": 1, "key": "aw==", "headers": [{"h": [-61, -87]}]}
    records = [{**common, "offset": n, "value": b64encode(value).decode()} for n, value in enumerate(values)]
    return {"records": {"in-0": records}}


def deliver(service, flow, *values):
    service.world.host(service.function(flow)).call(event_of(*values))


def published(cluster, count):
    consumer = Consumer({"bootstrap.servers": cluster.address, "group.id": "check"})
    consumer.assign([TopicPartition("in", n, 0) for n in range(4)])
    records = consumer.consume(count, 10)
    consumer.close()
    return records


def test_failures_are_retried_in_order_then_dead_lettered_and_redriven(tmp_path):
    service, runs = load(tmp_path)
    for _ in range(2):
        try:
            deliver(service, "read", b"1", b'"flaky"', b"\xff{", b"{}", b"2")
        except FlowError as error:
            assert "left for the next invocation" in error.text
    assert [run.message.body for run in runs] == [1, *["flaky"] * 5, {}, 2]
    assert runs[0].message.vars["kafkaHeaders"] == {"h": "é"}
    letters = {letter.vars["kafkaOffset"]: letter for letter in service.world.dead_letters()}
    assert {n: (each.body, each.attempts) for n, each in letters.items()} == {
        1: ("flaky", 5),
        2: ("/3s=", 1),
        3: ({}, 1),
    }
    runs.clear()
    service.world.redrive([letters[3].id])
    service.world.settle()
    assert [run.message.vars["kafkaOffset"] for run in runs] == [3]


def test_a_partition_waits_while_its_dead_letter_cannot_be_written(tmp_path):
    def refuse(call, proceed):
        if call.operation == "SendMessage":
            raise refused(call)
        return proceed()

    service, runs = load(tmp_path)
    with intercepting(refuse), pytest.raises(FlowError):
        deliver(service, "read", b"{", b"2")
    assert not runs


def test_a_batch_goes_on_without_its_unreadable_record(tmp_path):
    service, runs = load(tmp_path)
    deliver(service, "batches", b"1", b"{", b"2")
    assert [run.message.body for run in runs] == [[1, 2]]
    assert len(service.world.dead_letters()) == 1


WAITING_BATCH = """
connectors: [{name: k, type: kafka, settings: {brokers: ["b:1"]}}]
flows:
  - name: f
    source: {connector: k, settings: {topic: in, batch: {}}}
    process:
      - {type: log, message: '"began " + toJson(body)'}
      - {type: throttle, limit: 1, interval: 10m}
      - {type: log, message: '"ended " + toJson(body)'}
"""


@pytest.mark.parametrize(
    ("again", "lines"),
    [
        ((2, 3, 4), ["began [2,3]", "ended [2,3]", "began [4]", "ended [4]"]),
        ((2,), ["began [2,3]", "began [2]", "ended [2]"]),
    ],
)
def test_a_waiting_batch_that_comes_with_other_bounds_leaves_no_checkpoint(tmp_path, capsys, again, lines):
    service = flowless.load(write_service(tmp_path, WAITING_BATCH))
    host = service.world.host(service.function("f"))

    def call(first, *values):
        event = event_of(*(b"%d" % each for each in values))
        for record in event["records"]["in-0"]:
            record["offset"] += first
        try:
            host.call(event)
        except FlowError:
            return False
        return True

    def checkpoints():
        items = host.aws.client("dynamodb").scan(TableName=host.config["table"])["Items"]
        return [item for item in items if "resume" in item]

    assert call(0, 1)
    assert not call(1, 2, 3)
    assert len(checkpoints()) == 1
    assert any(call(1, *again) for _ in range(12))
    assert checkpoints() == []
    said = re.findall(r"(?:began|ended) \[[\d,]+\]", "".join(capsys.readouterr()))
    assert said == ["began [1]", "ended [1]", *lines]


def test_a_finished_batch_does_not_run_again_among_more_records(tmp_path):
    service, runs = load(tmp_path)
    deliver(service, "batches", b"1", b"2")
    deliver(service, "batches", b"1", b"2", b"{", b"3")
    deliver(service, "batches", b"1", b"2", b"{", b"3")
    assert [run.message.body for run in runs] == [[1, 2], [3]]
    assert len(service.world.dead_letters()) == 1


def test_a_suite_feeds_the_source_through_its_waits(tmp_path):
    flows = WAITING_BATCH.replace(", batch: {}", "")
    suite = """
    flow: f
    cases:
      - name: waits its turn
        steps:
          - message: {data: 1}
          - message: {data: 2, vars: {kafkaKey: é, kafkaHeaders: {h: v}}}
            expect: {body: 2, vars: {kafkaKey: é, kafkaHeaders: {h: v}, kafkaTopic: in}}
    """
    assert (
        "1 passed"
        in command("test", write_service(tmp_path, flows, **{"flows_test.yaml": suite})).ok().stdout
    )


def test_a_function_with_a_short_limit_takes_several_records(tmp_path):
    service, runs = load(tmp_path)
    service.world.on_run = lambda run: (runs.append(run), service.world.clock.advance(2))
    deliver(service, "brief", b"1", b"2", b"3")
    assert [run.message.body for run in runs] == [1, 2, 3]


def test_each_delivery_gets_further_however_long_the_done_records_take(tmp_path):
    def slowly(call, proceed):
        service.world.clock.advance(3)
        return proceed()

    service, runs = load(tmp_path)
    for _ in range(6):
        with intercepting(slowly), suppress(FlowError):
            deliver(service, "brief", b"1", b"2", b"3", b"4", b"5")
    assert [run.message.body for run in runs] == [1, 2, 3, 4, 5]


@pytest.mark.parametrize(("flow", "body"), [("read", "plain"), ("batches", ["plain"])])
def test_a_record_is_redriven_once_the_format_is_right(tmp_path, flow, body):
    service, runs = load(tmp_path)
    deliver(service, flow, b"plain")
    file = tmp_path / "flows.yaml"
    file.write_text(file.read_text().replace("topic: in,", "topic: in, format: text,"))
    service.world.replace([compile_service(tmp_path)])
    service.world.redrive()
    service.world.settle()
    assert [run.message.body for run in runs] == [body]


def test_binary_content_is_published_as_its_bytes(tmp_path, cluster):
    flows = f"""
connectors:
  - {{name: own, type: kafka, settings: {{brokers: ["{cluster.address}"], localBrokers: "{cluster.address}"}}}}
  - {{name: disk, type: file, settings: {{root: .}}}}
flows:
  - {{name: f, process: [{{type: file-read, connector: disk, path: body}}, {{type: kafka-publish, connector: own, topic: '"in"'}}]}}
"""
    (tmp_path / "a.png").write_bytes(b"\x89\xff")
    assert flowless.load(write_service(tmp_path, flows)).invoke("f", "a.png").status == "completed"
    assert [each.value() for each in published(cluster, 1)] == [b"\x89\xff"]


@pytest.mark.slow
def test_a_record_that_times_out_leaves_the_others_their_time(tmp_path):
    service, _ = load(tmp_path)
    host = service.world.host(service.function("write"))
    with ThreadPoolExecutor() as pool:
        runs = pool.map(lambda seconds: host.invocation(seconds).run(Message(host, 1)), (1, 1.5))
        assert ["no broker acknowledged" in run.error.text for run in runs] == [True, True]


@pytest.mark.slow
def test_an_unacknowledged_record_fails(tmp_path):
    service = flowless.load(write_service(tmp_path, FLOWS.replace("BROKER", f"127.0.0.1:{free_port()}")))
    result = service.invoke("write", 1, timeout=1)
    assert result.run.error.kind == "intermittent" and "no broker acknowledged" in result.error


def test_dev_consumes_what_is_published_and_commits_it(tmp_path, cluster):
    assert load(tmp_path, cluster.address)[0].invoke("write", 21).status == "completed"
    observer = Consumer({"bootstrap.servers": cluster.address, "group.id": "g"})
    partitions = [TopicPartition("in", n) for n in range(4)]
    (tmp_path / "flows.yaml").write_text(
        (tmp_path / "flows.yaml")
        .read_text()
        .replace("auth: {", f'localBrokers: "{cluster.address}", auth: {{')
    )
    with DevServer(tmp_path) as server:
        eventually(lambda: "got é 42" in server.log, 60)
        eventually(lambda: 1 in [each.offset for each in observer.committed(partitions, 5)], 20)
    observer.close()


def test_the_stack_is_valid_and_the_zip_publishes_across_freezes(tmp_path, cluster):
    folder, out = write_service(tmp_path / "s", FLOWS.replace("BROKER", cluster.address)), tmp_path / "out"
    cli("build", folder, "--out", out).ok()
    assert cfn_lint(json.loads((out / "template.json").read_text())) == []
    assert not [name for name in zipfile.ZipFile(out / "read.zip").namelist() if "confluent" in name]
    with LambdaFunction.from_build(out, "write", freeze=True) as function:
        assert not any(function.invoke({"n": n}).failed for n in range(2)), function.log
    records = [(each.key().decode(), each.value(), each.headers()) for each in published(cluster, 2)]
    assert records == [("é", b'{"n":%d}' % n, [("h", b"v")]) for n in range(2)]


def test_a_topic_that_lambda_cannot_read_is_refused(tmp_path):
    flows = FLOWS.replace("BROKER", "127.0.0.1:9092").replace("topic: in, groupId", "topic: t, groupId")
    assert "one character" in problems_of(write_service(tmp_path, flows))[0]


def test_a_null_value_is_a_tombstone_or_an_error(tmp_path, cluster):
    publish = """type: kafka-publish, connector: own, topic: '"in"', key: vars.key"""
    flows = f"""
connectors: [{{name: own, type: kafka, settings: {{brokers: ["b:1"], localBrokers: "{cluster.address}"}}}}]
flows:
  - {{name: plain, process: [{{{publish}}}]}}
  - {{name: always, process: [{{{publish}, tombstones: true}}]}}
  - {{name: never, process: [{{{publish}, tombstones: false}}]}}
"""
    service = flowless.load(write_service(tmp_path, flows))
    for flow, key, cause in (("plain", None, "needs a key"), ("never", "no", "tombstones: false")):
        error = service.invoke(flow, None, vars={"key": key}).run.error
        assert (error.kind, cause in error.text) == ("logical", True)
    for flow, key in (("plain", "a"), ("plain", ""), ("always", "b"), ("always", None)):
        assert service.invoke(flow, None, vars={"key": key}).status == "completed"
    records = {each.key(): each.value() for each in published(cluster, 4)}
    assert records == dict.fromkeys([b"a", b"", b"b", None])


@pytest.mark.parametrize(
    ("name", "more", "is_stopped"),
    [("f", "", False), ("g", "", True), ("g", ", groupId: OLD", False), ("g", ", groupId: afresh", False)],
)
def test_a_rename_that_would_forget_the_offsets_is_stopped(tmp_path, name, more, is_stopped):
    def template(name, more):
        text = f"""
        connectors: [{{name: k, type: kafka, settings: {{clusterArn: "arn:aws:kafka:us-east-1:111111111111:cluster/main/a-1"}}}}]
        flows: [{{name: {name}, source: {{type: kafka, settings: {{topic: clicks{more}}}}}, process: []}}]
        """
        return render(compile_service(write_service(tmp_path, text), purpose="build"))

    old = template("f", "")
    (group,) = re.findall(r'"ConsumerGroupId": "(.*?)"', json.dumps(old))
    losses = lost_by_sources(old, template(name, more.replace("OLD", group)))
    assert [f"groupId: {group}" in str(loss) for loss in losses] == [True] * is_stopped


def test_a_records_trace_goes_on_with_what_its_run_publishes(tmp_path, cluster):
    relay = """
  - name: relay
    source: {connector: own, settings: {topic: other}}
    process: [{type: flow-ref, flow: write}]
"""
    service = flowless.load(write_service(tmp_path, FLOWS.replace("BROKER", cluster.address) + relay))
    event, parent = event_of(b"1"), b"00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"
    event["records"]["in-0"][0]["headers"] = [{"traceparent": list(parent)}]
    service.world.host(service.function("relay")).call(event)
    assert [each.headers() for each in published(cluster, 1)] == [[("traceparent", parent), ("h", b"v")]]
