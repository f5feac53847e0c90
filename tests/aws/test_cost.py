"""`flowless cost` agrees with the calls, runs and events that flows really make."""

from collections import Counter
from types import SimpleNamespace

import pytest

from flowless.aws.cost.tally import Assumptions, UsageCounter
from flowless.components.files.driver import announce
from tests.support.aws_calls import recording
from tests.support.commands import command
from tests.support.environment import ROOT
from tests.support.flows import write_service
from tests.support.lambda_events import http_event

WORK = "{type: set-payload, value: body}"
KEY = "key: eventID"
BLOCKS = {
    "plain": f"{WORK}, {{type: log}}, {{type: log, level: debug}}",
    "store": f"{{type: object-write, {KEY}}}, {{type: object-read, {KEY}}}, {{type: object-delete, {KEY}}}",
    "update": f"{{type: object-update, {KEY}, value: '1'}}",
    "cache": f"{{type: cache-scope, {KEY}, body: [{WORK}]}}, {{type: invalidate-cache, {KEY}}}",
    "dedupe": f"{{type: dedupe, {KEY}, process: [{WORK}]}}",
    "retry": "{type: retry, process: [{type: throttle, limit: 1000}]}",
    "sends": """{type: queue-dispatch, subject: '"s"'}, {type: publish-event, subject: '"e"'}""",
    "request": """{type: queue-dispatch, subject: '"s"', awaitReply: true}""",
    "loop": f"{{type: foreach, items: body, body: [{{type: object-write, {KEY}}}]}}",
    "call": "{type: flow-ref, flow: callee}, {type: flow-ref, flow: callee}",
    "choice": f"{{type: if, condition: 'false', then: [{WORK}, {WORK}], else: [{{type: object-write, {KEY}}}]}}",
    "fork": f"{{type: fork, branches: [[{{type: object-write, {KEY}}}], [{WORK}]]}}",
    "handled": f"{{type: handle-errors, process: [{WORK}], error: [{{type: object-write, {KEY}}}]}}",
    "pages": f"{{type: paginate, start: '1', next: 'vars.cursor < size(body) ? vars.cursor + 1 : null', process: [{WORK}]}}",
    "split": f"{{type: split}}, {{type: object-write, {KEY}}}",
    "split and join": f"{{type: split}}, {WORK}, {{type: aggregate}}, {{type: log}}",
    "timed join": "{type: split}, {type: aggregate, completionTimeout: 1m}, {type: log}",
    "groups": "{type: aggregate, correlation: '1', completionSize: '4'}, {type: log}",
    "barrier": f"""{{type: queue-dispatch, subject: '"s"'}}, {{type: barrier, timeout: 1m, await: [{{flow: w}}]}}, {WORK}""",
}
SOURCES = {
    "http": "{type: http, settings: {path: /f, correlationIdHeader: x-id}}",
    "durable": "{type: http, settings: {path: /f, durable: true}}",
    "queue": "{type: queue, settings: {subject: in}}",
    "cron": "{type: cron, settings: {schedule: '@daily'}}",
}
OTHERS = f"""
  - {{name: w, source: {{type: queue, settings: {{subject: s, delivery: at-least-once}}}}, process: [{WORK}]}}
  - {{name: v, source: {{type: events, settings: {{subject: e, delivery: at-least-once}}}}, process: [{WORK}]}}
  - {{name: callee, process: [{{type: object-write, {KEY}}}]}}
"""
MESSAGES, ELEMENTS = 4, 20
NOT_THE_FUNCTIONS = ("ReceiveMessage", "DeleteMessageBatch", "apigateway:Request", "scheduler:Invocation")


def service(blocks, source="http", aws="{}"):
    return f"aws: {aws}\nflows:\n  - {{name: f, source: {SOURCES[source]}, process: [{blocks}]}}{OTHERS}"


def units_of(call):
    if call.operation == "TransactWriteItems":
        return 2 * len(call.params["TransactItems"])
    return sum(map(len, call.params["RequestItems"].values())) if call.operation == "BatchWriteItem" else 1


def compare(world, calls, messages, assumed):
    tally = UsageCounter(world.function("f"), assumed).message()
    estimated, units = Counter(), Counter()
    for key, times in tally.calls.items():
        if not key[1].endswith(NOT_THE_FUNCTIONS):
            estimated[key[1]] += times * messages
            units[key[1]] += tally.units[key] * messages
    assert dict(estimated) == pytest.approx(Counter(f"{call.service}:{call.operation}" for call in calls))
    assert units.total() == pytest.approx(sum(map(units_of, calls)))
    world.runs[:] = world.runs_of("f")
    assert tally.totals["runs"] * messages == pytest.approx(len(world.runs))
    return tally


@pytest.mark.parametrize(
    ("name", "source"),
    [*((name, "http") for name in BLOCKS), *(("store", source) for source in ("durable", "queue", "cron"))],
)
def test_the_estimate_counts_what_a_flow_does(world_of, name, source):
    world = world_of(service(BLOCKS[name], source))
    host = world.host(world.function("f"))
    # Side by side, elements can share a transaction, for which the estimate gives no credit.
    host.overlaps = False
    body = list(range(ELEMENTS))
    if source == "queue":
        for _ in range(MESSAGES):
            world.put("f", body)
    with recording() as calls:
        for number in range(MESSAGES):
            if source == "cron":
                host.call({"flowless.tick": 1, "time": f"2030-01-0{number + 1}T00:00:00Z"})
            elif source != "queue":
                host.call(http_event("POST", "/f", body, headers={"x-id": str(number)}))
            world.settle()
    tally = compare(world, calls, MESSAGES, Assumptions(elements=ELEMENTS))
    assert tally.totals["events"] * MESSAGES == pytest.approx(len(world.events()))
    assert tally.totals["log_lines"] * MESSAGES == pytest.approx(len(world.lines))


