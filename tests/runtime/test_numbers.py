"""Any JSON number crosses each transport unchanged, and is a double in arithmetic."""

import json
from base64 import b64encode
from decimal import Decimal

import pytest
import yaml
from confluent_kafka import Consumer, TopicPartition

import flowless
from flowless.local.evaluate import evaluate
from flowless.runtime import direct
from flowless.runtime.values import from_json, to_json, to_text
from tests.support.aws_calls import recording
from tests.support.aws_stub import Stub
from tests.support.commands import command
from tests.support.flows import write_service
from tests.support.kafka import Cluster
from tests.support.lambda_events import http_event
from tests.support.lambda_function import LambdaFunction
from tests.support.numbers import TINY, array, doubles, exactly, numbers
from tests.support.postgres import Database
from tests.support.waiting_flows import retry, service, until_attempt, worlds  # noqa: F401
from tests.support.web import Api, client, http_flow, payload, rest, variable, write_flows

LONG, NEAR, WHOLE = "12345678901.123456789", "12345678901.123456788", "90071992547409931.00"
JSON = {"content-type": "application/json"}
SENT = array(numbers(1) + TINY)
EXPECTED = exactly(SENT)


def through(folder, *blocks, sent=SENT, **keys):
    response = Api(folder, http_flow(*blocks), **keys)("POST", "/f", sent.encode(), JSON)
    assert response.status == 200, response.body
    return exactly(response.body)


def result_of(expression, body=f'{{"x": {LONG}, "near": 12345678901.123456788, "id": {WHOLE}}}'):
    answer = evaluate(expression, from_json(body), {}, {})
    return to_json(answer["result"]) if answer["ok"] else answer["error"]


@pytest.mark.parametrize("seed", range(3))
def test_json_text_keeps_every_number(seed):
    sent = array(numbers(seed, 3000))
    assert exactly(to_json(from_json(sent))) == exactly(sent)


def test_what_the_last_release_wrote_is_written_again_as_it_was():
    """Ids and keys are hashed from this text."""
    for value in doubles(2, 3000):
        written = repr(int(value) if value.is_integer() and abs(value) < 1e21 else value)
        assert to_text(from_json(written)) == written
    for text, written in {
        "19.90": "19.9",
        "10.000000000000000000": "10",
        "1.5000000000000000000e0": "1.5",
    }.items():
        assert to_text(from_json(text)) == written


@pytest.mark.parametrize(
    "expression",
    [
        "body",
        "body.map(x, {'n': [x]}).map(x, x.n[0])",
        "body.map(x, [x, duration('1s')]).map(x, x[0])",
        "body.transformList(i, x, i >= 0 ? body[?i].orValue(0.5) : 1.5)",
        "body.filter(x, type(x) == double && x == x).map(x, math.greatest(x, x))",
        "fromJson(toJson(body))",
        "fromYaml(toYaml(body))",
        "body.map(x, fromJson(string(x)))",
        "body.map(x, fromJson('%s'.format([x])))",
        "body.map(x, fromJson(fromFormData(toFormData({'n': x})).n))",
    ],
)
def test_http_and_expressions_that_only_move_a_number(tmp_path, expression):
    assert through(tmp_path, variable("kept", expression), payload("vars.kept")) == EXPECTED


@pytest.mark.parametrize(
    "expression",
    [
        *(
            "X + 1",
            "1.5 - X",
            "X * X",
            "X / 3",
            "X / 0",
            "-X",
            "X % 2",
            "double(X)",
            "double(X) + X",
            "int(X)",
        ),
        *("math.abs(X)", "math.sign(X)", "math.round(X)", "math.floor(X)", "math.sqrt(X)", "math.isNaN(X)"),
        *("type(X)", "X > 1", "X <= 1.5", "X == 12345678901.123456789", "X != 'a'", "X in [1, X]", "X > 'a'"),
        *("X + 'a'", "size(X)", "[1, 2][X]", "{X: 1}", "timestamp(X)", "'%.2f %e'.format([X, X])", "uint(X)"),
        *("[X, 1, 2.5].sort().map(n, n + 0)", "size([X, X, 1].distinct())", "math.least(X, 1)", "X + true"),
    ],
)
def test_in_arithmetic_it_is_the_nearest_double(expression):
    expression, rounded = expression.replace("X", "body.x"), repr(float(LONG))
    got = result_of(expression).replace(LONG, rounded)
    assert got == result_of(expression, f'{{"x": {rounded}}}')


