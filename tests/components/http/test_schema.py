"""`schema`, on a route and on `validate`."""

import json
import random

import jsonschema
import pytest

from flowless.compiler.compile import compile_service
from tests.support.aws_stub import Stub
from tests.support.flows import problems_of
from tests.support.web import Api, http_flow, payload, write_flows

ORDER = {
    "$id": "https://shop.example/order.json",
    "type": "object",
    "required": ["id", "lines"],
    "additionalProperties": False,
    "properties": {
        "id": {"type": "integer"},
        "due": {"type": "string", "format": "date"},
        "lines": {"type": "array", "items": {"$ref": "parts/line.yaml"}},
        "parent": {"$ref": "#"},
        "$ref": {"const": {"$ref": "text"}},
    },
}
LINE = """
type: object
required: [sku]
properties: {sku: {$ref: "#code"}, price: {$ref: "#/$defs/money"}, order: {$ref: ../order.json}}
$defs:
  money: {type: number, multipleOf: 0.01, maximum: 12345678901234567.89}
  sku: {$anchor: code, type: string, pattern: "^([a-z]+)+$"}
"""
FILES = {"schemas/order.json": json.dumps(ORDER), "schemas/parts/line.yaml": LINE}
PATH = "schemas/order.json"


def paths(answer):
    return answer.status, sorted(fault["path"] for fault in answer.json()["faults"])


@pytest.fixture(params=["source", "block"])
def api(request, tmp_path):
    on_source = request.param == "source"
    flow = http_flow(schema=PATH) if on_source else http_flow({"type": "validate", "schema": PATH})
    return Api(tmp_path, flow, files=FILES)


def test_each_fault_has_its_path_and_no_value(api):
    lines = [{"sku": "a", "price": 19.99}, {"price": 0.001}, {"sku": "a" * 50 + "hunter2"}]
    answer = api(
        "POST", body={"due": "2027-02-30", "lines": lines, "a/b~": 1, "parent": {"id": 1.5, "lines": []}}
    )
    expected = ["/a~1b~0", "/due", "/id", "/lines/1/price", "/lines/1/sku", "/lines/2/sku", "/parent/id"]
    assert paths(answer) == (422, expected)
    assert "/id: it is required" in answer.json()["messages"]
    assert "hunter2" not in f"{answer.body}{api.logs}"
    good = {"id": 10**30, "lines": lines[:1], "$ref": {"$ref": "text"}}
    assert api("POST", body=good).json() == good


def test_a_long_number_is_checked_by_its_digits(api):
    body = b'{"id": 1, "lines": [{"sku": "a", "price": 12345678901234567.%d}]}'
    assert [api("POST", body=body % cents).status for cents in (89, 91)] == [200, 422]


def test_a_body_full_of_faults_gets_a_short_answer(api):
    for count, reported in ((500, 100), (300_000, 1)):
        body = b'{"id":1,"lines":[' + b"{}," * count + b"{}]}"
        assert len(api("POST", body=body).json()["faults"]) == reported


def test_no_request_gets_around_the_schema(tmp_path):
    listed = http_flow(name="g", path="/g", methods=["GET", "POST"], schema=PATH, durable=True)
    api = Api(tmp_path, http_flow(schema={"type": "object"}), listed, files=FILES)
    upload = b'--b\r\nContent-Disposition: form-data; name="a"\r\n\r\n1\r\n--b--\r\n'
    assert paths(api("POST", body=upload, headers={"Content-Type": "multipart/form-data; boundary=b"})) == (
        422,
        [""],
    )
    assert [api("GET").status, api("POST", "/g").status, api("GET", "/g", {}).status] == [422, 422, 422]
    assert api("GET", "/g").status == 202


def test_a_schema_checks_what_a_format_reads(tmp_path):
    api = Api(
        tmp_path, http_flow(format="csv", schema={"items": {"properties": {"qty": {"pattern": "^\\d+$"}}}})
    )
    assert paths(api("POST", body=b"sku,qty\r\na,1\r\nb,some\r\n")) == (422, ["/1/qty"])


