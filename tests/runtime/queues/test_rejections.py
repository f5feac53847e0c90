"""A message that `validate` rejects is a dead letter, unless its caller hears of it."""

import json

import pytest

from flowless.runtime.metrics import Metrics
from flowless.runtime.ticks import SCHEDULER_INPUT, single_tick
from tests.support.aws_calls import intercepting
from tests.support.lambda_events import http_event
from tests.support.process_events import check_events
from tests.support.state_world import StateWorld

CHECK = "{type: validate, name: check, rules: [{expr: body != 0, message: zero}, {expr: body != 0}]}"
OUT = "{type: log, name: out, message: toJson(body)}"
QUEUE = "{type: queue, settings: {subject: f}}"
REJECTED = 'rejected by block "check" at f:check: zero; rule 1 failed'


@pytest.fixture
def world_of(tmp_path):
    worlds = []

    def make(text):
        worlds.append(StateWorld(tmp_path, text))
        return worlds[-1]

    yield make
    worlds.pop().close()


def service(process, source=QUEUE, sender="", more=""):
    return f"""
    flows:
      - name: f
        {source and f"source: {source}"}
        process: [{process}]
        error: [{{type: log, name: caught, message: vars.error.message}}]
      - {{name: sender, process: [{sender}]}}
    {more}
    """


def mend(world, text):
    """Deploy with rules that take everything, and redrive."""
    world.redeploy(text.replace("!= 0", "!= -1"))
    world.redrive([letter.id for letter in world.dead_letters()])
    world.settle()


@pytest.mark.parametrize(
    ("source", "sender"),
    [
        (QUEUE, """{type: queue-dispatch, subject: '"f"'}"""),
        ("{type: events, settings: {subject: f}}", """{type: publish-event, subject: '"f"'}"""),
        ("", "{type: flow-ref, flow: f, oneWay: true}"),
    ],
    ids=["queue", "events", "one way"],
)
def test_it_is_a_dead_letter_at_once_and_its_run_a_stop(world_of, source, sender):
    world = world_of(text := service(f"{CHECK}, {OUT}", source, sender))
    world.run("sender", 0, {"v": 1})
    world.run("sender", 1)
    world.settle()
    [letter] = world.dead_letters()
    assert (letter.body, letter.vars, letter.block, letter.error) == (0, {"v": 1}, "check", REJECTED)
    assert (letter.kind, letter.status, letter.attempts) == ("logical", 422, 1)
    assert sorted((run.outcome, run.status) for run in world.runs_of("f")) == [
        ("ok", "completed"),
        ("stop", "completed"),
    ]
    assert world.said("caught") == [] and world.is_empty()
    check_events(world.events())
    mend(world, text)
    assert (world.said("out"), world.dead_letters()) == ([1, 0], [])


@pytest.mark.parametrize(
    "nest",
    [
        "{type: enrich, body: [CHECK]}",
        "{type: foreach, items: '[1]', mode: map, body: [CHECK]}",
        "{type: fork, branches: [[], [CHECK]]}",
        "{type: flow-ref, flow: sender}",
    ],
)
def test_wherever_the_block_stands(world_of, nest):
    world = world_of(service(nest.replace("CHECK", CHECK), sender=CHECK))
    world.put("f", 0)
    world.settle()
    flow = "sender" if "flow-ref" in nest else "f"
    assert [letter.error for letter in world.dead_letters()] == [REJECTED.replace("f:", f"{flow}:")]


def test_filter_and_on_reject_discard_on_purpose(world_of):
    discard = f"{{type: validate, rules: [{{expr: body != 0}}], onReject: [{OUT}]}}"
    world = world_of(service(f"{{type: filter, condition: body != 1}}, {discard}"))
    world.put("f", 0)
    world.put("f", 1)
    world.settle()
    assert (world.said("out"), world.dead_letters(), world.is_empty()) == ([0], [], True)


def test_a_caller_hears_of_it_instead_while_it_waits(world_of):
    ask = """{type: queue-dispatch, subject: '"f"', awaitReply: true, timeout: 5s}"""
    world = world_of(service(CHECK, sender=ask))
    assert world.run("sender", 0).message.vars["validationErrors"] == ["zero", "rule 1 failed"]
    assert world.dead_letters() == []

    world.host(world.function("sender")).post = None
    assert world.run("sender", 0).error.status == 504
    world.settle()
    assert [letter.error for letter in world.dead_letters()] == [REJECTED]


def test_a_durable_request(world_of):
    world = world_of(service(CHECK, "{type: http, settings: {path: /f, durable: true}}"))
    assert world.host(world.function("f")).call(http_event("POST", "/f", "0"))["statusCode"] == 202
    world.settle()
    assert [(letter.subject, letter.error) for letter in world.dead_letters()] == [("resume:f", REJECTED)]


def test_a_queued_message_without_a_good_token(world_of):
    check = "{type: jwt-validate, mode: jwks, jwksUrl: 'https://127.0.0.1:9/keys', audience: shop}"
    world = world_of(service(check))
    world.put("f", 0)
    world.settle()
    [letter] = world.dead_letters()
    assert letter.status == 401 and letter.error.endswith("there is no token")


def test_a_rejected_tick_is_no_success(world_of):
    world = world_of(service(CHECK))
    host = world.host(world.function("f"))
    metrics = Metrics(host, {**host.config, "successes": ["ok", "stop"]})
    lines = [json.loads(metrics.run_line(world.run("f", body), 0)) for body in (0, 1)]
    assert [line["Successes"] for line in lines] == [0, 1]


