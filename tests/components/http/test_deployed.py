import json

import pytest

from tests.components.http.test_jwt_validate import PEM, token
from tests.components.http.test_schema import FILES, PATH
from tests.components.http.test_verify_webhook import ENV, NEW, now, slack_headers, verify
from tests.support.aws_stub import STALL, Stub
from tests.support.cfn import cfn_lint
from tests.support.cli import cli
from tests.support.lambda_events import http_event
from tests.support.lambda_function import LambdaFunction
from tests.support.web import http_flow, payload, variable, write_flows

CORS = {"name": "web", "type": "http", "settings": {"cors": {"allowedOrigins": ["*"]}}}


def test_the_real_zip_checks_a_token_and_keeps_its_connection_through_a_freeze(tmp_path):
    flow = http_flow(
        {"type": "jwt-validate", "settings": {"mode": "inline", "publicKey": PEM, "audience": "shop"}},
        {"type": "rest", "settings": {"connector": "api", "query": {"wait": "vars.query.wait"}}},
        headers=["Authorization"],
        timeout="2s",
    )
    with Stub(lambda request: STALL if request.path.endswith("1") else (200, {}, "[1]")) as stub:
        connectors = [CORS, {"name": "api", "type": "http-client", "settings": {"baseURL": stub.url}}]
        cli("build", write_flows(tmp_path, flow, connectors=connectors), "--out", tmp_path / "out").ok()
        with LambdaFunction.from_build(tmp_path / "out", "f", freeze=True) as function:

            def ask(wait, bearer):
                event = http_event("GET", f"/f?wait={wait}", headers={"Authorization": bearer, "Origin": "a"})
                response = function.invoke(event).response
                assert response["headers"]["access-control-allow-origin"] == "*"
                return response["statusCode"]

            statuses = [ask(0, "junk"), *(ask(wait, token()) for wait in (0, 0, 1, 0))]
    assert statuses == [401, 200, 200, 504, 200]
    assert [request.connection for request in stub.requests] == [0, 0, 0, 1]
    assert cfn_lint([tmp_path / "out/template.json"]) == []


@pytest.mark.slow
def test_the_real_zip_checks_a_signature_and_a_schema(tmp_path):
    day = payload(
        "formatTime(parseTime(body.due), '%d.%m. %R', 'Europe/Berlin') + ' ' + string(sum([body.id, 0.1]))"
    )
    flow = http_flow(verify(), day, schema=PATH)
    cli("build", write_flows(tmp_path, flow, env=ENV, files=FILES), "--out", tmp_path / "out").ok()
    with LambdaFunction.from_build(tmp_path / "out", "f", {"NEW": NEW, "OLD": ""}) as function:

        def ask(body, secret=NEW):
            return function.invoke(
                http_event("POST", "/f", body, headers=slack_headers(secret, now(), body))
            ).response

        assert [ask("{}", "forged")["statusCode"], ask("{}")["statusCode"]] == [401, 422]
        assert ask('{"id": 7, "due": "2027-03-01", "lines": []}')["body"] == '"01.03. 01:00 7.1"'


def test_routes_on_a_deployed_stack(tmp_path, ministack):
    town = http_flow(
        payload('[vars.name, vars.queryValues, vars["X-Tenant"]]'),
        path="/towns/{name}",
        methods=["GET"],
        headers=["X-Tenant"],
    )
    echo = http_flow(variable("x", "1"), name="echo", path="/files/", methods=["PUT"], binaryBody=True)
    upload = http_flow(payload("body.parts.a.data"), name="upload", path="/towns/new", methods=["POST"])
    write_flows(tmp_path, town, echo, upload, connectors=[CORS], service={"name": "routes"})
    api = cli("deploy", tmp_path, "--yes", "--json", env=ministack.env()).ok().json()["apiId"]

    answer = ministack.http(api, "GET", "/towns/San%20Remo?tag=a&tag=b", headers={"X-Tenant": "t"})
    assert answer.json() == ["San Remo", {"tag": ["a", "b"]}, "t"]
    assert ministack.http(api, "GET", "/towns/new").json()[0] == "new"
    data = bytes(range(256))
    assert ministack.http(api, "PUT", "/files/a/b", data, {"Content-Type": "image/png"}).body == data
    form = b'--X\r\nContent-Disposition: form-data; name="a"\r\n\r\n1\r\n--X--\r\n'
    answer = ministack.http(
        api, "POST", "/towns/new", form, {"Content-Type": "multipart/form-data; boundary=X"}
    )
    assert json.loads(answer.body) == "1"
    requests = [("DELETE", "/towns/a"), ("HEAD", "/towns/a"), ("GET", "/nowhere")]
    assert [ministack.http(api, *request).status for request in requests] == [405, 200, 404]
