"""`status`, `logs`, `trace` and `cursor` on two deployed services in two accounts, and what they may not show."""

import base64
import json
import os
import signal
import subprocess
import time
import zipfile
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest

from flowless.aws.operate.taps import ALIVE_TAG, PREFIX
from tests.support.aws_stub import Stub
from tests.support.cfn import cfn_lint
from tests.support.cli import FLOWLESS, cli
from tests.support.environment import ACCOUNT, OTHER_ACCOUNT
from tests.support.flows import problems_of, write_service
from tests.support.process_events import are_whole, check_events
from tests.support.waiting import eventually

# Long enough for an error to cut it, and with characters that JSON and URLs escape.
MARKER = 'mK7v"Qx2+Lw/9 Zr' + "Tn4bYh8s" * 14
FETCHED = "fE3tch&Jd5/Pq1=Wv6cXz"
SENT = "cA11erK3yGq8"
TELLTALES = [
    SENT,
    "mK7v",
    "Qx2",
    "Tn4bYh8s",
    "fE3tch",
    "Wv6cXz",
    base64.b64encode(f"shop:{MARKER}".encode()).decode()[8:24],
]
AUDIT = f"""
service: {{name: operated-audit}}
queues: [{{subject: audit, allow: [{{account: "{ACCOUNT}", service: operated}}]}}]
flows: [{{name: audit, source: {{type: queue, settings: {{subject: audit}}}}, process: [{{type: log}}]}}]
"""


def echo(request):
    return (
        400,
        {},
        json.dumps([request.path, request.headers["x-key"], request.headers["authorization"]]).encode(),
    )


@pytest.fixture(scope="module")
def shop(ministack, tmp_path_factory):
    root = tmp_path_factory.mktemp("operating")
    (root / "credentials").write_text(
        f"[audit]\naws_access_key_id={OTHER_ACCOUNT}\naws_secret_access_key=test\n"
    )
    env = {**ministack.env(), "AWS_SHARED_CREDENTIALS_FILE": str(root / "credentials")}
    ministack.client("ssm").put_parameter(Name="/operated/token", Value=FETCHED, Type="SecureString")
    cli("deploy", write_service(root / "audit", AUDIT), "--yes", env=ministack.env(OTHER_ACCOUNT)).ok()
    with Stub(echo) as crm:
        dotenv = {".env": f"MARKER='{MARKER}'\nCRM_URL={crm.url}\n"}
        folder = write_service(root / "shop", Path(__file__).with_name("store.yaml").read_text(), **dotenv)
        shop = SimpleNamespace(folder=folder, env=env, crm=crm)
        shop.run = lambda *args, **more: cli(*args, cwd=folder, env={**env, **more})
        shop.first_plan = shop.run("plan").ok()
        shop.deploy = shop.run("deploy", "--yes", "--json").ok()
        shop.stack = shop.deploy.json()
        shop.post = lambda path, body, id="": ministack.http(
            shop.stack["apiId"], "POST", path, body, {"X-Id": id}
        )
        yield shop


@pytest.fixture(scope="module")
def orders(shop, ministack):
    """One that works, and one that billing dead-letters."""
    assert shop.post("/orders", {"amount": 5, "note": "\x1b[2Jfine\nforged"}, 'order "1"').status == 200
    assert shop.post("/orders", {"note": "no amount"}).status == 200

    def runs(account):
        groups = ministack.client("logs", account).describe_log_groups(
            logGroupNamePrefix="/aws/lambda/operated-"
        )
        lines = [
            line for group in groups["logGroups"] for line in ministack.logs(group["logGroupName"], account)
        ]
        return sum('"parent_node":"to-' in line for line in lines)

    eventually(lambda: runs(ACCOUNT) >= 2 and runs(OTHER_ACCOUNT) >= 2, 60)


def shape(request):
    return [(run["depth"], run["flow"], run["outcome"]) for run in request["runs"]]


def test_status_shows_routes_queues_schedules_and_alarms(shop, orders):
    status = shop.run("status", "--json").ok().json()
    assert {"method": "POST", "path": "/orders", "flow": "api"} in status["routes"]
    billing = next(queue for queue in status["queues"] if queue["subject"] == "billing")
    assert (billing["waiting"], billing["deadLetters"]) == (0, 1)
    assert [(each["flow"], each["deadLetters"]) for each in status["schedules"]] == [("sync", 0)]
    assert abs(status["lastDeploy"] - time.time()) < 3600
    alarms = {(alarm["kind"], alarm["of"]): alarm["state"] for alarm in status["alarms"]}
    wanted = {("dead-letters", "billing"), ("dead-letters", "cron:sync"), ("message-age", "billing")}
    assert {*wanted, ("failures", "api"), ("errors", "api"), ("stale", "sync")} <= alarms.keys()
    assert "MISSING" not in alarms.values()


