"""A run goes on at the block where it waited, at any depth, and after edits, failures and redrives."""

import json

import pytest

from tests.support.aws_calls import intercepting, refused
from tests.support.commands import command
from tests.support.flows import problems_of, write_service
from tests.support.lambda_events import http_event
from tests.support.process_events import check_events
from tests.support.queue_world import Crash

DAY = 86400


def say(name, value="body"):
    return f"{{type: log, name: {name}, message: 'toJson([{value}])'}}"


def said(world, name):
    return [value for (value,) in world.said(name)]


def service(process, more="", source="{type: queue, settings: {subject: work}}", queue="maxReceives: 1"):
    sink = f"{{name: sink, source: {{type: queue, settings: {{subject: sink}}}}, process: [{say('got')}]}}"
    queues = f"queues: [{{subject: work, {queue}}}]\n" if "work" in source else ""
    return f"{queues}flows:\n- {{name: f, source: {source}, process: [{process}]}}\n- {sink}\n{more}"


SEND = "{type: queue-dispatch, subject: '\"sink\"'}"
BROKEN = "{type: fail}"
ONCE_DOWN = "{type: if, condition: vars.attempt < 2, then: [{type: fail, kind: intermittent}]}"
RETRY = f"{{type: retry, initialDelay: 1m, process: [{ONCE_DOWN}]}}"
WAITS = {
    "retry": RETRY,
    "throttle": ", ".join(["{type: throttle, key: '\"k\"', limit: 1, interval: 1m}"] * 2),
    "barrier": "{type: barrier, timeout: 1h, await: [{flow: sink, key: '\"k\"', by: '\"k\"'}]}",
    "paginate": "{type: paginate, reserve: 1h, next: 'vars.page < 3 ? vars.page : null', process: [{type: log}]}",
}
# Each with the body that the flow has afterwards, and how often it runs its blocks.
AROUND = {
    "if": ("{type: if, condition: body == 1, then: [INNER]}", 11, 1),
    "else": ("{type: if, condition: body != 1, then: [], else: [INNER]}", 11, 1),
    "switch": ("{type: switch, cases: [{when: body == 2}, {when: body == 1, process: [INNER]}]}", 11, 1),
    "default": ("{type: switch, cases: [{when: body > 1}], default: [INNER]}", 11, 1),
    "foreach": ("{type: foreach, items: '[body, body]', body: [INNER]}", 21, 2),
    "map": ("{type: foreach, mode: map, items: '[1, 2]', body: [INNER]}", [11, 11], 2),
    "enrich": ("{type: enrich, setBody: '[body]', body: [INNER]}", [11], 1),
    "enrich's outer body": ("{type: enrich, body: [INNER]}", 1, 1),
    "try": (f"{{type: handle-errors, process: [INNER, {BROKEN}], error: [{{type: log}}]}}", 11, 1),
    "catch": (f"{{type: handle-errors, process: [{BROKEN}], error: [INNER]}}", 11, 1),
    "flow-ref": ("{type: flow-ref, flow: g}, {type: flow-ref, flow: g}", 21, 2),
    "dedupe": ("{type: dedupe, key: body, process: [INNER]}", 11, 1),
    "cache-scope": ("{type: cache-scope, key: body, body: [INNER]}", 11, 1),
    "retry": ("{type: retry, process: [INNER]}", 11, 1),
    "page": (
        "{type: paginate, next: 'vars.?outer.orValue(0) < 2 ? vars.outer : null', process: [COUNT, INNER]}",
        1,
        2,
    ),
}
COUNT = "{type: set-variable, settings: {name: outer, value: 'vars.?outer.orValue(0) + 1'}}"


