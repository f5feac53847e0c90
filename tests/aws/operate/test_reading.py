"""What the emulator cannot show: pages, refusals, CloudWatch's patterns, and events out of order."""

import datetime
import json
import random
import re
import shlex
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
from flowless.aws.stack.template import render
from flowless.compiler.compile import compile_service
from tests.support.aws_stub import Stub
from tests.support.cli import cli
from tests.support.flows import write_service
from tests.support.queue_world import QueueWorld

NOW = int(time.time() * 1000)


def matches(pattern, message):
    """The kinds of CloudWatch's filter patterns that flowless writes."""
    assert len(pattern) <= 1024
    if pattern.startswith("?"):
        assert re.fullmatch(r'(\?(\w+|"[\w :]+") ?)+', pattern)
        return any(term.lstrip("?") in message for term in shlex.split(pattern))
    if levels := re.fullmatch(r'\{ \$\.Failures > 0((?: \|\| \$\.level = "\w+")+) \}', pattern):
        record = json.loads(message) if message.startswith("{") else {}
        return record.get("Failures", 0) > 0 or f'"{record.get("level")}"' in levels[1]
    if not pattern.startswith("{"):
        assert re.fullmatch(r'("[\w.:-]+")?', pattern)
        return pattern.strip('"') in message
    tests = re.fullmatch(r"\{ \$\.flowless_run > 0 && \((.+)\) \}", pattern)[1].split(" || ")
    pairs = [re.fullmatch(r'\$\.(\w+) = "([\w-]+)"', test).groups() for test in tests]
    return any(json.loads(message).get(key) == value for key, value in pairs)


def flow_of(request):
    return re.sub(r"/aws/lambda/s-dev-(.*)-\w{8}", r"\1", json.loads(request.body)["logGroupName"])


@pytest.fixture
def logged(monkeypatch):
    """Makes a stack whose flows logged these lines. Every listing starts with an empty page."""
    groups = {}

    def answer(request):
        asked = json.loads(request.body)
        found = [
            e
            for e in groups.get(flow_of(request), ())
            if matches(asked.get("filterPattern", ""), e["message"])
        ]
        first = int(asked.get("nextToken", -100))
        page = {"events": found[first : first + 100] if first >= 0 else []}
        more = {"nextToken": str(first + 100)} if first + 100 < len(found) else {}
        return 200, {}, json.dumps(page | more).encode()

    def stack_of(template=None, deployed_at=NOW + 1, **lines):
        for flow, each in lines.items():
            groups[flow] = [{"eventId": str(at), "timestamp": NOW + at, "message": text} for at, text in each]
        described = {"service": "s", "flows": {flow: {"name": flow, "logGroup": flow} for flow in lines}}
        record = {"StackName": "s-dev", "StackId": "id", "StackStatus": "CREATE_COMPLETE"}
        record["CreationTime"] = datetime.datetime.fromtimestamp(deployed_at / 1000)
        return DeployedStack(Account(), record, template or with_description({}, described))

    with Stub(answer) as stub:
        monkeypatch.setenv("AWS_ENDPOINT_URL", stub.url)
        stack_of.requests = stub.requests
        yield stack_of


def test_every_page_of_every_flow_is_read_in_order_of_time(logged):
    stack = logged(a=[(n, str(n)) for n in range(0, 500, 2)], b=[(n, str(n)) for n in range(1, 500, 2)], c=[])
    assert [line.text for line in log_search.read(stack, log_search.Choice(), 0)] == list(
        map(str, range(500))
    )


def test_a_runs_id_finds_the_lines_of_the_flows_that_it_calls(logged, tmp_path):
    flows = "flows: [{name: a, process: [{type: flow-ref, flow: b}]}, {name: b, process: [{type: log}]}]"
    world = QueueWorld(write_service(tmp_path, flows))
    _, run = world.run("a", "other"), world.run("a", "mine")
    world.close()
    lines = log_search.read(logged(a=list(enumerate(world.lines))), log_search.Choice(id=run.event_id), 0)
    assert [line.record["pid"] for line in lines] == [run.pid]