def test_status_shows_a_cursor_and_an_operator_can_reset_it(shop, ministack):
    def tick(body):
        event = {"flowless.invoke": 1, "body": body, "vars": {}, "contentType": None, "timeout": None}
        ministack.client("lambda").invoke(
            FunctionName=shop.stack["functions"]["sync"], Payload=json.dumps(event)
        )

    tick({"last": 1})
    tick({})
    status = shop.run("status").ok().stdout
    assert "page-3" not in status
    row = next(line for line in status.splitlines() if " pages " in line)
    assert row.split()[:4] == ["sync", "pages", "interrupted", "2"]
    assert shop.run("cursor", "reset", "--flow", "sync", "--json").ok().json()["reset"] == 1
    [cursor] = shop.run("cursor", "list", "--flow", "sync", "--json").ok().json()["cursors"]
    assert (cursor["state"], cursor["pages"]) == ("idle", 0)
    assert abs(cursor["lastSuccess"] - time.time()) < 3600


def test_logs_are_picked_by_id_flow_level_and_time(shop, orders):
    text = shop.run("logs", "--id", 'order "1"').ok().stdout
    assert "api  \\x1b[2Jfine\\nforged" in text
    assert "billing  run ok in" in text
    assert "no amount" not in text
    lines = shop.run("logs", "--flow", "billing", "--level", "error", "--json").ok().stdout.splitlines()
    assert all("no such key: amount" in json.loads(line)["record"]["error"] for line in lines)
    assert len(lines) == 3
    assert "no lines" in shop.run("logs", "--since", "2d", "--until", "1d").ok().stderr
    assert 'did you mean "billing"' in shop.run("logs", "--flow", "biling").stderr


@contextmanager
def running(shop, *args, until="subscribed"):
    out, err = (shop.folder.parent / name for name in ("out", "err"))
    with out.open("w") as stdout, err.open("w") as stderr:
        process = subprocess.Popen(
            [FLOWLESS, *args], cwd=shop.folder, env={**os.environ, **shop.env}, stdout=stdout, stderr=stderr
        )
    try:
        if "--live" in args:
            eventually(lambda: until in err.read_text(), 60)
        yield process, out
    finally:
        process.kill()
        process.wait()


def test_following_prints_each_new_line_once(shop, orders):
    with running(shop, "logs", "--follow", "--flow", "api") as (_, out):
        eventually(lambda: "no amount" in out.read_text(), 60)
        shop.post("/orders", {"amount": 1, "note": "later"})
        eventually(lambda: "later" in out.read_text(), 60)
        assert out.read_text().count("no amount") == 1


def test_trace_joins_both_accounts_and_says_when_it_cannot(shop, orders):
    whole = shop.run("trace", "--id", 'order "1"', "--peer-profile", "audit", "--json").ok().json()
    assert list(map(shape, whole["requests"])) == [
        [(0, "api", "ok"), (1, "billing", "ok"), (2, "audit", "ok")]
    ]
    assert whole["notices"] == []
    part = shop.run("trace", "--id", 'order "1"').ok()
    assert "└─ billing  ok" in part.stdout
    assert f"cannot read operated-audit in account {OTHER_ACCOUNT}: add --peer-profile" in part.stderr


def test_trace_finds_a_whole_request_from_a_dead_letters_id(shop, orders):
    [letter] = shop.run("dlq", "list", "--subject", "billing", "--json").ok().json()["deadLetters"]
    [request] = shop.run("trace", "--id", letter["eventID"], "--json").ok().json()["requests"]
    assert shape(request) == [(0, "api", "ok"), (1, "billing", "error")]
    assert "no such key: amount" in request["runs"][1]["error"]
    assert [run.get("deadLettered") for run in request["runs"]] == [None, True]


def leftovers(shop, ministack):
    topic = shop.stack["eventsTopicArn"]
    subscriptions = ministack.client("sns").list_subscriptions_by_topic(TopicArn=topic)["Subscriptions"]
    queues = [
        url
        for account in (ACCOUNT, OTHER_ACCOUNT)
        for url in ministack.client("sqs", account).list_queues(QueueNamePrefix=PREFIX).get("QueueUrls", [])
    ]
    return queues + [each["Endpoint"] for each in subscriptions if PREFIX in each["Endpoint"]]


def test_a_live_trace_shows_a_request_and_leaves_nothing_on_sigterm(shop, ministack):
    with running(
        shop, "trace", "--live", "--json", "--id", "live-1", "--peer-profile", "audit", until="listening"
    ) as (
        trace,
        out,
    ):
        shop.post("/orders", {"amount": 1, "note": ""}, "other")
        shop.post("/orders", {"amount": 1, "note": ""}, "live-1")
        wanted = [(0, "api", "ok"), (1, "billing", "ok"), (2, "audit", "ok")]
        eventually(lambda: wanted in [shape(json.loads(line)) for line in out.read_text().splitlines()], 60)
        assert "other" not in out.read_text()
        assert len(leftovers(shop, ministack)) == 3
        trace.terminate()
        assert trace.wait(30) == 143
    assert leftovers(shop, ministack) == []