@pytest.mark.parametrize("around", AROUND)
@pytest.mark.parametrize("wait", WAITS)
@pytest.mark.slow
def test_no_block_runs_again_after_a_wait_inside_another(world_of, wait, around):
    block, body, passes = AROUND[around]
    inner = f"{say('before')}, {{type: set-payload, value: body + 10}}, {SEND}, {WAITS[wait]}, {say('after')}"
    process = f"{say('first')}, {block.replace('INNER', inner).replace('COUNT', COUNT)}, {say('last')}"
    world = world_of(service(process, f"- {{name: g, process: [{inner}]}}" * (around == "flow-ref")))
    world.put("f", 1)
    world.settle()
    assert [len(said(world, name)) for name in ("first", "before", "after", "got")] == [1, *[passes] * 3]
    assert (said(world, "last"), world.dead_letters()) == ([body], [])
    assert len(world.runs_of("f")) > passes
    check_events(world.events())


def test_a_plugin_s_composite_is_entered_again(world_of, tmp_path):
    world = world_of(service(SEND))
    plugin = """
from flowless.plugin import Chain, Step, block

@block("on-a-copy")
def on_a_copy(process: Chain) -> Step:
    def run(message):
        copy = message.copy()
        halt = process(copy)
        message.set_body([message.body, copy.body])
        return halt
    return run
"""
    text = service(
        f"{{type: on-a-copy, process: [{{type: set-payload, value: body + 1}}, {RETRY}]}}, {say('last')}"
    )
    write_service(world.folder, text, **{"plugins/copies.py": plugin})
    world.redeploy(text)
    world.put("f", 1)
    world.settle()
    assert (said(world, "last"), [run.outcome for run in world.runs]) == ([[1, 2]], ["deferred", "ok"])


@pytest.mark.parametrize(
    ("text", "where"),
    [
        (service(f"{{type: fork, branches: [[{WAITS['barrier']}]]}}"), '"branches" of fork'),
        (
            service(
                "{type: fork, branches: [[{type: flow-ref, flow: g}]]}",
                f"- {{name: g, process: [{WAITS['paginate']}]}}",
            ),
            '"branches" of fork',
        ),
        (
            service(SEND, f"- {{name: g, process: [], error: [{WAITS['paginate']}]}}"),
            'the error chain of "g"',
        ),
    ],
)
def test_a_stored_wait_is_refused_where_no_run_can_resume(tmp_path, text, where):
    (problem,) = problems_of(write_service(tmp_path, text))
    assert f"could not go on inside {where}" in problem


@pytest.mark.parametrize("days", [0, 60])
def test_a_send_is_not_repeated_by_a_redrive_after_an_edit(world_of, days):
    ask = SEND.replace("}", ", awaitReply: true}")
    world = world_of(service(f"{SEND}, {SEND}, {ask}, {BROKEN}"))
    world.put("f", 1)
    world.settle()
    world.clock.advance(days * DAY)
    world.redeploy(
        service(
            f"{{type: log}}, {{type: if, condition: 'true', then: [{SEND}]}}, {SEND}, {ask}, {say('last')}"
        )
    )
    world.redrive()
    world.settle()
    assert (said(world, "got"), said(world, "last")) == ([1, 1, 1], [1])


def test_an_equal_send_after_a_dedupe_is_not_taken_for_the_one_inside(world_of):
    once = f"{{type: dedupe, key: body, process: [{SEND}]}}"
    world = world_of(service(f"{once}, {BROKEN}, {SEND}"))
    world.put("f", 1)
    world.settle()
    world.redeploy(service(f"{once}, {SEND}"))
    world.redrive()
    world.settle()
    assert said(world, "got") == [1, 1]


def test_a_redrive_starts_at_the_last_wait_with_all_its_attempts(world_of):
    down = "{type: fail, kind: intermittent}"
    retry = (
        f"{{type: retry, name: call, initialDelay: 1m, process: [{say('tried', 'vars.attempt')}, {down}]}}"
    )
    world = world_of(service(f"{say('first')}, {retry}"))
    world.put("f", 1)
    world.settle()
    world.redrive()
    world.settle()
    assert (said(world, "first"), said(world, "tried")) == ([1], [1, 2, 3] * 2)


