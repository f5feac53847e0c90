"""Any bytes cross each transport unchanged, and any text stays one SQL argument."""

import email
import random
import sqlite3
from base64 import b64encode

import pytest

import flowless
from tests.components.kafka.test_kafka import published
from tests.support.aws_calls import recording
from tests.support.aws_stub import Stub
from tests.support.kafka import Cluster
from tests.support.postgres import Database
from tests.support.texts import texts
from tests.support.waiting_flows import retry, service, until_attempt
from tests.support.waiting_flows import worlds as worlds
from tests.support.web import OK, Api, client, http_flow, payload, rest, variable, write_flows

_random = random.Random(14)
BLOBS = [
    b"",
    b"plain",
    b"aGk=",
    b'{"a": 1.0}',
    *(_random.randbytes(_random.randrange(200)) for _ in range(8)),
]
DECODED = "base64.decode(body.data)"
# Each is the blocks that come first, and the expression that then gives the bytes.
WAYS = {
    "expression": ([], DECODED),
    "optional": ([], 'body.?data.optMap(text, base64.decode(text)).orValue(b"")'),
    "branch": ([], f'has(body.data) ? {DECODED} : dyn({{"a": 1}})'),
    "body": ([payload(DECODED)], "body"),
    "variable": ([variable("a", DECODED), variable("b", "vars.a"), payload("1")], "vars.b"),
    "saved body": ([payload(DECODED), variable("a", "body"), payload("1"), payload("vars.a")], "body"),
    "enrich": ([{"type": "enrich", "body": [payload(DECODED)], "setVars": {"a": "body"}}], "vars.a"),
    "transform": ([{"type": "multi-transform", "transforms": [{"setBody": DECODED}]}], "body"),
}
EACH_WAY = pytest.mark.parametrize(("before", "value"), WAYS.values(), ids=WAYS)
FOLDER = [{"name": "disk", "type": "file", "settings": {"root": "./files"}}]


def given(data):
    return {"data": b64encode(data).decode()}


def load(folder, *blocks, **keys):
    return flowless.load(write_flows(folder, {"name": "f", "process": blocks}, **keys))


def s3(operation, **params):
    params = {"Bucket": '"box"', "Key": '"key"', **params}
    return {"type": "aws-call", "service": "s3", "operation": operation, "params": params, "as": "s3"}


@pytest.fixture
def stub():
    with Stub(lambda request: OK) as server:
        yield server


@EACH_WAY
@pytest.mark.slow
def test_bytes_reach_a_file_s3_an_api_and_the_caller(tmp_path, stub, before, value):
    write = {"type": "file-write", "connector": "disk", "path": '"out.bin"', "content": value}
    send = {"type": "enrich", "body": [rest(method="PUT", body=value)]}
    flow = http_flow(*before, write, s3("PutObject", Body=value), send, payload(value))
    api = Api(tmp_path, flow, connectors=FOLDER + client(stub.url))
    for data in BLOBS:
        response = api("POST", "/f", given(data))
        stored = api.world.aws.client("s3").get_object(Bucket="box", Key="key")["Body"].read()
        written = (tmp_path / "files/out.bin").read_bytes()
        assert [written, stored, stub.requests[-1].body, response.body] == [data] * 4
    assert (
        stub.requests[0].headers["content-type"]
        == response.header("content-type")
        == "application/octet-stream"
    )


def test_bytes_reach_a_nested_blob_and_are_base64_anywhere_else(tmp_path):
    attributes = f'{{"b": {{"DataType": "Binary", "BinaryValue": {DECODED}}}}}'
    call = {"type": "aws-call", "service": "sqs"}
    params = {"QueueUrl": "vars.q.QueueUrl", "MessageBody": DECODED, "MessageAttributes": attributes}
    flow = load(
        tmp_path,
        {**call, "operation": "CreateQueue", "params": {"QueueName": '"q"'}, "as": "q"},
        {**call, "operation": "SendMessage", "params": params, "as": "sent"},
        s3("PutObject", Body=f'{{"inner": {DECODED}}}'),
        s3("GetObject"),
        variable("bytes", DECODED),
        payload(f"[{DECODED}, vars.bytes, vars.s3.Body, vars.map(name, name).sort()]"),
    )
    with recording() as calls:
        result = flow.invoke("f", given(b"\xff\0"))
    assert result.body == ["/wA=", "/wA=", '{"inner":"/wA="}', ["bytes", "q", "s3", "sent"]]
    [sent] = [call.params for call in calls if call.operation == "SendMessage"]
    assert (sent["MessageBody"], sent["MessageAttributes"]["b"]["BinaryValue"]) == ("/wA=", b"\xff\0")