def test_a_killed_traces_queue_is_swept_once_it_has_gone_silent(shop, ministack):
    with running(shop, "trace", "--live"):
        pass
    killed = leftovers(shop, ministack)
    assert len(killed) == 2
    shop.run("trace", "--live", "--for", "1ms").ok()
    assert leftovers(shop, ministack) == killed
    ministack.client("sqs").tag_queue(QueueUrl=killed[0], Tags={ALIVE_TAG: str(int(time.time() - 301))})
    with running(shop, "trace", "--live") as (trace, _):
        trace.send_signal(signal.SIGINT)
        assert trace.wait(30) == 130
    assert leftovers(shop, ministack) == []


def test_a_marker_secret_is_found_nowhere(shop, ministack):
    sqs, topic = ministack.client("sqs"), shop.stack["eventsTopicArn"]
    arn = f"arn:aws:sqs:us-east-1:{ACCOUNT}:operated-events"
    delivery = {"Effect": "Allow", "Principal": "*", "Action": "sqs:SendMessage", "Resource": arn}
    policy = {"Policy": json.dumps({"Version": "2012-10-17", "Statement": [delivery]})}
    url = sqs.create_queue(QueueName="operated-events", Attributes=policy)["QueueUrl"]
    raw = {"RawMessageDelivery": "true", "FilterPolicy": '{"flow": ["leaky", "leaky-worker"]}'}
    ministack.client("sns").subscribe(TopicArn=topic, Protocol="sqs", Endpoint=arn, Attributes=raw)

    seen = {how: shop.post("/leak", {"how": how}).text for how in ("echo", "cut", "reply", "dead")}
    assert all("***" in seen[how] for how in ("echo", "cut", "reply")), seen
    assert shop.crm.requests[-1].headers["x-key"] == FETCHED

    events = []

    def all_finished():
        received = sqs.receive_message(QueueUrl=url, MaxNumberOfMessages=10, VisibilityTimeout=600)
        events.extend(json.loads(message["Body"]) for message in received.get("Messages", []))
        return are_whole(events, 6)

    eventually(all_finished, 60)
    check_events(events, forbid=TELLTALES)

    hook = f"/hook/{SENT}a?access_token={SENT}a&page=2"
    assert ministack.http(shop.stack["apiId"], "POST", hook, {}, {"X-Api-Key": f"{SENT}b"}).status == 200
    [letter] = eventually(
        lambda: shop.run("dlq", "list", "--subject", "pager", "--json").json()["deadLetters"], 60
    )
    assert letter["vars"]["query"] == {"page": "2"}
    seen["letter"] = str(letter)
    seen["table"] = str(shop.run("cursor", "list", "--flow", "pager", "--json").json()["cursors"][0])

    out = shop.folder.parent / "build"
    commands = {"first plan": shop.first_plan, "deploy": shop.deploy}
    for command in (
        ["validate"],
        ["build", "--out", out],
        ["status"],
        ["status", "--json"],
        ["graph"],
        ["cursor", "list"],
    ):
        commands[str(command)] = shop.run(*command).ok()
    commands["plan"] = shop.run("plan", "--json", MARKER=MARKER + "2").ok()
    for command in (
        ["invoke", "--flow", "leaky", "--data", '{"how": "echo"}'],
        ["invoke", "--flow", "leaky-worker", "--data", "{}"],
        ["invoke", "--flow", "leaky-worker", "--data", "{}", "--remote"],
        ["dlq", "list", "--subject", "leak", "--json"],
        ["logs", "--all", "--json"],
        ["trace"],
    ):
        done = commands[str(command)] = shop.run(*command, FETCHED=FETCHED)
        assert "***" in done.stdout + done.stderr or command == ["trace"], done
    seen |= {name: done.stdout + done.stderr for name, done in commands.items()}
    seen["deployed"] = str(ministack.client("cloudformation").get_template(StackName=shop.stack["stack"]))
    seen["stack"] = str(ministack.client("cloudformation").describe_stacks(StackName=shop.stack["stack"]))
    seen |= {path.name: path.read_text() for path in out.glob("*.json")}
    for path in out.glob("*.zip"):
        with zipfile.ZipFile(path) as archive:
            own = [name for name in archive.namelist() if "flowless" in name or "handler" in name]
            seen[path.name] = b"".join(map(archive.read, own)).decode("latin-1")
    assert [(name, part) for name, text in seen.items() for part in TELLTALES if part in text] == []
    assert cfn_lint([json.loads(seen["template.json"])]) == []


def test_alarms_on_failures_need_metrics(tmp_path):
    service = """
    aws: {metrics: "off", alarms: {topic: "arn:aws:sns:us-east-1:111111111111:on-call"}}
    flows: [{name: a, process: [{type: log}]}, {name: b, process: [{type: log}]}]
    """
    [problem] = problems_of(write_service(tmp_path, service))
    assert problem.startswith("1:16: the alarms on failures and staleness read the flow's metrics")