def test_long_numbers_that_share_a_double_stay_apart():
    assert (
        result_of("[body.x == body.near, body.near < body.x, body.x in [body.near]]") == "[false,true,false]"
    )
    assert result_of("size([body.x, body.near, body.x].distinct())") == "2"
    assert result_of("[body.id == 90071992547409931, body.id == 90071992547409936]") == "[true,false]"
    assert result_of("size([body.id, 90071992547409931].distinct())") == "1"
    assert result_of("[body.id, int(body.id), body.id % 10]") == f"[{WHOLE},90071992547409931,1]"
    assert result_of("'%.1f'.format([body.id])") == '"90071992547409931.0"'


def test_yaml_spellings():
    for text in (
        f"+{LONG}",
        f"00{LONG}",
        "-.12345678901234567891",
        "90071992547409931.",
        "9007199254740993.e1",
    ):
        assert exactly(result_of("fromYaml(body)", json.dumps(text))) == Decimal(text)
    assert yaml.load(json.loads(result_of("toYaml(body.x)")), yaml.BaseLoader) == LONG


def test_rest(tmp_path):
    seen = []

    def echo(request):
        seen.append(request)
        return 200, JSON, request.body

    with Stub(echo) as server:
        call = rest(method="POST", path="/", body="body", query={"n": "body[0]"}, headers={"x-n": "body[1]"})
        assert through(tmp_path, call, connectors=client(server.url)) == EXPECTED
    assert exactly(seen[0].body) == EXPECTED
    assert (seen[0].path, seen[0].headers["x-n"]) == (f"/?n={LONG}", WHOLE)


@pytest.mark.slow
def test_state_files_s3_and_python(tmp_path):
    where = {"Bucket": "'box'", "Key": "'k'"}
    steps = [
        [{"type": "object-write", "key": "'k'", "value": "body"}, {"type": "object-read", "key": "'k'"}],
        [
            {"type": "file-write", "connector": "d", "path": "'n.json'", "content": "body"},
            {"type": "file-read", "connector": "d", "path": "'n.json'"},
        ],
        [
            {
                "type": "aws-call",
                "service": "s3",
                "operation": "PutObject",
                "params": {**where, "Body": "body"},
            },
            {"type": "aws-call", "service": "s3", "operation": "GetObject", "params": where},
        ],
    ]
    blocks = [block for write, read in steps for block in (write, payload("null"), read)]
    blocks += [payload("fromJson(body.Body)"), {"type": "python", "function": "own.copied"}]
    keys = {
        "connectors": [{"name": "d", "type": "file", "settings": {"root": "s3://box-2/", "localRoot": "."}}],
        "service": {"name": "demo"},
        "files": {"own.py": "import copy\n\ndef copied(body):\n    return copy.deepcopy(body)\n"},
    }
    assert through(tmp_path, *blocks, **keys) == EXPECTED
    assert exactly((tmp_path / "n.json").read_text()) == EXPECTED


def test_queues_a_wait_a_split_and_a_dead_letter(world):
    waits = f"{{type: set-variable, settings: {{name: kept, value: body}}}}, {retry(until_attempt(2))}"
    joins = "{type: split, items: 'chunk(vars.kept, 50)'}, {type: aggregate}"
    sends = "{type: queue-dispatch, subject: \"'last'\"}"
    last = "- {name: last, source: {type: queue, settings: {subject: last}}, process: [%s]}"
    world = world(service(f"{waits}, {joins}, {sends}") + last % "{type: fail, message: \"'no'\"}")
    world.put("work", SENT)
    world.settle()
    (letter,) = world.dead_letters()
    world.redrive([letter.id])
    world.settle()
    bodies = [letter.body, *world.inputs_of("last")]
    assert [sum(exactly(to_json(body)), []) for body in bodies] == [EXPECTED] * 3  # noqa: RUF017


