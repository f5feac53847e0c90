"""An OpenAPI validator checks the document, and schemathesis holds `flowless dev` to it."""

import json
import subprocess
from typing import get_args

import pytest

from flowless.plugin.formats import Format
from tests.components.http.test_schema import LINE, ORDER
from tests.support.commands import command
from tests.support.dev_server import DevServer
from tests.support.flows import write_service
from tests.support.tools import venv
from tests.support.web import http_flow, write_flows

FLOWS = """
env: [{name: SECRET, default: c2VjcmV0}]
connectors: [{name: web, type: http, settings: {basePath: /v1}}]
flows:
  - name: place
    description: Place an order.
    source: {type: http, connector: web, settings: {path: "/shops/{shop}/orders", methods: [POST, PUT], schema: schemas/order.json}}
    process: [{type: set-variable, settings: {name: httpStatus, value: "201"}}]
  - name: search
    source: {type: http, connector: web, settings: {path: "/shops/{id}/orders", methods: [GET], headers: [X-Tenant]}}
    process: [{type: set-payload, value: "[vars.query.?q.orValue(''), vars.queryValues.?tag.orValue([])]"}]
  - name: reading
    source:
      type: http
      connector: web
      settings:
        path: /readings
        methods: [POST]
        durable: true
        schema: {type: object, required: [value], properties: {value: {$ref: "#/$defs/money"}}, $defs: {money: {type: integer}}}
    process: [{type: log, message: "'stored'"}]
  - name: hook
    source: {type: http, connector: web, settings: {path: "/hooks/{rest...}", methods: [POST]}}
    process:
      - {type: verify-webhook, provider: github, secret: env.SECRET}
      - {type: set-variable, settings: {name: httpStatus, value: body.status}}
  - name: worker
    source: {type: queue, settings: {subject: work}}
    process: [{type: log, message: "'done'"}]
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    # A generator spends its time on endless nesting, and its doubles are no multiples of a cent.
    order = {**ORDER, "properties": {key: ORDER["properties"][key] for key in ("id", "due", "lines")}}
    line = LINE.replace(", order: {$ref: ../order.json}", "").replace(
        "multipleOf: 0.01, maximum: 12345678901234567.89", "minimum: 0"
    )
    files = {
        "schemas/order.json": json.dumps(order),
        "schemas/parts/line.yaml": line.replace("([a-z]+)+", "[a-z]+"),
    }
    return write_service(tmp_path_factory.mktemp("shop"), FLOWS, **files)


@pytest.fixture(scope="module")
def tools():
    return venv("openapi", "schemathesis>=4,<5", "openapi-spec-validator>=0.7").parent


def test_the_document_says_what_each_route_takes_and_answers(folder):
    document = command("openapi", folder, "--server", "https://api.example/").ok().json()
    assert document["servers"] == [{"url": "https://api.example"}]
    operations = {
        each["operationId"]: (path, each)
        for path, item in document["paths"].items()
        for each in item.values()
    }
    assert {name: path for name, (path, _) in operations.items()} == {
        **dict.fromkeys(("place.post", "place.put", "search"), "/v1/shops/{shop}/orders"),
        "reading": "/v1/readings",
        "hook": "/v1/hooks/{rest}",
    }
    place, search, reading, hook = (
        operations[name][1] for name in ("place.post", "search", "reading", "hook")
    )
    assert [(each["in"], each["name"], each["schema"]["type"]) for each in search["parameters"]] == [
        ("path", "shop", "string"),
        ("query", "q", "string"),
        ("query", "tag", "array"),
        ("header", "X-Tenant", "string"),
    ]
    assert place["description"] == "Place an order."
    assert place["requestBody"]["content"]["application/json"]["schema"] == {
        "$ref": "#/components/schemas/order"
    }
    assert [
        {"201", "202", "401", "422", "default"} & set(each["responses"]) for each in (place, reading, hook)
    ] == [
        {"201", "422"},
        {"202", "422"},
        {"401", "default"},
    ]
    assert hook["security"] == [{"github": []}]
    schemas = document["components"]["schemas"]
    assert (schemas["money"]["type"], schemas["reading.money"]["type"]) == ("number", "integer")


def test_every_format_has_a_media_type(tmp_path):
    formats = get_args(get_args(get_args(Format)[0])[0])
    flows = [http_flow(name=name, path=f"/{name}", methods=["POST"], format=name) for name in formats]
    paths = command("openapi", write_flows(tmp_path, *flows)).ok().json()["paths"]
    assert len(paths) == len(formats)
    assert paths["/csv"]["post"]["requestBody"]["content"] == {"text/csv": {}}


@pytest.mark.slow
def test_a_validator_accepts_the_document(folder, tools, tmp_path):
    file = tmp_path / "openapi.json"
    file.write_text(command("openapi", folder).ok().stdout)
    done = subprocess.run([tools / "openapi-spec-validator", file], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.slow
def test_the_service_keeps_its_contract(folder, tools, tmp_path):
    (tmp_path / "openapi.json").write_text(command("openapi", folder).ok().stdout)
    options = ["--checks=all", "--phases=coverage,fuzzing", "--max-examples=15", "--seed=1", "--no-color"]
    with DevServer(folder) as server:
        run = [tools / "schemathesis", "run", "openapi.json", f"--url={server.url}", *options]
        done = subprocess.run(run, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, "Tested: 5" in done.stdout) == (0, True), done.stdout + done.stderr
