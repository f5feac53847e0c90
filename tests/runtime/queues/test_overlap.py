"""The messages of a standard queue's batch, side by side."""

import json
import threading
import time
from collections import Counter

import pytest

from flowless.compiler.compile import compile_service
from tests.support.aws_calls import intercepting, timed_out
from tests.support.aws_stub import Stub
from tests.support.cli import cli
from tests.support.commands import command
from tests.support.environment import ACCOUNT
from tests.support.flows import problems_of, write_service
from tests.support.lambda_events import sqs_event, sqs_record
from tests.support.lambda_function import LambdaFunction
from tests.support.process_events import check_events
from tests.support.queue_world import Crash

CALL = "{type: rest, connector: api, path: /, query: {n: body}}"
PYTHON = "{type: python, function: work.work}"
LOG = "{type: log, name: seen, message: string(body)}"
PLUGIN = """
from flowless.plugin import Step, block

@block("silent")
def silent() -> Step:
    return lambda message: None

@block("declared", network=True, concurrent=True)
def declared() -> Step:
    return lambda message: None
"""


def service(blocks, source="", flow="", url="https://api.example.com", queue=""):
    return f"""
        queues: [{{subject: work, {queue}}}]
        connectors:
          - {{name: api, type: http-client, settings: {{baseURL: "{url}"}}}}
          - {{name: db, type: database, settings: {{driver: postgres, dsn: "postgres://db.example.com/x"}}}}
        flows:
          - {{name: work, source: {{type: queue, settings: {{subject: work, {source}}}}}, process: [{blocks}], {flow}}}
          - {{name: helper, process: [{PYTHON}]}}
    """


def written(folder, text, code="def work(body): return body"):
    return write_service(folder, text, **{"work.py": code, "plugins/own.py": PLUGIN})


@pytest.fixture
def batch(world_of):
    """Gives a world with these bodies in its queue, and their records."""

    def make(text, *bodies):
        app = world_of(text.replace(PYTHON, LOG))
        for body in bodies:
            app.put("work", json.dumps(body))
        return app, app.receive("work")

    return make


@pytest.mark.parametrize(
    ("text", "invocations", "messages"),
    [
        (service(CALL), 8, 10),
        (service("{type: flow-ref, flow: helper, oneWay: true}"), 8, 10),
        (service("{type: declared}"), 8, 10),
        (service(LOG), 8, 1),
        (service(f"{CALL}, {PYTHON}"), 8, 1),
        (service(f"{CALL}, {{type: flow-ref, flow: helper}}"), 8, 1),
        (service(CALL, flow=f"error: [{PYTHON}]"), 8, 1),
        (service(f"{CALL}, {{type: silent}}"), 8, 1),
        (service("{type: sql, connector: db, query: select 1}"), 8, 1),
        (service(PYTHON, "concurrency: 4"), 8, 4),
        (service(CALL, "concurrency: 1"), 8, 1),
        (service(CALL, "listeners: 8"), 8, 1),
        (service(CALL, flow="workers: 20"), 20, 1),
        (service(CALL, "listeners: 25, concurrency: 10"), 2, 10),
        (service(CALL, "listeners: 100, concurrency: 3", "workers: 10"), 3, 3),
        (service(CALL, queue="fifo: true"), 8, 1),
        (service(CALL, "batch: {size: 5}"), 8, 1),
    ],
    ids=lambda value: "" if isinstance(value, str) else None,
)
def test_how_many_run_at_once(tmp_path, text, invocations, messages):
    function = compile_service(written(tmp_path, text)).functions["work"]
    assert function.needs.queues.source.listeners == invocations
    assert function.config["queue"].get("concurrency", 1) == messages


@pytest.mark.parametrize(
    ("source", "flow", "expected"),
    [("", "", (8, 10)), ("listeners: 3", "", (8, 1)), ("concurrency: 5", "workers: 20", (4, 5))],
)
def test_the_elements_of_a_split_follow_their_source(tmp_path, source, flow, expected):
    text = service(f"{{type: split, items: body}}, {CALL}", source, flow)
    function = compile_service(written(tmp_path, text)).functions["work"]
    assert (
        function.needs.queues.own.listeners,
        function.config["ownQueue"].get("concurrency", 1),
    ) == expected


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (service(CALL, "concurrency: 2", queue="fifo: true"), "a FIFO queue keeps its order"),
        (service(CALL, "concurrency: 2", "workers: 1"), "a FIFO queue keeps its order"),
        (service(CALL, "concurrency: 2, batch: {size: 5}"), "an invocation has one run"),
        (service(CALL, "concurrency: 5, listeners: 9"), '"concurrency" can be 4 at most'),
        (service(CALL, "concurrency: 11"), "at most 10"),
    ],
    ids=lambda value: value[:30].strip(),
)
def test_what_is_refused(tmp_path, text, problem):
    [found] = problems_of(written(tmp_path, text))
    assert problem in found


