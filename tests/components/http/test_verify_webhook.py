"""The providers' own libraries sign the requests, or check the ones that suites sign."""

import base64
import json
import time
from datetime import UTC, datetime

import pytest
from slack_sdk.signature import SignatureVerifier
from standardwebhooks import Webhook

from tests.support.commands import command
from tests.support.flows import problems_of
from tests.support.tools import npm_folder, run
from tests.support.web import Api, http_flow, payload, variable, write_flows

OLD, NEW, OTHER = (f"whsec_{base64.b64encode(word * 8).decode()}" for word in (b"old", b"new", b"bad"))
ENV = [{"name": "NEW", "default": NEW}, {"name": "OLD", "default": OLD}, {"name": "UNSET"}]
BODY = '{"id":  "evt_1", "amount": 1.50, "name": "Zoë 😀"}\r\n'
NODE = """
import {sign} from "@octokit/webhooks-methods";
import {createSHA256HMAC} from "@shopify/shopify-api/runtime";
const [body, ...secrets] = JSON.parse(process.argv[1]), signed = {};
for (const secret of secrets)
  signed[secret] = {github: await sign(secret, body), shopify: await createSHA256HMAC(secret, body)};
console.log(JSON.stringify(signed));
"""


@pytest.fixture(scope="module")
def from_node():
    folder = npm_folder("webhook-signers", "@octokit/webhooks-methods@6", "@shopify/shopify-api@12")
    arguments = json.dumps([BODY, OLD, NEW, OTHER])
    return json.loads(run("node", "--input-type=module", "-e", NODE, arguments, cwd=folder))


def stripe_headers(secret, at):
    from stripe import WebhookSignature

    signature = WebhookSignature._compute_signature(f"{at}.{BODY}", secret)
    header = f"t={at},v1={'0' * 64},v1={signature},v0=ignored"
    assert WebhookSignature.verify_header(BODY, header, secret, tolerance=None)
    return {"Stripe-Signature": header}


def slack_headers(secret, at, body=BODY):
    signature = SignatureVerifier(secret).generate_signature(timestamp=str(at), body=body)
    return {"X-Slack-Request-Timestamp": str(at), "X-Slack-Signature": signature}


def standard_headers(secret, at, family="webhook"):
    signature = Webhook(secret).sign("msg_1", datetime.fromtimestamp(at, UTC), BODY)
    return {
        f"{family}-id": "msg_1",
        f"{family}-timestamp": str(at),
        f"{family}-signature": f"v1a,AA== {signature}",
    }


TIMED = {"stripe": stripe_headers, "slack": slack_headers, "standard": standard_headers}
UNTIMED = {"github": "X-Hub-Signature-256", "shopify": "X-Shopify-Hmac-Sha256"}
PROVIDERS = [*TIMED, *UNTIMED]


def verify(provider="slack", secret="[env.NEW, env.OLD, ?env.?UNSET]", **settings):
    return {"type": "verify-webhook", "provider": provider, "secret": secret, **settings}


def post(api, headers, body=BODY, type="application/json", path="/f"):
    return api("POST", path, body.encode(), {"Content-Type": type, **headers})


def now(offset=0):
    return int(time.time()) + offset


@pytest.mark.slow
@pytest.mark.parametrize("before", [[], [variable("x", "1")]], ids=["first", "later"])
@pytest.mark.parametrize("provider", PROVIDERS)
def test_only_what_the_provider_signed_passes(tmp_path, request, provider, before):
    def signed(secret):
        if provider in TIMED:
            return TIMED[provider](secret, now())
        return {UNTIMED[provider]: request.getfixturevalue("from_node")[secret][provider]}

    api = Api(tmp_path, http_flow(*before, verify(provider), payload("[body.id, vars]")), env=ENV)
    # The gateway sends the second type as base64.
    for secret, type in ((NEW, "application/json"), (OLD, "application/vnd.hook+json")):
        id, variables = post(api, signed(secret), type=type).json()
        assert (id, set(variables) - {"x"}) == ("evt_1", {"method", "query", "queryValues"})
    good = signed(NEW)
    forgeries = [post(api, {}), post(api, signed(OTHER)), post(api, good, BODY.strip())]
    for name in good:
        forgeries += [
            post(api, {**good, name: text})
            for text in ("", "é=,", good[name][:-1] + "~~~")[: 2 + (provider != "stripe")]
        ]
    assert {(each.status, each.body) for each in forgeries} == {(401, b'{"error":"unauthorized"}')}
    assert "the signature fits no secret" in str(api.logs) and NEW not in str(api.logs)


@pytest.mark.parametrize("provider", TIMED)
def test_a_signed_time_must_be_near(tmp_path, provider):
    flows = http_flow(verify(provider)), http_flow(verify(provider, tolerance="1h"), name="g", path="/g")
    api = Api(tmp_path, *flows, env=ENV)
    for path, expected in (("/f", [401, 200, 200, 401]), ("/g", [200] * 4)):
        headers = [TIMED[provider](NEW, now(offset)) for offset in (-330, -270, 270, 330)]
        assert [post(api, each, path=path).status for each in headers] == expected