def test_a_message_whose_block_is_gone_never_starts_again(world_of):
    world = world_of(text := service(f"{say('first')}, {RETRY}, {say('last')}"))
    world.put("f", 1)
    world.settle(horizon=1)
    world.redeploy(service(f"{say('first')}, {say('last')}"))
    world.settle()
    assert 'waited at retry in flow "f", and that block is gone' in world.dead_letters()[0].error
    world.redeploy(text)
    world.redrive()
    world.settle()
    assert (said(world, "first"), said(world, "last")) == ([1], [1])


def test_a_copy_of_a_waiting_message_does_not_start_from_the_top(world_of):
    world = world_of(service(f"{say('first')}, {RETRY}, {say('last')}"))
    for _ in range(2):
        world.put("f", 1, MessageAttributes={"flowless.id": {"DataType": "String", "StringValue": "one"}})
        world.settle(horizon=1)
    world.settle()
    assert (said(world, "first"), said(world, "last")) == ([1], [1])


def test_a_waiting_message_goes_back_to_its_own_flow_among_rivals(world_of):
    world = world_of(service(f"{say('first')}, {RETRY}, {say('last')}", RIVAL))
    world.send(world.function("f"), 1)
    world.settle(horizon=1)
    world.pump.prefer(world.function("g"))
    world.settle()
    assert (said(world, "last"), said(world, "rival"), world.dead_letters()) == ([1], [], [])


@pytest.mark.slow
def test_a_message_may_wait_more_often_and_for_longer_than_sqs_allows(world_of):
    rows = "{type: foreach, items: lists.range(body), body: [{type: throttle, limit: 1, interval: 2h}]}"
    source = "{type: queue, settings: {subject: work, timeout: 14m}}"
    world = world_of(service(f"{say('first')}, {rows}, {say('last')}", source=source))
    began = world.clock.time()
    world.put("f", 260)
    world.settle()
    assert world.queue_of("f").receive_limit < 260 and world.clock.time() - began > 20 * DAY
    assert (said(world, "first"), said(world, "last"), world.dead_letters()) == ([260], [260], [])


def test_a_fifo_message_that_waits_for_too_long_is_kept_with_its_place(world_of):
    rows = f"{{type: foreach, items: '[1, 2, 3]', body: [{{type: throttle, limit: 1, interval: 200h}}, {say('row', 'vars.item')}]}}"
    world = world_of(service(rows, queue="fifo: true"))
    world.send(world.function("f"), 1)
    world.settle()
    assert (said(world, "row"), len(world.dead_letters())) == ([1, 2], 1)
    world.redrive()
    world.settle()
    assert (said(world, "row"), world.dead_letters()) == ([1, 2, 3], [])


def test_a_large_checkpoint_is_stored_once_and_removed_at_the_end(world_of):
    rows = f"{{type: foreach, items: body, body: [{RETRY}]}}"
    world = world_of(service(f"{rows}, {say('last', 'size(body)')}"))
    world.put("f", ["x" * 100_000] * 3)
    world.settle(horizon=1)
    (name,) = world.objects("waiting/")
    bucket = world.function("f").config["bucket"].format(account=world.aws.account, region=world.aws.region)
    assert world.aws.client("s3").head_object(Bucket=bucket, Key=name)["ContentLength"] < 410_000
    world.settle()
    assert (said(world, "last"), world.objects("waiting/")) == ([3], [])


@pytest.mark.slow
def test_a_throttled_split_sends_everything(world_of):
    process = f"{{type: split, items: lists.range(body)}}, {{type: throttle, limit: 10, interval: 1m}}, {say('sent')}"
    world = world_of(service(process))
    world.put("f", 120)
    world.settle()
    assert (sorted(said(world, "sent")), world.dead_letters()) == (list(range(120)), [])


def test_a_refusal_by_a_stated_max_wait_uses_up_no_attempt(world_of):
    world = world_of(service(f"{{type: throttle, limit: 1, interval: 1m, maxWait: 1s}}, {say('sent')}"))
    for number in range(8):
        world.put("f", number)
    world.settle()
    assert (sorted(said(world, "sent")), world.dead_letters()) == (list(range(8)), [])


