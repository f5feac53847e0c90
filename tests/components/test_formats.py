"""`format` on the http, queue and kafka sources and on `rest`, and what it puts in a bundle."""

import gzip
import json
import zipfile

import pytest

import flowless
from flowless.compiler.compile import compile_service
from tests.components.kafka.test_kafka import deliver
from tests.runtime.formats.samples import workbook, zipped
from tests.support.aws_stub import Stub
from tests.support.commands import command
from tests.support.flows import problems_of
from tests.support.queue_world import QueueWorld
from tests.support.web import Api, client, http_flow, payload, rest, write_flows

ROWS = [{"a": "é", "b": "x"}]
TEXTS = [
    ({"format": "xml", "formatOptions": {"lists": ["b"]}}, "<a><b>é</b></a>", {"a": {"b": ["é"]}}),
    ({"format": "xml", "formatOptions": {"recordPath": "b"}}, "<a><b>é</b></a>", ["é"]),
    ({"format": "csv"}, "a;b\r\né;x\r\n", ROWS),
    ({"format": "jsonl"}, '1\n"é"\n', [1, "é"]),
    ({"format": "lines"}, "a\né", ["a", "é"]),
    ({"format": "text"}, "{é", "{é"),
    ({"format": "form"}, "a=%C3%A9&b=x", ROWS[0]),
]
CASES = [
    *((settings, text.encode(), body) for settings, text, body in TEXTS),
    ({"format": "xlsx"}, workbook([["a", "b"], ["é", "x"]]), ROWS),
    ({"format": "csv"}, zipped({"a.csv": "a,b\né,x"}), ROWS),
    ({"format": "json", "formatOptions": {"charset": "latin1"}}, gzip.compress(b'"\xe9"'), "é"),
]
EACH_CASE = pytest.mark.parametrize(("settings", "data", "body"), CASES, ids=range(len(CASES)))
KAFKA = [{"name": "k", "type": "kafka", "settings": {"brokers": ["127.0.0.1:9"], "tls": False}}]


def source(type, *process, **settings):
    return {
        "name": "f",
        "source": {"type": type, "settings": settings},
        "process": list(process) or [payload("body")],
    }


@EACH_CASE
def test_a_request(tmp_path, settings, data, body):
    assert json.loads(Api(tmp_path, http_flow(**settings))("POST", body=data).body) == body


@EACH_CASE
def test_an_answer(tmp_path, settings, data, body):
    with Stub(lambda request: (200, {"Content-Type": "text/html"}, data)) as stub:
        flow = {"name": "f", "process": [rest(**settings)]}
        assert (
            flowless.load(write_flows(tmp_path, flow, connectors=client(stub.url))).invoke("f").body == body
        )


@EACH_CASE
def test_a_kafka_record(tmp_path, settings, data, body):
    with flowless.load(
        write_flows(tmp_path, source("kafka", topic="in", **settings), connectors=KAFKA)
    ) as service:
        bodies = []
        service.world.on_run = lambda run: bodies.append(run.message.body)
        deliver(service, "f", data)
    assert bodies == [body]


@pytest.mark.parametrize(("settings", "text", "body"), TEXTS, ids=range(len(TEXTS)))
def test_an_outside_producers_message(tmp_path, settings, text, body):
    world = QueueWorld(write_flows(tmp_path, source("queue", subject="in", **settings)))
    world.put("f", text)
    world.settle()
    assert world.inputs_of("f") == [body]
    world.close()


def test_a_dead_letter_is_read_again_with_its_attributes_once_the_format_is_right(tmp_path):
    log = {"type": "log", "message": "toJson([body, vars])"}
    world = QueueWorld(write_flows(tmp_path, source("queue", log, subject="in")))
    attributes = {
        "tenant": {"DataType": "String", "StringValue": "acme"},
        "n": {"DataType": "Number.int", "StringValue": "7"},
        "raw": {"DataType": "Binary", "BinaryValue": b"\xff"},
        "Authorization": {"DataType": "String", "StringValue": "Bearer marker-5f1c9e"},
    }
    world.put("f", "plain text", MessageAttributes=attributes)
    world.settle()
    assert '"format"' in world.dead_letters()[0].error
    write_flows(tmp_path, source("queue", log, subject="in", format="text", attributesVar="sqs"))
    world.replace([compile_service(tmp_path)])
    logs = []
    world.write_log = logs.append
    world.redrive()
    world.settle()
    message = world.runs_of("f")[-1].message
    assert message.body == "plain text"
    assert message.vars == {
        "sqs": {"tenant": "acme", "n": 7, "raw": "/w==", "Authorization": "Bearer marker-5f1c9e"}
    }
    assert "acme" in str(logs) and "marker" not in str(logs)
    world.close()