@pytest.mark.parametrize(("source", "at_once"), [("", 10), ("concurrency: 2", 2), ("listeners: 4", 1)])
def test_each_message_has_its_own_outcome_and_events(batch, source, at_once):
    together, in_flight, counts = threading.Barrier(at_once, timeout=20), [], []

    def answer(request):
        in_flight.append(request)
        counts.append(len(in_flight))
        together.wait()
        in_flight.remove(request)
        return {"/?n=3": 400, "/?n=6": 503}.get(request.path, 200), {}, "{}"

    with Stub(answer) as api:
        app, records = batch(service(CALL, source, url=api.url), *range(10))
        assert app.handle("work", *records) == [records[6]["messageId"]]
    assert max(counts) == at_once
    assert [letter.body for letter in app.dead_letters()] == [3]
    assert Counter(run.outcome for run in app.runs) == {"ok": 8, "error": 2}
    check_events(list(map(json.loads, app.events())))


@pytest.mark.parametrize("concurrency", [1, 10])
def test_the_inbox_is_written_side_by_side_before_each_run_and_before_the_answer(batch, concurrency):
    app, records = batch(service(LOG, f"concurrency: {concurrency}"), *range(10))
    together, written = threading.Barrier(10, timeout=20), []

    def write(call, proceed):
        together.wait()
        item, response = call.params["Item"], proceed()
        written.append((item["pk"]["S"].rpartition("#")[2], "done" in item))
        return response

    was_claimed = []
    app.on_run = lambda run: was_claimed.append((run.event_id, False) in written)
    with intercepting(write):
        assert app.handle("work", *records) == []
        assert sum(is_done for _, is_done in written) == 10
    assert was_claimed == [True] * 10


@pytest.mark.parametrize("concurrency", [1, 10])
def test_a_message_that_crashes_the_function_takes_no_other_with_it(batch, concurrency):
    write = "{type: object-write, key: string(body)}"
    app, records = batch(
        service(write, f"concurrency: {concurrency}", queue="maxReceives: 1"), 1, "bad", 2, 3
    )
    has_crashed = []

    def crash(call, proceed):
        if has_crashed or (
            call.service == "dynamodb" and "#bad" in str(call.params) and "inbox#" not in str(call.params)
        ):
            has_crashed.append(True)
            raise Crash
        return proceed()

    with intercepting(crash):
        while records or not app.is_empty():
            try:
                unfinished = app.handle("work", *records)
                app.account.queues.delete(
                    app.queue_of("work").name, {each["messageId"] for each in records} - {*unfinished}
                )
            except RuntimeError:
                has_crashed.clear()
            app.clock.advance(100)
            records = app.receive("work")
    assert [letter.body for letter in app.dead_letters()] == ["bad"]
    assert sum("done" in item for item in app.items("inbox#")) == 3


@pytest.mark.parametrize("concurrency", [1, 10])
def test_a_claim_that_the_client_sent_twice_still_runs(batch, concurrency):
    app, records = batch(service(LOG, f"concurrency: {concurrency}"), 1, 2)
    with intercepting(lambda call, proceed: (proceed(), proceed())[1]):
        assert app.handle("work", *records) == []
    assert sorted(app.said("seen")) == [1, 2]
    assert [run.transport.attempt for run in app.runs] == [1, 1]


@pytest.mark.parametrize("concurrency", [1, 10])
def test_a_lost_claim_holds_back_only_its_own_message(batch, concurrency):
    app, records = batch(service(LOG, f"concurrency: {concurrency}"), 1, 2, 3)
    first = threading.Semaphore()

    def lose_one(call, proceed):
        if first.acquire(blocking=False):
            raise timed_out(call)
        return proceed()

    with intercepting(lose_one):
        assert len(app.handle("work", *records)) == 1
    assert len(app.said("seen")) == 2


