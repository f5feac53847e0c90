"""Credentials are known by kind, and stay out of logs, queues, stored waits and the inspector."""

import json
import random

import pytest

import flowless
from flowless.compiler.compile import compile_service
from flowless.runtime.credentials import is_credential
from tests.support.aws_calls import intercepting
from tests.support.aws_stub import Stub
from tests.support.dev_server import DevServer
from tests.support.flows import problems_of
from tests.support.waiting import eventually
from tests.support.web import Api, client, http_flow, payload, rest, variable, write_flows

MARKER = "mK7vQx2Lw9Zr"
CREDENTIALS = """authorization proxy-authorization set-cookie api-key apikey x-goog-api-key api-key-prod token
    access-token auth-token private-token page-access-token ocp-apim-subscription-key client-secret
    secret-key password db-passwd x-auth x-amz-security-token refresh-token""".split()  # noqa: SIM905
ORDINARY = """idempotency-key idempotency-token page-token next-page-token continuation-token next-token key
    sort-key author secretary max-tokens token-type tokenizer api-key-id monkey x-signature passenger
    cookie-consent x-request-id""".split()  # noqa: SIM905
DISPATCH = {"type": "queue-dispatch", "subject": '"work"'}
READ = payload('vars["X-Api-Key"]')
ENV = [{"name": "API_TOKEN", "default": f"{MARKER}env", "secret": True}]


def worker(*process):
    return {"name": "work", "source": {"type": "queue", "settings": {"subject": "work"}}, "process": process}


def paginate(*process, **settings):
    return {"type": "paginate", "next": "null", "process": process, **settings}


def stored_by(api, *request, **named):
    """The response, and every call to AWS that the request leads to."""
    calls = []

    def note(call, proceed):
        calls.append(repr(call.params))
        return proceed()

    with intercepting(note):
        response = api(*request, **named)
        api.world.settle()
    return response, "\n".join(calls)


def test_a_name_is_judged_by_its_whole_words_in_any_spelling():
    chance = random.Random(14)
    for name in CREDENTIALS + ORDINARY:
        words = ["x"] * chance.randint(0, 1) + name.split("-")
        titled = [word.title() for word in words]
        spellings = [
            "-".join(titled),
            "_".join(words).upper(),
            words[0] + "".join(titled[1:]),
            ".".join(words),
        ]
        assert {is_credential(each) for each in spellings} == {name in CREDENTIALS}, spellings


def test_a_requests_credentials_reach_no_log_queue_or_stored_wait(tmp_path):
    quote = 'vars["X-Api-Key"] + vars["X-Sig"] + vars.secret + toJson(vars.queryValues)'
    pages = paginate({"type": "log"}, next="vars.page < 2 ? 1 : null", reserve="1m")
    nested = {"type": "enrich", "body": [{"type": "foreach", "items": "[1, 2]", "body": [pages]}]}
    flow = http_flow(
        {"type": "log", "full": True, "message": quote},
        {"type": "handle-errors", "process": [{"type": "fail", "message": quote}], "error": [DISPATCH]},
        {"type": "retry", "process": [nested]},
        DISPATCH,
        path="/f/{secret}/{id}",
        headers=["X-Api-Key", "X-Sig", "Idempotency-Key"],
        credentials=["x-sig", "code"],
        notCredentials=["token"],
    )
    api = Api(tmp_path, flow, worker({"type": "log"}, {"type": "fail"}))
    target = f"/f/{MARKER}1/7?api_key={MARKER}2&api_key={MARKER}3&Code={MARKER}4&pageToken=p1&token=ETH"
    headers = {"X-Api-Key": f"{MARKER}5", "X-Sig": f"{MARKER}6", "Idempotency-Key": "once"}
    response, stored = stored_by(api, "POST", target, headers=headers)
    assert response.status == 202 and "frames" in stored
    assert MARKER not in stored + "".join(api.logs)
    for letter in (letters := api.world.dead_letters()):
        assert letter.vars["query"] == {"pageToken": "p1", "token": "ETH"}
        assert (letter.vars["id"], letter.vars["Idempotency-Key"]) == ("7", "once")
    assert len(letters) == 2