def test_a_record_bears_its_share_of_its_file(world_of):
    world = world_of(
        f"""
        connectors: [{{name: in, type: file, settings: {{root: "s3://inbox/", localRoot: inbox}}}}]
        flows: [{{name: f, source: {{type: file, connector: in, settings: {{pattern: "*.csv", format: csv}}}}, process: [{WORK}]}}]
        """
    )
    (world.folder / "inbox").mkdir()
    (world.folder / "inbox/a.csv").write_text("n\n" + "1\n" * ELEMENTS)
    announce(world, world.function("f"), "a.csv")
    with recording() as calls:
        world.settle()
    # Locally the file is read from its folder.
    read = SimpleNamespace(service="s3", operation="GetObject")
    compare(world, [*calls, read], ELEMENTS, Assumptions(elements=ELEMENTS))


def cost(folder, text, *args):
    return command("cost", write_service(folder, text), "--json", *args).ok().json()


def parts(report, flow="f"):
    [found] = [each for each in report["flows"] if each["flow"] == flow]
    assert found["dollars"] == pytest.approx(sum(part["dollars"] or 0 for part in found["parts"]))
    return {part["item"]: part["dollars"] for part in found["parts"]}


def test_an_http_flow_pays_for_events_only_with_a_subscriber(tmp_path):
    quiet = parts(cost(tmp_path, service(f"{WORK}, {WORK}"), "--duration", "60ms"))
    assert quiet == pytest.approx(
        {
            "apigateway:Request": 1,
            "lambda:Invoke": 0.2,
            "ms at 1024 MB": 1,
            "bytes of Lambda's own lines": 0.157,
            "bytes of the flow's lines": 0.079,
        },
        abs=0.001,
    )
    for aws, dollars in (
        ("{}", 1),
        ("{events: {level: lifecycle}}", 0.5),
        ("{events: {level: 'off'}}", None),
    ):
        heard = parts(cost(tmp_path, service(f"{WORK}, {WORK}", aws=aws), "--subscribed"))
        assert heard.get("sns:PublishBatch") == pytest.approx(dollars)


def test_a_batch_shares_its_invocation_and_its_waiting(tmp_path):
    text = service("{type: rest, connector: api, path: /x}", "queue")
    text += "connectors: [{name: api, type: http-client, settings: {baseURL: 'https://example.com'}}]"
    alone, ten = (parts(cost(tmp_path, text, "--wait", "200ms", "--batch", size)) for size in ("1", "10"))
    assert alone["outside call"] is None
    assert alone["dynamodb:PutItem"] == ten["dynamodb:PutItem"] == pytest.approx(1.25)
    assert (alone["lambda:Invoke"], ten["lambda:Invoke"]) == pytest.approx((0.2, 0.02))
    assert (alone["ms at 1024 MB"], ten["ms at 1024 MB"]) == pytest.approx((211 / 60, 22 / 60), rel=0.001)


def test_a_month_has_its_queues_metrics_and_alarms(tmp_path):
    aws = "{metrics: flow, alarms: {topic: 'arn:aws:sns:us-east-1:111111111111:ops', messageAge: 0}}"
    month = cost(tmp_path, service(WORK, aws=aws))["month"]
    # Each of four flows has two alarms on failures, and each of two queues one on dead letters.
    assert {part["item"]: part["quantity"] for part in month["parts"]} == {
        "polled by Lambda": 2,
        "metrics": 12,
        "alarms": 10,
    }
    assert month["dollars"] == pytest.approx(0.52 + 3.6 + 1)


def test_a_plugin_declares_its_calls(tmp_path):
    plugin = """
    from flowless.plugin import Site, Step, block

    def plan(site: Site) -> None:
        site.count_calls("s3:PutObject", 2)
        site.count_calls("kinesis:PutRecord")

    @block("archive", plan=plan)
    def archive() -> Step:
        return lambda message: None
    """
    write_service(tmp_path, service("{type: archive}"), **{"plugins/archive.py": plugin})
    found = parts(command("cost", tmp_path, "--json").ok().json())
    assert (found["s3:PutObject"], found["kinesis:PutRecord"]) == (pytest.approx(10), None)


@pytest.mark.parametrize(
    "args", [("--batch", "0"), ("--elements", "1e3"), ("--wait", "soon"), ("--flow", "g")]
)
def test_a_wrong_argument_is_named(tmp_path, args):
    done = command("cost", write_service(tmp_path, service(WORK)), *args)
    assert done.returncode and (args[0] in done.stderr or 'flow "g"' in done.stderr)


def test_the_manuals_example_is_what_the_command_prints():
    page = (ROOT / "docs/reference/deploying.md").read_text(encoding="utf-8")
    shown = page.partition("$ flowless cost samples/orders --flow orders-api\n")[2].partition("```")[0]
    printed = command("cost", ROOT / "samples/orders", "--flow", "orders-api").ok().stdout
    assert [part in printed for part in shown.split("…\n") if part] == [True, True]