@pytest.mark.parametrize(
    ("settings", "headers", "data", "body"),
    [
        ({}, {"Content-Type": "application/json", "Content-Encoding": "gzip"}, gzip.compress(b"[1]"), [1]),
        ({}, {"Content-Type": "application/json; charset=iso-8859-1"}, b'["\x80"]', ["€"]),
        ({}, {"Content-Type": "application/json"}, '["é"]'.encode("utf-16"), ["é"]),
        (
            {"format": "form"},
            {"Content-Type": "application/x-www-form-urlencoded; charset=windows-1252"},
            b"a=%80",
            {"a": "€"},
        ),
        (
            {"format": "xml"},
            {"Content-Type": "text/xml"},
            b"<?xml version='1.0' encoding='latin1'?><a>\xe9</a>",
            {"a": "é"},
        ),
        (
            {"format": "xlsx"},
            {"Content-Type": "multipart/form-data; boundary=b"},
            b'--b\r\nContent-Disposition: form-data; name="f"; filename="a.xlsx"\r\n\r\n'
            + CASES[7][1]
            + b"\r\n--b--\r\n",
            ROWS,
        ),
    ],
    ids=range(6),
)
def test_a_request_is_read_as_it_declares(tmp_path, settings, headers, data, body):
    assert json.loads(Api(tmp_path, http_flow(**settings))("POST", body=data, headers=headers).body) == body


@pytest.mark.parametrize("data", [b"a=%80", b"a=%E2%82%AC"])
def test_a_raw_form_is_read_in_the_charset_of_its_type(tmp_path, data):
    api = Api(tmp_path, http_flow(payload("fromFormData(body.rawData)"), rawBody=True))
    headers = {"Content-Type": "application/x-www-form-urlencoded; charset=windows-1252"}
    assert json.loads(api("POST", body=data, headers=headers).body) == {"a": "€"}


def test_raw_text_in_another_charset_leaves_as_it_came(tmp_path):
    api = Api(tmp_path, http_flow(rawBody=True))
    assert api("POST", body=b"\x80", headers={"Content-Type": "text/plain; charset=latin1"}).body == b"\x80"


@pytest.mark.parametrize(
    ("settings", "headers", "data", "status", "cause"),
    [
        ({"format": "xml"}, {}, b"<a>\n</b>", 400, "the body:2: this is not XML: mismatched tag"),
        ({"format": "text"}, {}, gzip.compress(bytes(9 << 20)), 413, "expands to more than 8,388,608"),
        ({}, {"Content-Encoding": "gzip"}, gzip.compress(bytes(2 << 20)), 413, "past the limit of 1,048,576"),
        ({}, {"Content-Encoding": "br"}, b"\x8b\x01", 400, "gzip and deflate can be read"),
    ],
    ids=range(4),
)
def test_a_request_that_does_not_fit_is_refused(tmp_path, settings, headers, data, status, cause):
    response = Api(tmp_path, http_flow(**settings))("POST", body=data, headers=headers)
    assert response.status == status and cause in dict(response.headers)["x-error-cause"]


def test_only_a_successful_answer_must_fit(tmp_path):
    answers = iter([(202, {}, b""), (404, {}, b"None"), (200, {}, b"<a>"), (200, {}, b"{}")])
    with Stub(lambda request: next(answers)) as stub:
        flow = {"name": "f", "process": [rest(format="xml", failOnError=False)]}
        service = flowless.load(write_flows(tmp_path, flow, connectors=client(stub.url)))
        empty, missing, short, wrong = (service.invoke("f") for _ in range(4))
    assert (empty.error, empty.body, missing.body["rawData"]) == (None, None, "None")
    assert (short.run.error.kind, wrong.run.error.kind) == ("intermittent", "logical")


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ({"format": "csv", "formatOptions": {"sheet": "a"}}, '"sheet" needs format: xlsx'),
        ({"formatOptions": {"lists": ["a"]}}, '"formatOptions" needs a "format"'),
        ({"format": "xml", "formatOptions": {"recordPath": "//a[1]"}}, "the names of elements"),
        ({"format": "csv", "formatOptions": {"charset": "ansi-ish"}}, "is not a charset"),
        ({"format": "xml", "rawBody": True}, 'cannot go with "rawBody"'),
    ],
)
def test_settings_that_do_not_go_together_are_reported(tmp_path, settings, problem):
    assert problem in str(problems_of(write_flows(tmp_path, http_flow(**settings))))


@pytest.mark.slow
def test_a_bundle_holds_only_its_own_codec(tmp_path):
    marks = {"csv": "csv_rows.py", "xml": "xml_values.py", "xlsx": "openpyxl/"}
    flows = [http_flow(name=name, path=f"/{name}", format=name) for name in marks]
    drop = source("file", format="csv", pattern="in/*", moveTo="done") | {"name": "drop"}
    queue = source("queue", subject="in", format="text", attributesVar="sqs") | {"name": "queue"}
    flows += [drop, queue]
    files = [{"name": "files", "type": "file", "settings": {"root": "s3://box"}}]
    command(
        "build",
        write_flows(tmp_path / "service", http_flow(name="plain"), *flows, connectors=files),
        "--out",
        tmp_path,
    ).ok()
    for flow in ("plain", *marks):
        names = " ".join(zipfile.ZipFile(tmp_path / f"{flow}.zip").namelist())
        assert [name for name, mark in marks.items() if mark in names] == [flow] * (flow in marks)