@pytest.mark.parametrize("max_wait", ["", ", maxWait: 1ms"])
def test_an_http_caller_is_told_when_to_come_back(world_of, max_wait):
    world = world_of(
        service(
            f"{{type: throttle, limit: 1, interval: 1m{max_wait}}}",
            source="{type: http, settings: {path: /x}}",
        )
    )

    def call():
        response = world.host(world.function("f")).call(http_event("GET", "/x"))
        return response["statusCode"], response["headers"].get("retry-after")

    assert call() == (200, None)
    world.clock.advance(10)
    assert [call(), call()] == [(429, "50")] * 2
    world.clock.advance(50)
    assert call() == (200, None)


@pytest.mark.parametrize(
    "skip",
    [
        "{type: filter, condition: vars.item != 2}",
        "{type: dedupe, key: 'vars.item == 2 ? 1 : vars.item', process: []}",
    ],
)
def test_filter_and_dedupe_skip_only_their_element(world_of, skip):
    block = f"{{type: if, condition: 'true', then: [{skip}]}}"
    world = world_of(
        service(f"{{type: foreach, items: body, body: [{block}, {say('row', 'vars.item')}]}}, {say('last')}")
    )
    world.put("f", [1, 2, 3])
    world.settle()
    assert (said(world, "row"), said(world, "last")) == ([1, 3], [[1, 2, 3]])
    check_events(world.events())


def test_a_request_whose_function_died_after_dedupe_goes_on_when_it_is_sent_again(world_of):
    once = f"{{type: dedupe, key: body, process: [{say('work')}, {{type: set-payload, value: body + 1}}]}}"
    world = world_of(service(f"{once}, {SEND}", source="{type: http, settings: {path: /x}}"))

    def call():
        response = world.host(world.function("f")).call(http_event("POST", "/x", 1))
        return response["statusCode"], json.loads(response.get("body", "null"))

    def die_at_the_send(request, proceed):
        if request.operation == "SendMessage":
            raise Crash
        return proceed()

    with intercepting(die_at_the_send), pytest.raises(RuntimeError, match="died"):
        call()
    assert call()[0] == 500
    world.clock.advance(40)
    assert [call(), call()] == [(200, 2), (204, None)]
    world.settle()
    assert (said(world, "work"), said(world, "got")) == ([1], [2])


def test_a_duplicate_waits_while_the_first_waits_inside_dedupe(world_of):
    slow = RETRY.replace("1m", "3h, maxDelay: 3h")
    world = world_of(service(f"{{type: dedupe, key: body, process: [{say('work')}, {slow}]}}, {say('last')}"))
    for _ in range(2):
        world.put("f", 1)
    world.settle()
    assert (said(world, "work"), said(world, "last"), world.dead_letters()) == ([1], [1], [])


@pytest.mark.parametrize(("indexes", "handled"), [("[0, 0]", [1]), ("[0, 1]", [1, 1])])
def test_the_passes_of_a_plugin_s_loop_repeat_a_send_if_they_share_an_index(world_of, indexes, handled):
    plugin = """
from flowless.plugin import Loop, Step, block

@block("again")
def again(process: Loop, indexes: list[int]) -> Step:
    def run(message):
        for index in indexes:
            process(message, index)
    return run
"""
    world = world_of(service(SEND))
    text = service(f"{{type: again, indexes: {indexes}, process: [{SEND}]}}")
    write_service(world.folder, text, **{"plugins/loops.py": plugin})
    world.redeploy(text)
    world.put("f", 1)
    world.settle()
    assert said(world, "got") == handled


def test_a_large_message_at_a_barrier_does_not_expire_and_leaves_no_object(world_of):
    world = world_of(service(f"{WAITS['barrier']}, {say('last', 'size(body)')}"))
    world.put("f", ["x" * 200_000])
    world.settle(horizon=1)
    assert ["expires" in item for item in world.items("barrier#waiter")] == [False]
    world.put("sink", 1)
    world.settle()
    assert (said(world, "last"), world.objects()) == ([1], [])


LARGE = "x" * 150_000
ASK = "{type: queue-dispatch, subject: '\"sink\"', awaitReply: true}"
RIVAL = f"- {{name: g, source: {{type: queue, settings: {{subject: work}}}}, process: [{say('rival')}]}}"


