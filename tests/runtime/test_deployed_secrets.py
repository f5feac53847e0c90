"""The real zip fetches its secrets, follows a rotation, and loses nothing when it cannot."""

import json
import time
import zipfile
from base64 import b64encode

import pytest

from tests.support.aws_stub import Stub
from tests.support.cli import cli
from tests.support.flows import write_service
from tests.support.lambda_events import http_event, sqs_event, sqs_record
from tests.support.lambda_function import LambdaFunction

SERVICE = """
aws: {events: {level: "off"}}
env:
  - {name: POWERTOOLS_PARAMETERS_MAX_AGE}
  - {name: TOKEN, from: "ssm:/crm/token"}
  - {name: STATUS, from: "secretsmanager:db#status"}
  - {name: PARTNER, default: "http://127.0.0.1:1"}
  - {name: WHOLE, from: "secretsmanager:db"}
connectors:
  - {name: crm, type: http-client, settings: {baseURL: "http://127.0.0.1:1", maxResponseBytes: "${STATUS}"}}
  - {name: partner, type: http-client, settings: {baseURL: "${PARTNER}", auth: {type: bearer, token: "${TOKEN}"}}}
flows:
  - name: caller
    source: {type: http, settings: {path: /x2}}
    process: [{type: rest, connector: partner}]
    error: [{type: set-payload, value: vars.error.kind}]
  - name: api
    source: {type: http, settings: {path: /x, headers: [Authorization]}}
    process:
      - type: if
        condition: '"call" in vars.query'
        then: [{type: rest, settings: {connector: crm, path: /}}]
      - {type: set-variable, settings: {name: whole, value: env.WHOLE}}
      - {type: log, settings: {message: 'env.TOKEN + " " + vars.query.?say.orValue("")'}}
      - {type: set-payload, settings: {value: 'vars.Authorization == "" ? [env.TOKEN, env.STATUS] : int(vars.Authorization)'}}
  - name: worker
    source: {type: queue, settings: {subject: work}}
    process: [{type: log, settings: {message: env.TOKEN}}]
  - name: plain
    process: [{type: log}]
"""


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    folder = write_service(tmp_path_factory.mktemp("secrets"), SERVICE)
    cli("build", folder, "--out", folder / "out").ok()
    return folder / "out"


@pytest.fixture
def store():
    def answer(request):
        asked = json.loads(request.body)
        if stub.token is None:
            return 400, {}, b'{"__type": "AccessDeniedException", "message": "not authorized"}'
        if "SecretId" in asked:
            assert asked == {"SecretId": "db"}
            return 200, {}, json.dumps({"SecretString": stub.document}).encode()
        assert asked == {"Name": "/crm/token", "WithDecryption": True}
        return 200, {}, json.dumps({"Parameter": {"Value": stub.token}}).encode()

    with Stub(answer) as stub:
        stub.token, stub.document = "first-Token-1", '{"status": 200}'
        yield stub


def started(build, flow, store, **env):
    return LambdaFunction.from_build(build, flow, {"AWS_ENDPOINT_URL": store.url, **env})


def values(function, path="/x"):
    return json.loads(function.invoke(http_event("GET", path)).response["body"])


def test_only_a_flow_with_a_secret_carries_the_code_that_fetches_it(build):
    def carries(flow):
        return "flowless/runtime/secrets.py" in zipfile.ZipFile(build / f"{flow}.zip").namelist()

    assert (carries("api"), carries("plain")) == (True, False)


def test_values_are_cached_and_a_callers_credentials_are_masked(build, store):
    with started(build, "api", store) as function:
        assert values(function) == values(function) == ["first-Token-1", "200"]
        assert len(store.requests) == 2
        failed = function.invoke(http_event("GET", "/x", headers={"Authorization": "Bearer c4ller-t0ken"}))
        assert failed.response["statusCode"] == 500
        assert 'cannot convert \\"***\\"' in function.log
        assert "c4ller" not in function.log


def test_a_rotation_is_followed_and_a_bad_refresh_keeps_the_old_values(build, store):
    with started(build, "api", store, FLOWLESS_ENV_POWERTOOLS_PARAMETERS_MAX_AGE="0") as function:
        store.token = "second-Token-2"
        assert values(function, "/x?say=first-Token-1") == ["second-Token-2", "200"]
        for store.token, store.document, reason in [
            (None, "", "env STATUS: cannot read secretsmanager:db#status"),
            ("third-Token-3", "{}", 'is not a JSON object with the key \\"status\\"'),
            ("third-Token-3", '{"status": "many"}', "env STATUS must be a whole number"),
        ]:
            assert values(function) == ["second-Token-2", "200"]
            assert reason in function.log
        assert "-Token-" not in function.log


@pytest.mark.slow
def test_a_refused_secret_is_fetched_again(build, store):
    def answer(request):
        return (200, {}, "[]") if request.headers["authorization"] == f"Bearer {valid}" else (401, {}, "")

    with Stub(answer) as partner, started(build, "caller", store, PARTNER=partner.url) as function:
        valid = store.token
        assert values(function, "/x2") == []
        valid = store.token = "second-Token-2"
        assert [values(function, "/x2") for _ in range(2)] == ["intermittent", []]
        valid = "withdrawn"
        time.sleep(1)
        fetches = len(store.requests)
        assert [values(function, "/x2") for _ in range(3)] == ["logical"] * 3
        assert len(store.requests) == fetches + 1


def test_a_binary_secret_is_read_as_text(build, store):
    answer, binary = store.answer, json.dumps({"SecretBinary": b64encode(b'{"status": 201}').decode()})
    store.answer = lambda request: (200, {}, binary) if b"SecretId" in request.body else answer(request)
    with started(build, "api", store, PYTHONPROFILEIMPORTTIME="1") as function:
        assert values(function) == ["first-Token-1", "201"]
    assert "runtime.secrets" in function.log and "botocore" not in function.log


def test_without_its_secret_an_api_answers_503_until_it_has_it(build, store):
    store.token = None
    with started(build, "api", store) as function:
        assert function.invoke(http_event("GET", "/x")).response["statusCode"] == 503
        *_, logged, counted = map(json.loads, function.log.splitlines())
        assert (logged["level"], logged["message"]) == ("ERROR", "the flow cannot start")
        assert "AccessDeniedException" in logged["error"]
        assert counted["Failures"] == 1
        store.token = "first-Token-1"
        assert values(function) == ["first-Token-1", "200"]


def test_without_its_secret_a_worker_acknowledges_nothing(build, store):
    store.token = None
    with started(build, "worker", store) as function:
        invocation = function.invoke(sqs_event(sqs_record("{}")))
        assert invocation.failed
        assert invocation.response["errorType"] == "SecretUnavailable"
        assert "env TOKEN: cannot read ssm:/crm/token" in invocation.response["errorMessage"]