def test_a_batch_is_kept_whole_and_its_redrive_is_no_duplicate(world_of):
    once = "{type: foreach, items: body, body: [{type: dedupe, key: vars.item, process: []}]}"
    check = "{type: validate, rules: [{expr: 'body.all(n, n != 0)'}]}"
    batch = "{type: queue, settings: {subject: f, batch: {size: 2, period: 0s}}}"
    world = world_of(service(f"{once}, {check}, {OUT}", batch))
    world.put("f", 0)
    world.put("f", 1)
    world.settle()
    letters = {letter.body: letter.id for letter in world.dead_letters()}
    assert letters.keys() == {0, 1}
    world.redrive([letters[1]])
    world.settle()
    assert world.said("out") == [[1]]


def test_it_holds_its_group(world_of):
    source = "{type: queue, settings: {subject: f, onDeadLetter: hold}}"
    world = world_of(text := service(f"{CHECK}, {OUT}", source, more="queues: [{subject: f, fifo: true}]"))
    for body in (0, 1):
        world.put("f", body, MessageGroupId="a", MessageDeduplicationId=str(body))
    world.settle()
    assert world.said("out") == []
    mend(world, text)
    assert world.said("out") == [0, 1]


def test_a_redrive_takes_up_its_routing_slip(world_of):
    send = """{type: queue-dispatch, subject: '"f"', slip: '["last"]'}"""
    last = f"  - {{name: last, source: {{type: queue, settings: {{subject: last}}}}, process: [{OUT}]}}"
    world = world_of(text := service(CHECK, sender=send, more=last))
    world.run("sender", 0)
    world.settle()
    assert world.said("out") == []
    mend(world, text)
    assert world.said("out") == [0]


@pytest.mark.parametrize("on_error", ["skip", "abort"])
def test_an_element_aborts_nothing_and_its_group_waits_for_its_redrive(world_of, on_error):
    split = f"{{type: split, onError: {on_error}}}"
    world = world_of(text := service(f"{split}, {CHECK}, {{type: aggregate}}, {OUT}"))
    world.put("f", [0, 1, 2])
    world.settle()
    assert (world.said("out"), [letter.body for letter in world.dead_letters()]) == ([], [0])
    mend(world, text)
    assert world.said("out") == [[0, 1, 2]]


def test_an_element_can_be_redriven_after_another_has_aborted_the_split(world_of):
    divide = "{type: set-payload, value: 'body == 1 ? body.x : body'}"
    text = f"flows: [{{name: f, process: [{{type: split, onError: abort}}, {CHECK}, {divide}, {OUT}]}}]"
    world = world_of(text)
    world.start("f", [0, 1])
    world.settle()
    assert len(world.dead_letters()) == 2
    mend(world, text)
    assert world.said("out") == [0]


def test_a_rejected_page_keeps_its_cursor_for_the_redrive(world_of):
    page = "{type: set-payload, value: vars.cursor}"
    pages = f"{{type: paginate, start: '2', next: 'body > 0 ? body - 1 : null', reserve: 1h, process: [{page}, {CHECK}, {OUT}]}}"
    world = world_of(text := service(pages))
    world.put("f", {})
    world.settle()
    assert (world.said("out"), len(world.dead_letters())) == ([2, 1], 1)
    mend(world, text)
    assert world.said("out") == [2, 1, 0]


WAITER = f"{{type: barrier, timeout: 1h, await: [{{flow: f, key: '1', by: '1'}}]}}, {OUT}"


def test_it_fails_a_barrier_which_passes_once_both_are_redriven(world_of):
    world = world_of(text := service(CHECK, sender=WAITER))
    world.start("sender", 7)
    world.put("f", 0)
    world.settle(horizon=0)
    letters = {letter.flow: letter for letter in world.dead_letters()}
    assert world.said("out") == [] and 'flow "f" failed' in letters["sender"].error
    world.redeploy(text.replace("!= 0", "!= -1"))
    for flow in ("f", "sender"):
        world.redrive([letters[flow].id])
        world.settle(horizon=0)
    assert world.said("out") == [7]


def test_a_barrier_waits_on_while_a_caller_can_try_again(world_of):
    world = world_of(service(CHECK, "{type: http, settings: {path: /f}}", WAITER))
    world.start("sender", 7)
    for body, status, said in (("0", 422, []), ("1", 200, [7])):
        assert world.host(world.function("f")).call(http_event("POST", "/f", body))["statusCode"] == status
        world.settle(horizon=0)
        assert (world.said("out"), world.dead_letters()) == (said, [])


def test_a_tick(world_of):
    cron = "{type: cron, settings: {schedule: '@daily', payload: '0'}}"
    world, sent = world_of(service(CHECK, cron)), []
    host = world.host(world.function("f"))
    host.local = False
    with intercepting(lambda call, proceed: sent.append(call.params) if call.service == "sqs" else proceed()):
        host.call(SCHEDULER_INPUT)
    [letter] = sent
    assert "failed-ticks" in letter["QueueUrl"] and "zero; rule 1 failed" in letter["MessageBody"]
    assert len(world.logged("dead-lettered")) == 1

    world.redeploy(service(CHECK, cron.replace("@daily", "15 * * * * *")))
    world.host(world.function("f")).call(single_tick(world.clock.time()))
    world.settle()
    assert [letter.error for letter in world.dead_letters()] == [REJECTED]