def test_a_cursor_and_a_login_outlast_a_wait_but_are_not_passed_on(tmp_path):
    pages = paginate(
        {"type": "throttle", "limit": 1, "interval": "1h"},
        rest("rest-dynamic", method='"GET"', path='"/" + vars.cursor.at + "/" + vars.h["x-auth-token"]'),
        {"type": "log", "message": "toJson([vars.cursor, vars.h])"},
        {"type": "queue-dispatch", "subject": '"next"'},
        start='{"at": env.API_TOKEN}',
        next=f'vars.page < 2 ? {{"at": "two", "next": "/items?access_token={MARKER}"}} : null',
    )
    login = {"X-Auth-Token": f"{MARKER}login", "ETag": "v1"}
    with Stub(lambda request: (200, login, "{}")) as stub:
        flows = http_flow(DISPATCH), worker(rest(path="/login", headersVar="h"), pages)
        last = {
            **worker({"type": "log"}),
            "name": "last",
            "source": {"type": "queue", "settings": {"subject": "next"}},
        }
        api = Api(tmp_path, *flows, last, connectors=client(stub.url), env=ENV)
        api()
        api.world.settle()
    paths = [request.path for request in stub.requests]
    assert paths == ["/login", f"/{MARKER}env/{MARKER}login", f"/two/{MARKER}login"]
    assert [sent.vars["h"]["etag"] for sent in list(api.world.sent)[1:]] == ["v1", "v1"]
    assert MARKER not in repr(api.world.sent) + "".join(api.logs)


def test_a_direct_run_and_a_log_of_the_body_hide_them_too(tmp_path, capfd):
    flow = http_flow({"type": "log"}, headers=["X-Api-Key"])
    vars = {"X-Api-Key": MARKER, "query": {"password": MARKER, "a": "1"}}
    result = flowless.load(write_flows(tmp_path, flow)).invoke("f", {"refresh_token": "r" * 9, "n": 1}, vars)
    assert result.vars == {"query": {"a": "1"}}
    assert json.loads(json.loads(capfd.readouterr().err)["message"])["body"] == {
        "refresh_token": "***",
        "n": 1,
    }


@pytest.mark.parametrize(
    ("flows", "line", "text"),
    [
        ([http_flow(headers=["X-Api-Key"], durable=True)], 2, '"X-Api-Key" is a credential'),
        ([http_flow(payload("has(vars.query.token)"), durable=True)], 2, "vars.query.token is"),
        ([http_flow(payload('"c" in vars.query'), durable=True, credentials=["c"])], 2, "vars.query.c is"),
        ([http_flow(DISPATCH, headers=["X-Api-Key"]), worker(READ)], 3, "stays out of queues"),
        ([http_flow(DISPATCH), worker(payload('vars.query.?apiKey.orValue("")'))], 3, "stays out of queues"),
        ([http_flow(paginate(READ), headers=["X-Api-Key"])], 2, "can be stored before"),
        ([http_flow({"type": "split"}, READ, headers=["X-Api-Key"])], 2, "can be stored before"),
        ([http_flow(correlationIdHeader="X-Api-Key")], 2, "a correlation id is logged"),
    ],
)
def test_validate_names_the_line_that_would_miss_a_credential(tmp_path, flows, line, text):
    [problem] = problems_of(write_flows(tmp_path, *flows))
    assert problem.startswith(f"{line}:") and text in problem


