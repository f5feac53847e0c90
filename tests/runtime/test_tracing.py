"""One trace across HTTP, queues, topics, waits and rest calls."""

import json
import zipfile

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.aws_calls import recording
from tests.support.aws_stub import Stub
from tests.support.commands import command
from tests.support.flows import write_service
from tests.support.lambda_events import http_event, sqs_event, sqs_record
from tests.support.lambda_function import LambdaFunction
from tests.support.waiting import eventually

TRACE, CALLER = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
PARENT = f"00-{TRACE}-{CALLER}-01"
SERVICE = """
env: [{name: URL, default: "%s"}%s]
connectors: [{name: api, type: http-client, settings: {baseURL: "${URL}"}}]
flows:
  - name: front
    source: {type: http, settings: {path: /in%s}}
    process: [{type: queue-dispatch, name: hand-over, subject: '"work"'}]
  - name: worker
    source: {type: queue, settings: {subject: work, delivery: at-least-once}}
    process: [%s]
"""
CALL = "{type: rest, name: call, connector: api, path: /x}"
OTLP = ", {name: OTEL_EXPORTER_OTLP_ENDPOINT}, {name: OTEL_EXPORTER_OTLP_HEADERS}, {name: OTEL_TRACES_SAMPLER_ARG}"


@pytest.mark.parametrize("durable", ["", ", durable: true"])
def test_the_headers_cross_queues_waits_and_splits(make, durable):
    waiting = f"{{type: retry, initialDelay: 10m, maxDelay: 10m, process: [{CALL}]}}, {{type: split, items: '[1]'}}, {CALL.replace('call', 'last')}"
    with Stub(lambda _: (503 if len(api.requests) == 1 else 200, {}, "{}")) as api:
        world = make(SERVICE % (api.url, "", durable, waiting), frozen=True)
        headers = {"traceparent": PARENT, "tracestate": "ours=1"}
        world.host(world.function("front")).call(http_event("POST", "/in", "{}", headers=headers))
        world.settle()
    assert [(each.headers["traceparent"], each.headers["tracestate"]) for each in api.requests] == [
        (PARENT, "ours=1")
    ] * 3


@pytest.mark.parametrize(
    ("sent", "passed_on"),
    [
        (f"01-{TRACE}-{CALLER}-01-more", PARENT),
        (f"{PARENT}-more", None),
        (f"00-{'0' * 32}-{CALLER}-01", None),
        (f"ff-{TRACE}-{CALLER}-01", None),
        (f"{PARENT}\r\nx-other: 1", None),
        (PARENT.upper(), None),
    ],
)
def test_only_a_well_formed_parent_is_passed_on(make, sent, passed_on):
    with Stub(lambda _: (200, {}, "{}")) as api:
        world = make(SERVICE % (api.url, "", "", CALL))
        world.put(
            "worker", "{}", MessageAttributes={"traceparent": {"DataType": "String", "StringValue": sent}}
        )
        world.settle()
    assert [each.headers.get("traceparent") for each in api.requests] == [passed_on]


@pytest.mark.slow
def test_spans_form_one_trace_and_go_out_after_the_response(tmp_path):
    def answer(request):
        return 200, {}, json.dumps({"MessageId": "m"}) if "x-amz-target" in request.headers else ""

    def spans():
        exports = [
            ExportTraceServiceRequest.FromString(each.body)
            for each in stub.requests
            if each.path == "/v1/traces"
        ]
        return {span.name: span for each in exports for span in each.resource_spans[0].scope_spans[0].spans}

    blocks = f"{{type: fork, name: both, branches: [[{CALL}], [{{type: log}}]]}}, {{type: set-payload, name: broken, value: 'int(\"x\" + body.card)'}}"
    with Stub(answer) as stub:
        command(
            "build",
            write_service(tmp_path, SERVICE % (stub.url, OTLP, "", blocks)),
            "--out",
            tmp_path / "out",
        ).ok()
        env = {
            "AWS_ENDPOINT_URL": stub.url,
            "FLOWLESS_ACCOUNT": "111111111111",
            "OTEL_EXPORTER_OTLP_ENDPOINT": stub.url,
            "OTEL_EXPORTER_OTLP_HEADERS": "api-key=marker-91c2",
            "OTEL_TRACES_SAMPLER_ARG": "0",
        }
        with LambdaFunction.from_build(tmp_path / "out", "front", env, freeze=True) as front:
            invocation = front.invoke(
                http_event("POST", "/in", '{"card": "4111"}', headers={"traceparent": PARENT})
            )
            assert invocation.responded_at < invocation.extension_next_at - 0.02
            sent = json.loads(stub.requests[0].body)
            # Nothing has sampled this one, and the share is 0.
            front.invoke(http_event("POST", "/in", "{}"))
        attributes = {
            name: {"stringValue": it["StringValue"], "dataType": "String"}
            for name, it in sent["MessageAttributes"].items()
        }
        with LambdaFunction.from_build(tmp_path / "out", "worker", env, freeze=True) as worker:
            worker.invoke(sqs_event({**sqs_record(sent["MessageBody"]), "messageAttributes": attributes}))
        found = eventually(lambda: "worker" in spans() and spans())

    names = {span.span_id.hex(): name for name, span in found.items()} | {CALLER: "the caller"}
    assert {name: names[span.parent_span_id.hex()] for name, span in found.items()} == {
        "front": "the caller",
        "hand-over": "front",
        "worker": "front",
        "both": "worker",
        "call": "both",
        "log": "both",
        "broken": "worker",
    }
    assert {span.trace_id.hex() for span in found.values()} == {TRACE}
    assert {name for name, span in found.items() if span.status.code == 2} == {"worker", "broken"}
    (call,) = [each for each in stub.requests if each.path == "/x"]
    assert call.headers["traceparent"] == f"00-{TRACE}-{found['worker'].span_id.hex()}-01"
    exports = [each for each in stub.requests if each.path == "/v1/traces"]
    assert [each.headers["api-key"] for each in exports] == ["marker-91c2"] * 2
    assert "x4111" in worker.log and not any(b"x4111" in each.body for each in exports)
    assert not any(b'4111"' in each.body for each in exports) and "marker-91c2" not in front.log + worker.log