@pytest.mark.parametrize("way", ["expression", "body", "variable"])
def test_bytes_reach_kafka(tmp_path, way):
    (before, value), cluster = WAYS[way], Cluster()
    settings = {"brokers": ["b:1"], "localBrokers": cluster.address}
    block = {"type": "kafka-publish", "connector": "k", "topic": '"in"', "headers": {"h": value}}
    connectors = [{"name": "k", "type": "kafka", "settings": settings}]
    flow = load(tmp_path, *before, {**block, "key": value, "value": value}, connectors=connectors)
    assert [flow.invoke("f", given(data)).error for data in BLOBS[1:]] == [None] * len(BLOBS[1:])
    records = [(each.key(), each.value(), each.headers()) for each in published(cluster, len(BLOBS[1:]))]
    assert sorted(records) == sorted((data, data, [("h", data)]) for data in BLOBS[1:])


@pytest.fixture(scope="module")
def postgres():
    return Database()


@pytest.fixture(params=["postgres", "sqlite"])
def table(request, tmp_path):
    """A connector to a database with an empty table, and a function that reads it without flowless."""
    create, select = "CREATE TABLE t (data {}, note TEXT)", "SELECT data, note FROM t"
    if request.param == "postgres":
        database = request.getfixturevalue("postgres")
        database.query("DROP TABLE IF EXISTS t")
        database.query(create.format("bytea"))
        dsn, query = database.dsn(), database.query
    else:
        dsn = str(tmp_path / "t.db")
        connection = sqlite3.connect(dsn, isolation_level=None)
        request.addfinalizer(connection.close)
        connection.execute(create.format("BLOB"))
        query = connection.execute
    connectors = [{"name": "db", "type": "database", "settings": {"driver": request.param, "dsn": dsn}}]
    return connectors, lambda: list(query(select))


@pytest.mark.parametrize("way", ["expression", "body", "variable"])
@pytest.mark.slow
def test_bytes_and_any_text_reach_sql(tmp_path, table, way):
    (before, value), (connectors, rows) = WAYS[way], table
    insert = {"type": "sql", "connector": "db", "query": "INSERT INTO t VALUES ($1, $2)", "exec": True}
    flow = load(tmp_path, *before, {**insert, "args": [value, "vars.note"]}, connectors=connectors)
    expected = [(BLOBS[index % len(BLOBS)], text) for index, text in enumerate(texts(way, 30))]
    for data, text in expected:
        assert flow.invoke("f", given(data), {"note": text}).error is None
    assert rows() == expected


def test_postgres_gives_bytes_and_content_the_form_of_their_parameter(tmp_path, postgres):
    query = "SELECT decode($1, 'base64') AS old, $2::bytea[] AS many, $3::text AS text, $4::jsonb AS kept"
    args = [r'b"\xff"', r'[b"\xff", b""]', "body", "body"]
    connectors = [
        {"name": "db", "type": "database", "settings": {"driver": "postgres", "dsn": postgres.dsn()}}
    ]
    flow = load(
        tmp_path, {"type": "sql", "connector": "db", "query": query, "args": args}, connectors=connectors
    )
    kept = {"contentType": "text/xml", "rawData": "<a/>"}
    assert flow.invoke("f", "<a/>", content_type="text/xml").body == [
        {"old": "/w==", "many": ["/w==", ""], "text": "<a/>", "kept": kept}
    ]


