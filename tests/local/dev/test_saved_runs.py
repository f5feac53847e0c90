"""Runs of many kinds under `dev`: each is shown without its secrets, and saved as a case that passes."""

import hashlib
import hmac
import json
import time

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from tests.support.aws_stub import STALL, Stub
from tests.support.commands import command
from tests.support.dev_server import DevServer
from tests.support.flows import write_service
from tests.support.waiting import eventually

SECRET, SESSION = "a-signing-secret-of-thirty-two-letters", "session-4f1b09aa"
KEY = Ed25519PrivateKey.generate()
FLOWS = """
    env: [{name: API_URL}, {name: SECRET}]
    connectors:
      - {name: api, type: http-client, settings: {baseURL: "${API_URL}"}}
      - {name: db, type: database, settings: {driver: sqlite, dsn: shop.db}}
    flows:
      - name: hook
        source: {type: http, settings: {path: /hook}}
        process:
          - {type: verify-webhook, provider: github, secret: env.SECRET}
          - {type: set-payload, value: body.n + 1}
      - name: me
        source: {type: http, settings: {path: /me, headers: [Authorization], cookiesVar: jar}}
        process:
          - {type: jwt-validate, mode: inline, publicKeyResource: key.pem, algorithms: [EdDSA], anyAudience: true}
          - {type: set-variable, settings: {name: copy, value: vars.jar.sid}}
          - {type: set-payload, value: vars.sub}
      - name: rows
        source: {type: http, settings: {path: /rows}}
        process:
          - {type: sql, connector: db, query: "SELECT 1 AS n WHERE ? = 'nobody'", args: [body.name], single: true}
          - {type: python, function: "steps.shout"}
      - name: cached
        source: {type: http, settings: {path: /cached}}
        process:
          - {type: cache-scope, key: '"k"', ttl: 1h, body: [{type: rest, connector: api, path: /a}]}
      - name: parts
        source: {type: http, settings: {path: /parts}}
        process:
          - {type: split, items: body}
          - {type: rest, connector: api, path: "/{id}", pathParams: {id: body}}
          - {type: log}
      - name: slow
        source: {type: http, settings: {path: /slow, timeout: 300ms}}
        process: [{type: rest, connector: api, path: /stall}]
      - name: large
        source: {type: http, settings: {path: /large, maxBodyBytes: 3000000}}
        process: [{type: set-variable, name: count, settings: {name: n, value: size(body.rows)}}]
"""
STEPS = """
    def shout(body):
        print("nobody was found")
        return {"found": body}
"""


@pytest.fixture(scope="module")
def api():
    def answer(request):
        return STALL if request.path == "/stall" else (200, {}, json.dumps({"path": request.path}))

    with Stub(answer) as stub:
        yield stub


@pytest.fixture(scope="module")
def folder(tmp_path_factory, api):
    files = {".env": f"API_URL={api.url}\nSECRET={SECRET}", "steps.py": STEPS}
    files["key.pem"] = KEY.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo).decode()
    return write_service(tmp_path_factory.mktemp("saved"), FLOWS, **files)


@pytest.fixture(scope="module")
def dev(folder):
    with DevServer(".", cwd=folder) as server:
        yield server


def runs_of(dev, flow):
    return [run["pid"] for run in dev.updates()["runs"] if run["events"][0]["detail"]["flow"] == flow]


@pytest.fixture
def save(dev, folder, api):
    def save_last_run(flow):
        calls = len(api.requests)
        saved = dev.control("save", run=runs_of(dev, flow)[-1], name=flow).json()
        assert "path" in saved, saved
        command("test", folder / saved["path"]).ok()
        assert len(api.requests) == calls and SECRET not in saved["text"]
        return saved

    return save_last_run


def test_a_signed_request_keeps_its_very_text(dev, save):
    body = '{ "n" : 1 }'
    signature = hmac.new(SECRET.encode(), body.encode(), hashlib.sha256).hexdigest()
    headers = {"X-Hub-Signature-256": f"sha256={signature}", "Content-Type": "application/json"}
    assert dev.http("POST", "/hook", body, headers).json() == 2
    saved = save("hook")
    assert saved["mocked"] == [] and "body: 2" in saved["text"]
    form = dev.ask("again", run=runs_of(dev, "hook")[-1])
    assert dev.control("request", service="demo", run=form["run"], **form["fields"]).json()["body"] == "2"


@pytest.mark.filterwarnings("ignore:Passing a key")
def test_a_token_and_a_cookie_are_left_out_and_their_check_is_mocked(dev, save):
    token = jwt.encode({"sub": "ada", "exp": time.time() + 60}, KEY, "EdDSA")
    assert (
        dev.http("GET", "/me", None, {"Authorization": f"Bearer {token}", "Cookie": f"sid={SESSION}"}).json()
        == "ada"
    )
    saved = save("me")
    assert saved["mocked"] == ["me.jwt-validate"]
    shown = str([saved, dev.ask("block", run=runs_of(dev, "me")[-1], flow="me", node="end")])
    assert token not in shown and SESSION not in shown and '"copy": "***"' in shown


def test_a_query_shows_its_arguments_and_code_what_it_printed(dev, save):
    assert dev.http("POST", "/rows", {"name": "Ada"}).json() == {"found": None}
    query, code = (
        dev.ask("block", run=runs_of(dev, "rows")[-1], flow="rows", node=f"process.{n}") for n in (0, 1)
    )
    assert json.loads(query["calls"][0]["request"])["arguments"] == [["Ada"]]
    assert code["logs"] == ["nobody was found"]
    assert "noBody: true" in save("rows")["text"]


def test_an_answer_from_a_cache_is_mocked(dev, save):
    for _ in range(2):
        dev.http("GET", "/cached")
    assert save("cached")["mocked"] == ["cached.cache-scope"]


def test_an_element_of_a_split_is_saved_from_the_request(dev, save):
    dev.http("POST", "/parts", ["a", "b", "c"])
    eventually(
        lambda: (
            sum(bool(run["verdict"]) for run in dev.updates()["runs"] if run["pid"] in runs_of(dev, "parts"))
            == 4
        ),
        30,
    )
    assert "count: 4" in save("parts")["text"]


def test_a_timeout_is_saved_without_waiting_for_it(dev, save):
    assert dev.http("GET", "/slow").status == 504
    assert "status: 504" in save("slow")["text"]


def test_of_a_large_message_only_the_start_is_kept(dev):
    dev.http("POST", "/large", {"password": SESSION, "rows": [{"n": n} for n in range(100_000)]})
    [pid] = runs_of(dev, "large")
    shown = dev.ask("block", run=pid, flow="large", node="count")
    assert shown["isShortened"] and len(str(shown)) < 30_000 and SESSION not in str(shown)
    assert [True, '  "n": 100000,'] in shown["out"]["vars"]
    assert "over 256 KB" in dev.control("save", run=pid, name="large").json()["message"]
