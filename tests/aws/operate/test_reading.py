"""What the emulator cannot show: pages, refusals, CloudWatch's patterns, and events out of order."""

import json
import random
import re
import time
import uuid

import pytest

from flowless.aws.account import Account
from flowless.aws.deployed import DeployedStack
from flowless.aws.operate import log_search
from flowless.aws.operate.run_trees import tree_of
from flowless.aws.operate.trace_live import LiveRuns
from flowless.aws.operate.trace_logs import LogTracer
from flowless.aws.stack.metadata import with_description
from tests.support.aws_stub import Stub
from tests.support.cli import cli
from tests.support.flows import write_service

NOW = int(time.time() * 1000)


def matches(pattern, message):
    """The two kinds of CloudWatch's filter patterns that flowless writes."""
    assert len(pattern) <= 1024
    if not pattern.startswith("{"):
        assert re.fullmatch(r'("[\w.:-]+")?', pattern)
        return pattern.strip('"') in message
    tests = re.fullmatch(r"\{ \$\.flowless_run > 0 && \((.+)\) \}", pattern)[1].split(" || ")
    pairs = [re.fullmatch(r'\$\.(\w+) = "([\w-]+)"', test).groups() for test in tests]
    return any(json.loads(message).get(key) == value for key, value in pairs)


@pytest.fixture
def logged(monkeypatch):
    """Makes a stack whose flows logged these lines. Every listing starts with an empty page."""
    groups = {}

    def answer(request):
        asked = json.loads(request.body)
        found = [
            e for e in groups[asked["logGroupName"]] if matches(asked.get("filterPattern", ""), e["message"])
        ]
        first = int(asked.get("nextToken", -100))
        page = {"events": found[first : first + 100] if first >= 0 else []}
        more = {"nextToken": str(first + 100)} if first + 100 < len(found) else {}
        return 200, {}, json.dumps(page | more).encode()

    def stack_of(**lines):
        for flow, each in lines.items():
            groups[flow] = [{"eventId": str(at), "timestamp": NOW + at, "message": text} for at, text in each]
        described = {"service": "s", "flows": {flow: {"name": flow, "logGroup": flow} for flow in lines}}
        record = {"StackName": "s-dev", "StackId": "id", "StackStatus": "CREATE_COMPLETE"}
        return DeployedStack(Account(), record, with_description({}, described))

    with Stub(answer) as stub:
        monkeypatch.setenv("AWS_ENDPOINT_URL", stub.url)
        stack_of.requests = stub.requests
        yield stack_of


def test_every_page_of_every_flow_is_read_in_order_of_time(logged):
    stack = logged(a=[(n, str(n)) for n in range(0, 500, 2)], b=[(n, str(n)) for n in range(1, 500, 2)], c=[])
    assert [line.text for line in log_search.read(stack, log_search.Choice(), 0)] == list(
        map(str, range(500))
    )


def test_lambdas_own_lines_show_only_when_they_tell_of_trouble(logged):
    killed = "REPORT RequestId: 1\tDuration: 3 ms\tStatus: error\tError Type: Runtime.OutOfMemory"
    stack = logged(a=list(enumerate(["START RequestId: 1", "REPORT RequestId: 0", killed, "printed"])))
    lines = log_search.read(stack, log_search.Choice(), 0)
    assert [(line.level, line.text) for line in lines] == [("error", killed), ("info", "printed")]


def run_line(pid, parent="", event=""):
    record = {
        "flowless_run": 1,
        "outcome": "ok",
        "pid": pid,
        "event_id": event or uuid.uuid4().hex,
        "flow": "a",
    }
    timing = {"function_request_id": "r", "Duration": 1, "_aws": {"Timestamp": NOW}}
    return json.dumps(record | timing | ({"parent_pid": parent, "parent_flow": "a"} if parent else {}))


@pytest.mark.parametrize(
    ("count", "parent_of"), [(7, lambda n: (n - 1) // 2), (400, lambda n: 0), (1200, lambda n: n - 1)]
)
def test_a_request_is_found_whole_from_any_run_in_few_searches(logged, count, parent_of):
    pids = [str(uuid.uuid4()) for _ in range(count)]
    lines = [run_line(pid, pids[parent_of(n)] if n else "") for n, pid in enumerate(pids)]
    stack = logged(a=list(enumerate([*lines, run_line(str(uuid.uuid4()))])))
    [request] = LogTracer([stack], 0, pytest.fail).requests(pids[-1])
    assert sorted(run.pid for _, run in tree_of(request)) == sorted(pids)
    assert len(logged.requests) < 45


def test_the_children_of_a_run_that_crashed_keep_their_place(logged):
    lost, child = str(uuid.uuid4()), str(uuid.uuid4())
    [request] = LogTracer([logged(a=[(0, run_line(child, lost))])], 0, pytest.fail).requests(child)
    assert [(depth, run.outcome) for depth, run in tree_of(request)] == [(0, "unknown"), (1, "ok")]


@pytest.mark.parametrize("seed", range(5))
def test_live_events_may_come_twice_in_any_order_among_junk(seed):
    def events(pid, at, **parent):
        start = {"flow": pid, "eventID": f"e-{pid}", **parent}
        for kind, detail in (("proc.start", start), ("proc.finish", {"outcome": "ok", "durationMs": 0})):
            yield json.dumps({"v": 1, "pid": pid, "ts": at, "kind": kind, "detail": detail})

    texts = [*events("a", 1), *events("b", 2, parentPid="a"), *events("c", 3, parentPid="b"), *events("z", 4)]
    texts = [*texts, *texts, "junk", "[]", '{"v": 2}']
    random.Random(seed).shuffle(texts)
    runs = LiveRuns()
    for text in texts:
        runs.take("s", text)
    trees = [[(depth, run.flow, run.outcome) for depth, run in tree_of(each)] for each in runs.settled(0)]
    assert trees == [[(0, "a", "ok"), (1, "b", "ok"), (2, "c", "ok")], [(0, "z", "ok")]]
    assert list(runs.settled(0)) == []


@pytest.mark.parametrize(
    ("command", "code", "env", "advice"),
    [
        ("status", "ExpiredToken", {}, "expired; sign in again"),
        ("logs", "AccessDenied", {}, "access denied to DescribeStacks"),
        ("trace", "", {"AWS_DEFAULT_REGION": None, "AWS_REGION": None}, "add --region"),
        ("status", "", {"AWS_ACCESS_KEY_ID": None, "AWS_SECRET_ACCESS_KEY": None}, "run `aws configure`"),
    ],
)
def test_a_refusal_is_one_line_with_the_fix(tmp_path, command, code, env, advice):
    refusal = f"<ErrorResponse><Error><Code>{code}</Code><Message>no</Message></Error></ErrorResponse>"
    folder = write_service(tmp_path, "flows: [{name: f, process: [{type: log}]}]")
    with Stub(lambda _: (403, {}, refusal.encode())) as aws:
        done = cli(command, folder, env={"AWS_ENDPOINT_URL": aws.url, **env})
    [line] = done.stderr.splitlines()
    assert (done.returncode, advice in line) == (1, True)