@pytest.mark.parametrize(
    ("name", "data", "charset", "sent_type"),
    [
        ("a.xml", "<a>ö</a>\r\n".encode(), "", "application/xml"),
        ("a.csv", "ö;b\r\n".encode("utf-8-sig"), "", "text/csv"),
        ("a.csv", "ö\tb".encode("utf-16"), "", "text/csv"),
        ("a.csv", "€,b".encode("cp1252"), "windows-1252", "text/csv; charset=windows-1252"),
        ("a.txt", b"\x87\x90", "cp932", "text/plain; charset=cp932"),
        ("a.pdf", b"%PDF\xff", "", "application/pdf"),
    ],
)
@pytest.mark.parametrize("held", ["", "doc"])
def test_a_file_that_passes_through_leaves_as_it_came(tmp_path, stub, name, data, charset, sent_type, held):
    value = f"vars.{held}" if held else "body"
    parts = f'multipart().addPart("f", {{"filename": "f", "data": {value}}})'
    flow = http_flow(
        {"type": "file-read", "connector": "disk", "path": f'"{name}"', "charset": charset, "as": held},
        {"type": "enrich", "body": [rest(method="POST", body=value)]},
        {"type": "enrich", "body": [rest(method="POST", body=parts, bodyType="multipart")]},
        {"type": "file-write", "connector": "disk", "path": '"copy"', "content": value},
        s3("PutObject", Body=value),
        payload(value),
    )
    (tmp_path / "files").mkdir()
    (tmp_path / "files" / name).write_bytes(data)
    api = Api(tmp_path, flow, connectors=FOLDER + client(stub.url))
    response, (plain, form) = api(), stub.requests
    stored = api.world.aws.client("s3").get_object(Bucket="box", Key="key")
    head = f"Content-Type: {form.headers['content-type']}\r\n\r\n".encode()
    [part] = email.message_from_bytes(head + form.body).get_payload()
    assert [
        (response.body, response.header("content-type")),
        (plain.body, plain.headers["content-type"]),
        (part.get_payload(decode=True), part["content-type"]),
        (stored["Body"].read(), stored["ContentType"]),
    ] == [(data, sent_type)] * 4
    assert (tmp_path / "files/copy").read_bytes() == data


def test_an_answer_in_another_charset_is_passed_on_as_it_came(tmp_path):
    label, data = "text/xml; charset=ISO-8859-1", b'<?xml version="1.0" encoding="ISO-8859-1"?><a>\xf6</a>'
    with Stub(lambda request: (200, {"Content-Type": label}, data)) as stub:
        response = Api(tmp_path, http_flow(rest()), connectors=client(stub.url))()
    assert (response.body, response.header("content-type")) == (data, label)


def test_json_that_looks_like_content_stays_json(tmp_path):
    page = payload('"<p>"', rawBody=True, contentType="text/html")
    # The variable held real content first.
    blocks = [variable("sent", "body"), page, variable("a", "body"), variable("a", "vars.sent")]
    api = Api(tmp_path, http_flow(*blocks, payload("1"), payload("vars.a")))
    for data in ("<script>", "<p>"):
        sent = {"contentType": "text/html", "rawData": data, "more": 1}
        response = api("POST", "/f", sent)
        assert (response.json(), response.header("content-type")) == (sent, "application/json")


def test_text_that_equals_a_variables_base64_stays_text(tmp_path):
    flow = load(tmp_path, variable("a", DECODED), payload("body.data"))
    assert flow.invoke("f", given(b"\xff\0")).body == "/wA="


def test_sealed_bytes_in_the_body_can_be_opened(tmp_path):
    key = '"0123456789abcdef"'
    flow = load(tmp_path, payload(f"toAes(body, {key})"), payload(f"string(fromAes(body, {key}))"))
    assert flow.invoke("f", "secret").body == "secret"


def test_a_variable_keeps_its_bytes_across_a_wait_and_a_dead_letter(world, stub):
    def flows(last):
        keep = f"{{type: set-variable, settings: {{name: pdf, value: '{DECODED}'}}}}"
        top = f"connectors: [{{name: api, type: http-client, settings: {{baseURL: '{stub.url}'}}}}]"
        return service(f"{keep}, {retry(until_attempt(2))}, {last}", top=top)

    app = world(flows("{type: fail}"), given(b"\xff\0"))
    app.settle()
    app.redeploy(flows("{type: rest, connector: api, method: PUT, body: vars.pdf}"))
    app.redrive()
    app.settle()
    assert [request.body for request in stub.requests] == [b"\xff\0"]


def test_binary_content_is_not_split_as_its_base64(tmp_path):
    flow = load(tmp_path, payload(DECODED), {"type": "split", "mode": "lines"}, {"type": "log"})
    assert [run.body for run in flow.invoke("f", given(b"a\nb")).runs] == ["a", "b"]
    assert "is binary content" in flow.invoke("f", given(b"\xff")).error