def test_lambdas_own_lines_show_only_when_they_tell_of_trouble(logged):
    killed = "REPORT RequestId: 1\tDuration: 3 ms\tStatus: error\tError Type: Runtime.OutOfMemory"
    stack = logged(a=list(enumerate(["START RequestId: 1", "REPORT RequestId: 0", killed, "printed"])))
    lines = log_search.read(stack, log_search.Choice(), 0)
    assert [(line.level, line.text) for line in lines] == [("error", killed), ("info", "printed")]


@pytest.mark.parametrize("level", ["warn", "error"])
def test_cloudwatch_itself_leaves_out_the_lines_below_a_level(logged, level):
    records = [{"level": name} for name in ("INFO", "WARNING", "ERROR", "error")]
    records += [{"flowless_run": 1, "Failures": count} for count in (0, 1)]
    texts = ["level=WARNING a", "level=ERROR b", "[ERROR] c", "Traceback (", "1 Task timed out", "no error"]
    texts += ["REPORT Status: timeout", "REPORT Status: error", "RequestId: 1 Error: Runtime exited"]
    stack = logged(a=list(enumerate([*map(json.dumps, records), *texts, *['{"level": "INFO"}'] * 1000])))
    choice = log_search.Choice(level=level)

    picked = list(log_search.read(stack, choice, 0))

    assert len(logged.requests) == 4
    assert picked == list(filter(choice.admits, log_search.search(stack, ["a"], "", 0)))
    assert len(picked) == {"warn": 12, "error": 10}[level]


def run_line(pid, parent="", flow="a"):
    record = {
        "flowless_run": 1,
        "outcome": "ok",
        "pid": pid,
        "event_id": uuid.uuid4().hex,
        "flow": flow,
    }
    timing = {"function_request_id": "r", "Duration": 1, "_aws": {"Timestamp": NOW}}
    return json.dumps(record | timing | ({"parent_pid": parent, "parent_flow": "called"} if parent else {}))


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


WIRED = """
service: {name: s}
flows:
  - {name: api, process: [{type: queue-dispatch, subject: '"work"'}, {type: publish-event, subject: '"placed"'}]}
  - {name: worker, source: {type: queue, settings: {subject: work}}, process: []}
  - {name: mailer, source: {type: events, settings: {subject: placed}}, process: [{type: queue-dispatch, subject: '"post"'}]}
  - {name: poster, source: {type: queue, settings: {subject: post}}, process: []}
  - {name: apart, source: {type: queue, settings: {subject: other}}, process: []}
"""


@pytest.mark.parametrize("start", ["api", "worker", "poster"])
@pytest.mark.parametrize("is_since_deploy", [True, False])
def test_a_trace_follows_the_queues_unless_the_stack_has_changed_since(
    logged, tmp_path, start, is_since_deploy
):
    parents = {"api": "", "worker": "api", "mailer": "api", "poster": "mailer"}
    pids = {flow: str(uuid.uuid4()) for flow in parents}
    lines = {flow: [(0, run_line(pids[flow], pids.get(parent), flow))] for flow, parent in parents.items()}
    template = render(compile_service(write_service(tmp_path, WIRED), purpose="build"))
    stack = logged(template, NOW + (-1000 if is_since_deploy else 1000), **lines)

    [request] = LogTracer([stack], 0, pytest.fail).requests(pids[start])

    assert {run.flow for run in request} == set(parents)
    assert (list(map(flow_of, logged.requests)).count("apart") == 1) == is_since_deploy


@pytest.mark.parametrize("told_by", ["pid", "event_id"])
def test_a_stop_that_made_a_dead_letter_is_marked_and_gets_its_reason(logged, told_by):
    parent = str(uuid.uuid4())
    stop = {"outcome": "stop", "service": "s"}
    runs = [json.loads(run_line(str(uuid.uuid4()), parent)) | stop for _ in range(2)]
    letter = {"message": "the message was dead-lettered", "error": "rejected", "function_request_id": "r"}
    lines = map(json.dumps, [*runs, {**letter, told_by: runs[1][told_by]}])
    [request] = LogTracer([logged(a=list(enumerate(lines)))], 0, pytest.fail).requests(runs[0]["pid"])
    assert [(run.is_dead_lettered, run.error) for run in request] == [(False, ""), (True, "rejected")]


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