def test_keys_that_differ_only_past_a_double_are_two_keys(world):
    world = world(
        service("{type: dedupe, key: body.id, process: [{type: log, name: new, message: body.id}]}")
    )
    for id in (LONG, NEAR, LONG):
        world.put("work", f'{{"id": {id}}}')
    world.settle()
    assert sorted(str(body["id"]) for body in world.inputs_of("work")) == [NEAR, LONG, LONG]
    assert len(world.said("new")) == 2


def test_kafka(tmp_path):
    cluster = Cluster()
    settings = f"{{brokers: ['{cluster.address}'], tls: false, localBrokers: '{cluster.address}'}}"
    text = f"""
    aws: {{events: {{level: "off"}}, vpc: {{subnets: [subnet-0123abcd], securityGroups: [sg-0123abcd]}}}}
    connectors: [{{name: k, type: kafka, settings: {settings}}}]
    flows:
      - name: f
        source: {{connector: k, settings: {{topic: in}}}}
        process: [{{type: kafka-publish, connector: k, topic: "'out'", key: "body[0]"}}]
    """
    record = {"topic": "in", "partition": 0, "offset": 0, "timestamp": 1, "headers": []}
    with flowless.load(write_service(tmp_path, text)) as loaded:
        event = {"records": {"in-0": [{**record, "value": b64encode(SENT.encode()).decode()}]}}
        loaded.world.host(loaded.function("f")).call(event)
    consumer = Consumer({"bootstrap.servers": cluster.address, "group.id": "check"})
    consumer.assign([TopicPartition("out", n, 0) for n in range(4)])
    (published,) = consumer.consume(1, 10)
    consumer.close()
    assert (published.key().decode(), exactly(published.value())) == (LONG, EXPECTED)


def test_dynamodb(tmp_path):
    sent = array([*numbers(3, 40, most_digits=36, largest_exponent=60), NEAR])
    write = {"type": "dynamodb-write", "table": "rows", "key": ["id"], "items": "body.map(x, {'id': x})"}
    with recording() as calls:
        through(tmp_path, write, sent=sent, service={"name": "demo"})
    batches = [call.params["RequestItems"]["rows"] for call in calls if call.operation == "BatchWriteItem"]
    written = [Decimal(put["PutRequest"]["Item"]["id"]["N"]) for batch in batches for put in batch]
    assert sorted(written) == sorted(set(exactly(sent)))


def sql(query, *args, **settings):
    return {"type": "sql", "connector": "db", "query": query, "args": list(args), **settings}


def database(driver, dsn):
    return [{"name": "db", "type": "database", "settings": {"driver": driver, "dsn": dsn}}]


def test_postgres(tmp_path):
    db = Database()
    db.query("CREATE TABLE t (at SERIAL, n NUMERIC, j JSONB, a NUMERIC[])")
    insert = sql(
        "INSERT INTO t (n, j, a) VALUES ($1, $2, $3)", "row", "{'n': row}", "[row]", each="body", exec=True
    )
    rows = through(
        tmp_path, insert, sql("SELECT n, j, a FROM t ORDER BY at"), connectors=database("postgres", db.dsn())
    )
    assert rows == [{"n": n, "j": {"n": n}, "a": [n]} for n in EXPECTED]
    assert [n for (n,) in db.query("SELECT n FROM t ORDER BY at")] == EXPECTED