def test_progress_that_cannot_be_read_for_a_moment_is_kept(world_of):
    def refuse_reads(call, proceed):
        if call.operation == "GetObject":
            raise refused(call, "SlowDown", 503)
        return proceed()

    world = world_of(service(f"{ASK}, {BROKEN}"))
    world.send(world.function("f"), LARGE)
    world.settle()
    world.clock.advance(20 * DAY)
    world.redeploy(service(f"{ASK}, {say('last', 'size(body)')}"))
    world.redrive()
    with intercepting(refuse_reads):
        world.settle(horizon=1)
    world.settle()
    assert (len(said(world, "got")), said(world, "last")) == (1, [len(LARGE)])


def test_a_rival_that_never_waits_keeps_a_large_and_old_message_for_its_flow(world_of):
    slowly = RETRY.replace("initialDelay: 1m", "initialDelay: 200h, maxDelay: 200h, jitter: false")
    world = world_of(service(f"{ASK}, {slowly}, {slowly}, {say('last', 'size(body)')}", RIVAL))
    world.put("f", [LARGE])
    began = world.clock.time()
    while (age := world.clock.time() - began) < 399 * 3600:
        flow = "f" if not world.runs or 200 * 3600 <= age < 212 * 3600 else "g"
        for record in world.receive(flow):
            if not world.handle(flow, record):
                url = world.aws.queue_url(world.queue_of(flow).name)
                world.aws.client("sqs").delete_message(QueueUrl=url, ReceiptHandle=record["receiptHandle"])
        world.clock.advance(12 * 3600)
    world.settle()
    assert (said(world, "last"), said(world, "rival"), world.dead_letters()) == ([1], [], [])


def test_a_flow_that_no_longer_waits_can_read_and_remove_a_large_checkpoint(world_of):
    world = world_of(service(RETRY))
    world.send(world.function("f"), LARGE)
    world.settle(horizon=1)
    world.redeploy(service(say("last", "size(body)")))
    world.settle()
    assert "that block is gone" in world.dead_letters()[0].error
    world.redrive(from_start=True)
    world.settle()
    assert (said(world, "last"), world.objects("waiting/")) == ([len(LARGE)], [])


@pytest.mark.slow
def test_the_inbox_item_does_not_grow_with_each_new_copy_of_its_message(world_of):
    rows = "{type: foreach, items: lists.range(9), body: [{type: throttle, limit: 1, interval: 240h}]}"
    world = world_of(service(rows))
    world.put("f", 1)
    world.settle(horizon=60 * DAY)
    (item,) = world.items("inbox#")
    assert len([name for name in item if name.startswith("attempts:")]) == 1


@pytest.mark.parametrize(
    ("outer", "inner", "answer"), [("", "2", 2), ("1", "", 1), ("1", "2", 2), ("", "", 0)]
)
def test_the_nearest_build_response_answers_the_caller(world_of, outer, inner, answer):
    def pages(value, process):
        response = value and f"{{type: set-payload, value: '{value}'}}"
        return f"{{type: paginate, next: 'null', buildResponse: [{response}], process: [{process}]}}"

    world = world_of(service(pages(outer, pages(inner, RETRY)), source="{type: http, settings: {path: /}}"))
    run = world.start("f", 0)
    assert (run.outcome, run.message.body) == ("parked", answer)


def test_a_spy_sees_the_message_that_its_block_goes_on_with(tmp_path):
    body = "{type: set-payload, value: vars.item}, {type: throttle, name: gate, limit: 1, interval: 1h}"
    write_service(tmp_path, service(f"{{type: foreach, mode: map, items: body, body: [{body}]}}"))
    spy = {"count": 3, "records": [{"input": {"body": each}} for each in (1, 2, 2)]}
    case = {"name": "waits", "message": {"data": [1, 2]}, "spies": {"f.gate": spy}}
    (tmp_path / "f_test.yaml").write_text(json.dumps({"flow": "f", "cases": [case]}))
    assert "1 passed" in command("test", tmp_path).ok().stdout