def test_svix_names_its_headers_differently(tmp_path):
    api = Api(tmp_path, http_flow(verify("standard")), env=ENV)
    assert post(api, standard_headers(NEW, now(), "svix")).status == 200


def test_a_slack_command_is_a_form(tmp_path):
    flow = http_flow(verify(), payload("body.text"), format="form")
    form = "command=%2Fship&text=caf%C3%A9+1"
    answer = post(
        Api(tmp_path, flow, env=ENV),
        slack_headers(NEW, now(), form),
        form,
        "application/x-www-form-urlencoded",
    )
    assert answer.json() == "café 1"


def test_a_stranger_learns_nothing_of_the_body_that_is_expected(tmp_path):
    api = Api(tmp_path, http_flow(verify(), schema={"required": ["id"]}), env=ENV)
    assert [post(api, {}, body).status for body in ("{", "{}")] == [401, 401]
    assert [post(api, slack_headers(NEW, now(), body), body).status for body in ("{", "{}")] == [400, 422]


@pytest.mark.parametrize(
    ("secret", "status"),
    [("env.?UNSET.orValue('')", 401), ("[?env.?UNSET]", 401), ("vars.none", 500), ("[5]", 500)],
)
def test_without_a_secret_nothing_passes(tmp_path, secret, status):
    import hmac

    api = Api(tmp_path, http_flow(verify("github", secret)), env=ENV)
    signature = f"sha256={hmac.digest(b'', BODY.encode(), 'sha256').hex()}"
    assert post(api, {"X-Hub-Signature-256": signature}).status == status


def test_the_secret_may_depend_on_the_request_in_a_called_flow(tmp_path):
    called = {"name": "check", "process": [verify(secret="body.id == 'evt_1' ? env.OLD : env.NEW")]}
    api = Api(tmp_path, http_flow({"type": "flow-ref", "flow": "check"}, payload("'in'")), called, env=ENV)
    assert [post(api, slack_headers(secret, now())).status for secret in (OLD, NEW)] == [200, 401]


@pytest.mark.parametrize(
    ("flow", "problem"),
    [
        (http_flow(variable("x", "1"), verify(), durable=True), "must be the first block"),
        (http_flow(verify(secret="body.key"), durable=True), "does not read the body"),
        (http_flow({"type": "split"}, verify()), "can be stored before"),
        (http_flow(verify("github", tolerance="1m")), "signs no time"),
        (
            {"name": "q", "source": {"type": "queue", "settings": {"subject": "s"}}, "process": [verify()]},
            "no http source",
        ),
    ],
)
def test_a_check_that_could_not_work_is_refused(tmp_path, flow, problem):
    assert problem in "".join(problems_of(write_flows(tmp_path, flow, env=ENV)))


SUITE = f"""
flow: f
cases:
  - name: a signed request is checked once, however late it is retried
    deliver: true
    mocks: {{f.work: {{cases: [{{times: 1, error: busy, retryAfter: 1h}}], default: {{}}}}}}
    request: {{path: /f, data: {{id: 1}}, signWith: {NEW}}}
    expect: {{status: 202}}
    spies: {{f.work: {{count: 2}}}}
  - name: a forged one is not queued
    deliver: true
    request: {{path: /f, data: {{id: 1}}, signWith: {OTHER}}}
    expect: {{status: 401}}
    spies: {{f.work: {{count: 0}}}}
  - name: a mock lets any in
    deliver: true
    mocks: {{f.verify-webhook: {{default: {{}}}}}}
    request: {{path: /f, data: {{id: 1}}}}
    expect: {{status: 202}}
    spies: {{f.work: {{count: 1}}}}
  - name: a run without a request passes
    input: {{data: {{id: 1}}}}
    expect: {{body: 1}}
"""


@pytest.mark.slow
@pytest.mark.parametrize("provider", PROVIDERS)
def test_a_suite_signs_requests_to_a_durable_route(tmp_path, provider):
    flow = http_flow(verify(provider), {**payload("body.id"), "name": "work"}, durable=True)
    done = command("test", write_flows(tmp_path, flow, env=ENV, files={"flows_test.yaml": SUITE}))
    assert (done.returncode, "4 passed" in done.stdout) == (0, True), done.stdout + done.stderr


@pytest.mark.slow
def test_what_was_queued_without_a_check_is_a_dead_letter(tmp_path):
    api = Api(tmp_path, http_flow(verify(), {"type": "log", "message": "'handled'"}, durable=True), env=ENV)
    # As before the deploy that added the block.
    api.world.host(api.service.functions["f"]).request_checks.clear()
    assert post(api, {}).status == 202
    api.world.settle()
    assert "queued with no check" in str(api.logs) and "handled" not in str(api.logs)


def test_signing_for_a_route_that_checks_nothing_is_a_mistake(tmp_path):
    suite = "flow: f\ncases: [{name: a, request: {path: /f, data: 1, signWith: x}}]"
    done = command("test", write_flows(tmp_path, http_flow(), files={"flows_test.yaml": suite}))
    assert done.returncode and "needs a route that verifies a signature" in done.stdout + done.stderr