@pytest.mark.parametrize(
    "flows",
    [
        [http_flow(READ, headers=["X-Api-Key"], notCredentials=["X-Api-Key"], durable=True)],
        [
            http_flow(
                variable("key", 'vars["X-Api-Key"]'), paginate(payload("vars.key")), headers=["X-Api-Key"]
            )
        ],
        [
            http_flow({"type": "retry", "process": [READ]}, DISPATCH, headers=["X-Api-Key"]),
            worker(payload("1")),
        ],
        [http_flow(DISPATCH), worker(variable("query", '{"token": 1}'), payload("vars.query.token"))],
    ],
)
def test_a_flow_that_has_its_credential_gets_no_remark(tmp_path, flows):
    assert compile_service(write_flows(tmp_path, *flows)).notices == []


@pytest.mark.parametrize(
    ("entry", "value"),
    [
        ({"name": "X", "secret": True}, "plain"),
        ({"name": "X", "from": "ssm:/x"}, "plain"),
        ({"name": "HOOK_SECRET"}, "plain"),
        ({"name": "HOOK_ID"}, "9f8e7d6c5b4a39281706"),
    ],
)
def test_a_secret_in_a_route_is_refused_with_what_to_write(tmp_path, entry, value):
    name = entry["name"]
    folder = write_flows(tmp_path, http_flow(path=f"/hook/${{{name}}}"), env=[entry])
    [problem] = problems_of(folder, env={name: value})
    assert f"secureCompare(vars.secret, env.{name})" in problem and value not in problem


def test_a_secret_is_refused_in_the_rest_of_the_stack_but_other_values_are_not(tmp_path):
    env = {"DB_PASSWORD": MARKER, "BASE": "api/v2", "LONG": MARKER * 2}
    declared = [{"name": "DB_PASSWORD"}, {"name": "BASE"}, {"name": "LONG", "secret": False}]
    flow = http_flow(path="/${BASE}/${LONG}")
    assert flowless.load(write_flows(tmp_path, flow, env=declared), env=env).invoke("f", 1).body == 1
    aws = {"resources": {"P": {"Type": "AWS::SSM::Parameter", "Properties": {"Value": "${DB_PASSWORD}"}}}}
    [problem] = problems_of(write_flows(tmp_path, flow, env=declared, aws=aws), env=env)
    assert "env DB_PASSWORD is a secret" in problem


def test_the_inspector_and_the_terminal_show_none(tmp_path):
    hook = http_flow(
        payload('{"password": body, "url": "/a/" + env.API_TOKEN, "n": 1}'),
        DISPATCH,
        {"type": "fail", "message": 'vars["X-Api-Key"] + " " + vars.secret + " " + vars.query.token'},
        path="/hook/{secret}",
        headers=["X-Api-Key"],
    )
    work = worker(paginate({"type": "fail"}, start='"/items?access_token=" + body.password'))
    files = {".env": f"API_TOKEN={MARKER}0"}
    with DevServer(write_flows(tmp_path, hook, work, env=[{"name": "API_TOKEN"}], files=files)) as dev:
        dev.http(
            "POST", f"/hook/{MARKER}1?token={MARKER}2", json.dumps(f"{MARKER}3"), {"X-Api-Key": f"{MARKER}4"}
        )
        letters = "/_flowless/api/dead-letters?service=demo&queue=work"
        [letter] = eventually(lambda: dev.http("GET", letters).json(), 30)
        shown = [letter, dev.updates(), dev.http("GET", "/_flowless/api/services").json(), dev.log]
        for run in shown[1]["runs"]:
            flow = run["events"][0]["detail"]["flow"]
            for node in {event["node"] for event in run["events"] if event["kind"] == "node.enter"} | {
                "start"
            }:
                shown.append(dev.ask("block", run=run["pid"], flow=flow, node=node.removesuffix(".end")))
            shown.append(dev.ask("again", run=run["pid"]))
    assert json.loads(letter["body"]) == {"password": "***", "url": "/a/***", "n": 1}
    assert "*** *** ***" in str(shown[1]) and "POST /hook/{secret} 500" in shown[3]
    assert MARKER not in str(shown)