def test_two_copies_in_one_batch_run_once_and_are_both_acknowledged(batch):
    app, records = batch(service(LOG, "concurrency: 10"), 1, 2)
    assert app.handle("work", *records, records[0]) == []
    assert sorted(app.said("seen")) == [1, 2]


@pytest.mark.parametrize(
    "blocks",
    [
        f"{{type: dedupe, key: '\"same\"', process: [{LOG}]}}",
        "{type: object-update, key: '\"n\"', value: '(current == null ? 0 : current) + 1'}",
        f"{{type: aggregate, correlation: '\"all\"', completionSize: '10', strategy: expression, expression: body}}, {LOG}",
    ],
    ids=["dedupe", "object-update", "aggregate"],
)
def test_the_messages_of_one_invocation_do_not_compete_for_an_item(batch, blocks):
    def calls_with(concurrency):
        app, records = batch(service(blocks, f"concurrency: {concurrency}"), *range(10))
        calls = []
        with intercepting(
            lambda call, proceed: (calls.append(call.operation), time.sleep(0.001), proceed())[2]
        ):
            assert app.handle("work", *records) == []
        return Counter(calls)

    assert calls_with(10) == calls_with(1)


def test_sleeps_overlap_on_a_local_clock(batch):
    once = "{type: if, condition: vars.attempt == 1, then: [{type: fail, kind: intermittent}]}"
    retry = f"{{type: retry, initialDelay: 2s, jitter: false, process: [{once}]}}"
    app, records = batch(service(retry, "concurrency: 10, timeout: 5s"), *range(10))
    assert app.handle("work", *records) == []


def test_with_mocks_the_messages_run_in_order(tmp_path):
    flows = f"""
        connectors: [{{name: api, type: http-client, settings: {{baseURL: "https://api.example.com"}}}}]
        flows:
          - name: send
            process: [{{type: foreach, items: body, body: [{{type: queue-dispatch, subject: '"work"'}}]}}]
          - name: work
            source: {{type: queue, settings: {{subject: work}}}}
            process: [{{type: set-payload, value: vars.item}}, {CALL.replace("type:", "name: call, type:")}]
    """
    write_service(tmp_path, flows)
    mock = json.dumps({"work.call": {"default": {"body": 1}}})
    arguments = (
        "--flow",
        "send",
        "--data",
        json.dumps(list(range(10))),
        "--mocks",
        mock,
        "--spies",
        "work.call",
    )
    [spied] = command("invoke", *arguments, cwd=tmp_path).ok().json()["spies"]
    assert [record["input"]["body"] for record in spied["records"]] == list(range(10))


WORK = """
import time

def work(body):
    while body == "busy":
        pass
    time.sleep(1.6 if body == "blocked" else 0.3)
    print("finished", body)
"""


@pytest.mark.slow
def test_in_lambda_each_message_has_its_own_timeout(tmp_path):
    blocks = PYTHON.replace("type:", "name: slow, type:")
    folder = written(tmp_path / "service", service(blocks, "concurrency: 10, timeout: 1s"), WORK)
    cli("build", folder, "--out", tmp_path / "out").ok()
    with Stub(lambda request: (200, {}, "{}")) as aws:
        env = {"AWS_ENDPOINT_URL": aws.url, "FLOWLESS_ACCOUNT": ACCOUNT}
        with LambdaFunction.from_build(tmp_path / "out", "work", env) as function:
            bodies = ("a", "blocked", "busy", "b")
            records = [sqs_record(json.dumps(body), message_id=body) for body in bodies]
            failures = function.invoke(sqs_event(*records)).response["batchItemFailures"]
            assert sorted(each["itemIdentifier"] for each in failures) == ["blocked", "busy"]
            # By the end of these the blocked call has returned, and must have done no more.
            for _ in range(3):
                response = function.invoke(sqs_event(sqs_record('"c"'), sqs_record('"d"'))).response
                assert response == {"batchItemFailures": []}
    assert "finished blocked" not in function.log
    failed = [json.loads(line) for line in function.log.splitlines() if "flow failed" in line]
    assert [(each["location"], "timed out" in each["error"]) for each in failed] == [("work:slow", True)] * 2