def test_sqlite_keeps_long_numbers_in_text_and_orders_them_as_numbers(tmp_path):
    blocks = [
        sql("CREATE TABLE t (n TEXT, id INTEGER)", exec=True, **{"as": "made"}),
        sql("INSERT INTO t VALUES (?, ?)", "body[0]", "body[1]", exec=True, **{"as": "put"}),
        sql("SELECT * FROM t WHERE n = ? AND id * 2 > ? AND id / 2 BETWEEN ? AND 1e18", *["body[0]"] * 3),
    ]
    rows = through(tmp_path, *blocks, connectors=database("sqlite", ":memory:"))
    assert rows == [{"n": LONG, "id": Decimal(WHOLE)}]


def test_the_commands_the_python_api_and_env(tmp_path):
    text = f"""
    env: [{{name: RATE, default: "{LONG}"}}]
    flows:
      - {{name: f, process: [{{type: set-payload, value: body}}]}}
      - {{name: rate, process: [{{type: set-payload, value: "${{RATE}}"}}]}}
    """
    folder = write_service(tmp_path, text)
    assert exactly(command("eval", "--expr", "body", "--data", SENT).ok().stdout)["result"] == EXPECTED
    assert (
        exactly(command("invoke", "--config", folder, "--flow", "f", "--data", SENT).ok().stdout)["body"]
        == EXPECTED
    )
    with flowless.load(folder) as loaded:
        assert [Decimal(str(n)) for n in loaded.invoke("f", EXPECTED).body] == EXPECTED
        assert str(loaded.invoke("rate").body) == LONG
        # Lambda's runtime reads a remote call's event, and writes its answer, with Python's defaults.
        event = json.loads(to_json(direct.with_text(direct.request(from_json(SENT), {}))))
        answer = json.dumps(loaded.world.host(loaded.function("f")).call(event))
        assert exactly(to_json(direct.from_text(from_json(answer))))["result"]["body"] == EXPECTED


def test_a_suite_sees_the_last_digit(tmp_path):
    folder = write_service(tmp_path, "flows: [{name: f, process: [{type: set-payload, value: body}]}]")
    suite = "flow: f\ncases: [{name: c, input: {data: %s}, expect: {body: %s}}]"
    (tmp_path / "flows_test.yaml").write_text(suite % (SENT.replace(",", ", "), SENT.replace(",", ", ")))
    command("test", folder).ok()
    (tmp_path / "flows_test.yaml").write_text(suite % (LONG, NEAR))
    failed = command("test", folder)
    assert failed.returncode == 1
    assert f"+ body: {LONG}" in failed.stdout


def test_a_message_of_the_last_release_sends_under_the_id_that_it_had(world):
    """That release rounded what it fetched, and hashed the id of a send from the content."""
    text = service("{type: set-payload, value: fromJson(body)}, {type: queue-dispatch, subject: \"'next'\"}")
    text += "- {name: next, source: {type: queue, settings: {subject: next}}, process: [{type: log}]}"
    ids = []
    for fetched in (f"[{LONG}, {WHOLE}]", "[12345678901.123457, 90071992547409936]"):
        made = world(text)
        content = {"body": fetched, "raw": False, "vars": {}}
        envelope = {"v": 1, "id": "a" * 32, "correlationID": "", "sys": {}, "message": content}
        made.put("work", envelope, MessageAttributes={"flowless": {"DataType": "String", "StringValue": "1"}})
        made.settle()
        ids += [run.event_id for run in made.runs_of("next")]
    assert len(ids) == 2
    assert ids[0] == ids[1]


def test_the_real_bundle(tmp_path):
    """One number alone comes first, since the writer looks for none while it believes that none exists."""
    command(
        "build",
        write_flows(tmp_path, http_flow(), aws={"events": {"level": "off"}}),
        "--out",
        tmp_path / "out",
    ).ok()
    with LambdaFunction.from_build(tmp_path / "out", "f", {}) as function:
        for sent in (LONG, "1.5", SENT):
            answer = function.invoke(http_event("POST", "/f", sent, headers=JSON)).response
            assert exactly(answer["body"]) == exactly(sent)
