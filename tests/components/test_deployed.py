"""Every connector in one service: as zips under AWS's runtime client, and as a stack on the emulator."""

import json
import sqlite3
import zipfile

import pytest

from tests.support.cfn import cfn_lint
from tests.support.cli import cli
from tests.support.environment import ACCOUNT
from tests.support.flows import write_service
from tests.support.lambda_events import http_event
from tests.support.lambda_function import LambdaFunction
from tests.support.postgres import Database
from tests.support.waiting import eventually

FLOWS = """
service: {name: connectors}
aws: {events: {level: "off"}}
connectors:
  - {name: files, type: file, settings: {root: "s3://drop-{account}/data"}}
  - {name: rates, type: database, settings: {driver: sqlite, dsn: rates.db}}
flows:
  - name: code
    source: {type: http, settings: {path: /code}}
    process:
      - {type: sql, connector: rates, query: "SELECT rate FROM rates WHERE name = $1", args: [body], single: true}
      - {type: python, function: handler.run, include: [data]}
  - name: load
    source: {type: file, settings: {pattern: in/*.csv, format: csv, batchSize: 2}}
    process:
      - {type: dynamodb-write, table: people}
      - {type: file-write, connector: files, path: '"out/" + string(vars.fileLine) + ".json"'}
  - name: look
    source: {type: http, settings: {path: /look}}
    process:
      - {type: aws-call, service: dynamodb, operation: Scan, params: {TableName: '"people"'}, as: scan}
      - {type: file-read, connector: files, path: '"out/4.json"'}
      - {type: set-payload, value: '[vars.scan.Count, body]'}
"""
POSTGRES = """
env: [{name: DSN, required: true}]
aws: {events: {level: "off"}}
connectors: [{name: db, type: database, settings: {driver: postgres, dsn: "${DSN}"}}]
flows:
  - name: add
    source: {type: http, settings: {path: /add}}
    process: [{type: sql, connector: db, query: "INSERT INTO t VALUES (?) RETURNING n", args: [body]}]
  - {name: plain, process: [{type: log}]}
"""
FILES = {
    "handler.py": "from lib.units import UNIT\ndef run(body): return f'{body[\"rate\"]} {UNIT}'",
    "lib/units.py": "from pathlib import Path\nUNIT = (Path(__file__).parent.parent / 'data/unit.txt').read_text()",
    "data/unit.txt": "percent",
    ".env": "OTHER=secret",
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = write_service(tmp_path_factory.mktemp("connectors"), FLOWS, **FILES)
    script = "CREATE TABLE rates (name, rate); INSERT INTO rates VALUES ('vat', 19)"
    sqlite3.connect(folder / "rates.db").executescript(script).connection.close()
    return folder


def test_project_code_and_data_run_from_the_zip(folder, tmp_path):
    cli("build", folder, "--out", tmp_path).ok()
    assert cfn_lint([tmp_path / "template.json"]) == []
    names = zipfile.ZipFile(tmp_path / "code.zip").namelist()
    assert not [
        name
        for name in names
        if "psycopg" in name or "postgres" in name or ".env" in name or "compiler" in name
    ]
    with LambdaFunction.from_build(tmp_path, "code") as function:
        assert function.invoke(http_event("POST", "/code", '"vat"')).response["body"] == '"19 percent"'


def test_a_frozen_function_whose_connection_died_writes_once(tmp_path):
    db = Database()
    db.query("CREATE TABLE t (n INT)")
    cli("build", write_service(tmp_path / "service", POSTGRES), "--out", tmp_path).ok()
    assert not [
        name
        for name in zipfile.ZipFile(tmp_path / "plain.zip").namelist()
        if "psycopg" in name or "/data/" in name
    ]
    with LambdaFunction.from_build(tmp_path, "add", {"DSN": db.dsn()}, freeze=True) as function:
        for number in (1, 2):
            response = function.invoke(http_event("POST", "/add", str(number))).response
            assert json.loads(response["body"]) == [{"n": number}], function.log
            db.drop_connections()
    assert db.query("SELECT n FROM t") == [(1,), (2,)]


def test_an_upload_reaches_a_deployed_flow(folder, ministack):
    s3, bucket = ministack.client("s3"), f"drop-{ACCOUNT}"
    s3.create_bucket(Bucket=bucket)
    ministack.client("dynamodb").create_table(
        TableName="people",
        BillingMode="PAY_PER_REQUEST",
        KeySchema=[{"AttributeName": "name", "KeyType": "HASH"}],
        AttributeDefinitions=[{"AttributeName": "name", "AttributeType": "S"}],
    )
    refused = cli("deploy", folder, "--yes", env=ministack.env())
    assert (refused.returncode, "does not send its events to EventBridge" in refused.stderr) == (1, True)

    s3.put_bucket_notification_configuration(
        Bucket=bucket, NotificationConfiguration={"EventBridgeConfiguration": {}}
    )
    stack = cli("deploy", folder, "--yes", "--json", env=ministack.env()).ok().json()
    s3.put_object(
        Bucket=bucket, Key="data/in/new people.csv", Body="name\r\nAl\r\nBo\r\nZoë\r\n".encode("utf-8-sig")
    )
    eventually(lambda: s3.list_objects_v2(Bucket=bucket, Prefix="data/out/")["KeyCount"] == 2, 60)
    assert ministack.http(stack["apiId"], "GET", "/look").json() == [3, [{"name": "Zoë"}]]