@pytest.mark.slow
def test_a_service_without_an_endpoint_bundles_none_of_it(tmp_path):
    command(
        "build",
        write_service(tmp_path, SERVICE % ("https://a.example", "", "", CALL)),
        "--out",
        tmp_path / "out",
    ).ok()
    names = zipfile.ZipFile(tmp_path / "out/front.zip").namelist()
    assert not [name for name in names if "tracing" in name or "otlp" in name or "opentelemetry" in name]


TRACED = {"traceparent": PARENT, "tracestate": "ours=1"}
RELAY = """
  - name: relay
    source: {type: sns, settings: {topic: news%s}}
    process: [%s]
"""
PUBLISH = "{type: sns-publish, topic: news, format: text, value: '\"plain\"'%s}"


def begin_trace(world):
    world.host(world.function("front")).call(http_event("POST", "/in", "{}", headers=TRACED))
    world.settle()


def traces_at(api):
    return [{name: each.headers.get(name) for name in TRACED} for each in api.requests]


def test_the_headers_cross_a_topic_and_its_dead_letters(world_of):
    with Stub(lambda _: (200, {}, "{}")) as api:
        sender = SERVICE % (api.url, "", "", PUBLISH % "")
        world = world_of(sender + RELAY % ("", CALL))
        begin_trace(world)
        world.redeploy(sender + RELAY % (", format: text", CALL))
        assert world.redrive() == 1
        world.settle()
    assert traces_at(api) == [TRACED]


@pytest.mark.parametrize(
    ("own", "added"),
    [
        ([f"a{n}" for n in range(8)], ["flowless.id", "traceparent"]),
        ([f"a{n}" for n in range(10)], []),
        (["traceparent"], ["flowless.id"]),
    ],
)
def test_a_publish_keeps_its_own_attributes_and_has_ten_at_most(make, own, added):
    attributes = f", attributes: {json.dumps(dict.fromkeys(own, '1'))}"
    with recording() as calls:
        begin_trace(make(SERVICE % ("https://a.example", "", "", PUBLISH % attributes)))
    [sent] = [each.params["MessageAttributes"] for each in calls if each.operation == "Publish"]
    assert list(sent) == own + added and all(sent[name]["StringValue"] == "1" for name in own)


def test_the_headers_cross_a_queue_that_is_given_by_its_arn(make):
    queues = "queues: [{subject: work, arn: 'arn:aws:sqs:eu-west-1:333333333333:legacy'}]"
    with Stub(lambda _: (200, {}, "{}")) as api:
        begin_trace(make(queues + SERVICE % (api.url, "", "", CALL)))
    assert traces_at(api) == [TRACED]


def test_the_headers_reach_the_compensation_of_a_callers_request(make):
    step = f"{{type: step, name: s, process: [{{type: log}}], compensate: [{CALL}]}}, {{type: fail}}, {{"
    with Stub(lambda _: (200, {}, "{}")) as api:
        flows = SERVICE % (api.url, "", "", "{type: log}")
        begin_trace(make(flows.replace("{type: queue-dispatch", f"{step}type: queue-dispatch")))
    assert traces_at(api) == [TRACED]