def test_rules_see_only_a_body_that_fits(tmp_path):
    rules = [{"expr": "body.n > 1", "message": "too few"}]
    block = {
        "type": "validate",
        "schema": {"required": ["n"]},
        "rules": rules,
        "onReject": [payload("vars.validationErrors")],
    }
    api = Api(tmp_path, http_flow(block))
    assert [api("POST", body=body).json() for body in ({}, {"n": 1}, {"n": 2})] == [
        ["/n: it is required"],
        ["too few"],
        {"n": 2},
    ]


@pytest.mark.parametrize(
    "draft", [jsonschema.Draft4Validator, jsonschema.Draft7Validator, jsonschema.Draft202012Validator]
)
def test_verdicts_agree_with_another_validator(tmp_path, draft):
    pair = [{"$ref": "#/definitions/a%20b", "minimum": 2}, {"type": "string"}]
    schema = {
        "$schema": draft.META_SCHEMA["$schema"],
        "definitions": {"a b": {"type": "integer"}},
        "prefixItems" if draft is jsonschema.Draft202012Validator else "items": pair,
        "properties": {"id": {"$ref": "#"}, "definitions": {"not": {"$ref": "#/properties/id"}}},
        "additionalProperties": False,
    }
    rng, api = random.Random(2), Api(tmp_path, http_flow(schema=schema))

    def value(depth=2):
        nested = (
            [[value(depth - 1), value(depth - 1)], {rng.choice(["id", "definitions", "x"]): value(depth - 1)}]
            if depth
            else []
        )
        return rng.choice([1, 2, "a", *nested * 3])

    bodies = [value() for _ in range(200)]
    assert [api("POST", body=body).status == 200 for body in bodies] == list(
        map(draft(schema).is_valid, bodies)
    )


@pytest.mark.parametrize(
    ("schema", "files", "problem"),
    [
        ("gone.json", {}, 'there is no file "gone.json"'),
        ("../outside.json", {}, "is outside the service's folder"),
        ({"$ref": "file:///outside.json"}, {}, "is not in the service's folder"),
        ("s.json", {"s.json": '{\n"type": }'}, "2:9: this is not JSON"),
        ("s.json", {"s.json": "[]"}, "must be a map"),
        ("s/s.yaml", {"s/s.yaml": "a: [\n"}, "2:1: "),
        (5, {}, "must be a map"),
        ({"properties": {"a": {"type": "strng"}}}, {}, "at /properties/a/type"),
        ({"$ref": "#/$defs/gone"}, {}, '"#/$defs/gone" leads nowhere'),
        ({"$ref": "#/title", "title": "x"}, {}, "is not a JSON Schema"),
        ({"pattern": "("}, {}, "regex"),
        ({"$schema": "https://shop.example/mine"}, {}, 'unknown "$schema"'),
        ({"$dynamicRef": "#x"}, {}, "not supported"),
    ],
)
def test_a_schema_that_cannot_be_used_is_reported(tmp_path, schema, files, problem):
    (found,) = problems_of(write_flows(tmp_path, http_flow(schema=schema), files=files))
    assert problem in found


def test_a_remote_reference_is_not_fetched(tmp_path):
    asked = []
    with Stub(lambda request: asked.append(request) or (200, {}, "{}")) as server:
        (found,) = problems_of(write_flows(tmp_path, http_flow(schema={"$ref": f"{server.url}/s.json"})))
    assert ("no schema is fetched" in found, asked) == (True, [])


def test_a_misspelt_keyword_gets_a_warning(tmp_path):
    schema = {"requried": ["a"], "x-internal": 1, "minProperties": 1, "properties": {"typ": {"title": "x"}}}
    (notice,) = compile_service(write_flows(tmp_path, http_flow(schema=schema))).notices
    assert 'did you mean "required"' in str(notice)
