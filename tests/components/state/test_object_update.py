"""Atomic updates of the object store, and values that expire."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

import pytest

from flowless.compiler.compile import compile_service
from flowless.runtime.state.table import DAY
from tests.support.aws_calls import intercepting
from tests.support.flows import write_service
from tests.support.process_events import check_events
from tests.support.queue_world import Crash
from tests.support.state_world import FAULTS, fault_at, interleave

COUNT = """type: object-update, key: '"k"', value: "(current == null ? 0 : current) + 1\""""
FLOWS = f"""
    flows:
      - {{name: count, process: [{{{COUNT}, as: n}}]}}
      - {{name: briefly, process: [{{{COUNT}, as: n, ttl: 1h}}]}}
      - {{name: aside, process: [{{{COUNT}, as: n, volatile: true}}]}}
      - name: append
        process: [{{type: object-update, key: '"k"', value: "(current == null ? [] : current) + [body]", as: all}}]
      - {{name: get, process: [{{type: object-read, key: '"k"'}}]}}
      - {{name: put, process: [{{type: object-write, key: '"k"'}}]}}
      - {{name: lend, process: [{{type: object-write, key: '"k"', ttl: 48h}}]}}
      - {{name: del, process: [{{type: object-delete, key: '"k"'}}]}}
"""
LARGE = "é" * 200_000


def call(world, flow, body=None, **more):
    run = world.start(flow, body, **more)
    assert run.error is None
    return run.message


def values_in(world):
    """The objects in the bucket, without the results that receipts keep."""
    return [name for name in world.objects() if not name.startswith("object/64d/")]


def before_first(operation, action):
    """Runs the action just before the first call of that operation."""
    pending = [action]

    def interceptor(call, proceed):
        if call.operation == operation and pending:
            pending.pop()()
        return proceed()

    return intercepting(interceptor)


def test_an_update_gives_the_new_value_and_leaves_the_body(world_of):
    world = world_of(FLOWS)
    counted = [call(world, flow, "body") for flow in ("count", "count", "aside")]
    assert [(each.vars["n"], each.body) for each in counted] == [(1, "body"), (2, "body"), (1, "body")]
    call(world, "put", "text")
    assert world.start("count").error.kind == "logical"
    assert call(world, "get").body == "text"
    check_events(world.events())


@pytest.mark.slow
def test_three_hundred_simultaneous_runs_all_count(world_of):
    world = world_of(FLOWS)
    call(world, "aside")
    call(world, "count")
    call(world, "del")
    together = threading.Barrier(300)

    def count(_):
        together.wait()
        return call(world, "count", seconds=120).vars["n"]

    with ThreadPoolExecutor(300) as pool:
        assert sorted(pool.map(count, range(300))) == list(range(1, 301))
    assert call(world, "get").body == 300


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.slow
def test_racing_copies_of_messages_count_once_each(world_of, seed):
    world = world_of(FLOWS)
    runs = interleave(seed, *[partial(call, world, "count", event_id=id) for id in "aabbc"])
    a, also_a, b, also_b, c = (each.vars["n"] for each in runs)
    assert (a, b, sorted([a, b, c])) == (also_a, also_b, [1, 2, 3])
    assert call(world, "get").body == 3


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.slow
def test_racing_updates_of_a_large_value_all_count_and_leave_no_litter(world_of, seed):
    world = world_of(FLOWS)
    call(world, "put", [LARGE])
    interleave(seed, *[partial(call, world, "append", letter) for letter in "abc"])
    assert sorted(call(world, "get").body) == [*"abc", LARGE]
    assert (len(values_in(world)), len(world.objects())) == (1, 4)


@pytest.mark.parametrize("first", ["small", LARGE], ids=["small", "large"])
@pytest.mark.slow
def test_a_retry_after_a_fault_at_any_call_counts_once_and_gets_the_same_result(world_of, first):
    world = world_of(FLOWS)
    for fault in FAULTS[1:]:
        for position in range(20):
            call(world, "put", [first])
            id = f"{fault} {position}"
            with fault_at(position, fault) as calls, suppress(Crash):
                world.start("append", "a", event_id=id)
            call(world, "append", "b")
            result = call(world, "append", "a", event_id=id).vars["all"]
            stored = call(world, "get").body
            assert (sorted(stored[1:]), result) == (["a", "b"], stored[: stored.index("a") + 1])
            if len(calls) <= position:
                break
    call(world, "del")
    assert values_in(world) == []


def test_a_write_that_is_repeated_after_another_counts_once(world_of):
    world, pending = world_of(FLOWS), [True]

    def repeat_late(made, proceed):
        if made.operation == "TransactWriteItems" and pending and pending.pop():
            proceed()
            call(world, "count")
        return proceed()

    with intercepting(repeat_late):
        assert call(world, "count").vars["n"] == 1
    assert call(world, "get").body == 2


def test_an_expired_value_that_is_written_again_is_not_taken_for_unchanged(world_of):
    world = world_of(FLOWS)
    call(world, "briefly")
    world.clock.advance(3600)
    with before_first("TransactWriteItems", partial(call, world, "briefly")):
        assert call(world, "briefly").vars["n"] == 2


def refusal(made, code, **more):
    return made.aws.client("dynamodb").exceptions.from_code(code)({"Error": {"Code": code}, **more}, "")


def test_writes_wait_for_an_item_that_a_transaction_is_using(world_of):
    world, refused = world_of(FLOWS), set()

    def refuse_once(made, proceed):
        if made.operation == "GetItem" or made.operation in refused:
            return proceed()
        refused.add(made.operation)
        if made.operation != "TransactWriteItems":
            raise refusal(made, "TransactionConflictException")
        reasons = [{"Code": "None"}, {"Code": "TransactionConflict"}]
        raise refusal(made, "TransactionCanceledException", CancellationReasons=reasons)

    with intercepting(refuse_once):
        call(world, "put", 5)
        assert call(world, "count").vars["n"] == 6
        call(world, "del")
    assert (len(refused), call(world, "get").body) == (3, None)


def test_an_update_that_never_gets_its_turn_fails_in_time_to_be_retried(world_of):
    world = world_of(FLOWS)

    def come_between(made, proceed):
        if made.operation == "TransactWriteItems":
            call(world, "put", call(world, "get").body - 1)
        return proceed()

    call(world, "put", 0)
    with intercepting(come_between):
        error = world.start("count", seconds=0.6).error
    assert (error.kind, "kept changing" in error.text) == ("intermittent", True)


def test_each_block_and_pass_counts_once_through_retries_and_a_redrive(world_of):
    flows = f"""
    flows:
      - {{name: send, process: [{{type: queue-dispatch, subject: '"work"'}}]}}
      - {{name: get, process: [{{type: object-read, key: '"k"'}}]}}
      - {{name: shared, process: [{{{COUNT}}}]}}
      - name: work
        source: {{type: queue, settings: {{subject: work}}}}
        process:
          - {{{COUNT}}}
          - {{type: foreach, items: "[1, 1, 1]", body: [{{{COUNT}}}, {{type: flow-ref, flow: shared}}]}}
          - {{type: flow-ref, flow: shared}}
          - type: retry
            process: [{{{COUNT}, as: n}}, {{type: log, name: seen, message: vars.n}}, {{type: fail, kind: intermittent}}]
        error: [{{{COUNT}}}, {{type: fail}}]
    """
    world = world_of(flows)
    call(world, "send")
    world.settle()
    assert (len(world.dead_letters()), call(world, "get").body) == (1, 10)
    world.clock.advance(13 * DAY)
    fixed = flows.replace(", {type: fail, kind: intermittent}", "")
    world.redeploy(fixed.replace("- {type: foreach", "- {type: log}\n          - {type: foreach"))
    world.redrive()
    world.settle()
    assert (world.dead_letters(), call(world, "get").body) == ([], 10)
    assert len(world.said("seen")) > 3 and set(world.said("seen")) == {9}


def test_each_element_page_branch_and_subscriber_counts(world_of):
    subscriber = (
        "source: {type: events, settings: {subject: seen}}, process: [{type: flow-ref, flow: shared}]"
    )
    world = world_of(f"""
    flows:
      - {{name: get, process: [{{type: object-read, key: '"k"'}}]}}
      - {{name: shared, process: [{{{COUNT}}}]}}
      - {{name: one, {subscriber}}}
      - {{name: two, {subscriber}}}
      - {{name: tell, process: [{{type: publish-event, subject: '"seen"'}}]}}
      - {{name: elements, process: [{{type: split, items: "[1, 1, 1]"}}, {{{COUNT}}}]}}
      - {{name: pages, process: [{{type: paginate, reserve: 1h, next: 'vars.page < 3 ? vars.page : null', process: [{{{COUNT}}}]}}]}}
      - {{name: branches, process: [{{type: fork, branches: [{{process: [{{{COUNT}}}]}}, {{process: [{{{COUNT}}}]}}]}}]}}
    """)
    for flow, updates in (("tell", 2), ("elements", 3), ("pages", 3), ("pages", 3), ("branches", 2)):
        before = call(world, "get").body or 0
        call(world, flow)
        world.settle()
        assert call(world, "get").body == before + updates, flow


def test_each_write_sets_its_own_expiry(world_of):
    world = world_of(FLOWS)
    for seconds, expected in ((0, 1), (3599, 2), (3599, 3), (3600, 1)):
        world.clock.advance(seconds)
        assert call(world, "briefly").vars["n"] == expected
    call(world, "count")
    world.clock.advance(10**8)
    assert call(world, "get").body == 2
    call(world, "lend", "brief")
    (item,) = (each for each in world.items() if each["sk"]["S"] == "value")
    assert 0 < int(item["expires"]["N"]) - (world.clock.time() + 2 * DAY) <= 1
    world.clock.advance(2 * DAY)
    assert call(world, "get").body is None


def test_the_bucket_expires_a_large_value_after_its_item_and_keeps_the_others(world_of):
    world = world_of(FLOWS)

    def days_kept():
        (name,) = world.objects()
        # These rules must not hang on a block's having a ttl, which an edit can remove.
        rules = world.function("put").needs.state.expiry_days
        return [days for prefix, days in rules.items() if name.startswith(prefix)]

    call(world, "lend", LARGE)
    assert days_kept() == [4]
    call(world, "put", LARGE)
    assert days_kept() == []


def test_a_large_write_survives_the_removal_of_the_expired_item_that_it_replaces(world_of):
    world = world_of(FLOWS)
    call(world, "lend", "old")
    world.clock.advance(3 * DAY)
    key, table = (
        {name: world.items()[0][name] for name in ("pk", "sk")},
        world.function("put").config["table"],
    )
    with before_first(
        "PutObject", partial(world.aws.client("dynamodb").delete_item, TableName=table, Key=key)
    ):
        call(world, "put", LARGE)
    assert (call(world, "get").body, len(world.objects())) == (LARGE, 1)


READ = "{type: object-read, key: body.id, as: n}"
WRITE = "{type: object-write, key: body.id, value: vars.n + 1}"
READ_BODY, WRITE_BODY = "{type: object-read, key: vars.id}", "{type: object-write, key: vars.id}"


@pytest.mark.parametrize(
    ("blocks", "warns"),
    [
        ([READ, WRITE], True),
        ([READ, f"{{type: if, condition: 'true', then: [{WRITE}]}}"], True),
        ([READ, "{type: set-payload, value: 'vars[\"n\"] + 1'}", "{type: object-write, key: body.id}"], True),
        ([READ_BODY, "{type: log}", "{type: set-variable, settings: {name: n, value: body}}",
          WRITE.replace("body.id", "vars.id")], True),
        ([READ_BODY, "{type: multi-transform, transforms: [{setField: a, value: '1'}]}", WRITE_BODY], True),
        ([READ, WRITE.replace("body.id", "body.other")], False),
        ([READ, WRITE.replace("}", ", volatile: true}")], False),
        ([WRITE, READ], False),
        ([READ, WRITE.replace("vars.n + 1", "vars.now")], False),
        ([READ, WRITE.replace("vars.n + 1", "'\"vars.n\"'")], False),
        ([READ, "{type: set-variable, settings: {name: n, value: '0'}}", WRITE], False),
        ([READ_BODY, "{type: aws-call, service: sts, operation: GetCallerIdentity}", WRITE_BODY], False),
        ([f"{{type: if, condition: 'true', then: [{READ_BODY}], else: [{WRITE_BODY}]}}"], False),
    ],
)  # fmt: skip
def test_validate_points_to_it_where_a_write_comes_from_a_read_of_its_key(tmp_path, blocks, warns):
    flows = f"service: {{name: demo}}\nflows: [{{name: f, process: [{', '.join(blocks)}]}}]"
    assert ["use object-update" in each for each in warnings_of(tmp_path, flows)] == [True] * warns


@pytest.mark.parametrize(
    ("source", "warns"),
    [
        ("{type: queue, settings: {subject: any}}", True),
        ("{type: queue, settings: {subject: any, listeners: 1}}", False),
        ("{type: queue, settings: {subject: ordered}}", False),
        ("{type: cron, settings: {schedule: '0 0 2 * * *'}}", False),
    ],
)
def test_validate_is_quiet_where_runs_take_turns(tmp_path, source, warns):
    queues = "queues: [{subject: ordered, fifo: true}]\n" * ("ordered" in source)
    flows = (
        f"service: {{name: demo}}\n{queues}flows: [{{name: f, source: {source}, process: [{READ}, {WRITE}]}}]"
    )
    assert any("use object-update" in each for each in warnings_of(tmp_path, flows)) == warns


def warnings_of(folder, flows):
    return [str(each) for each in compile_service(write_service(folder, flows)).notices]


@pytest.mark.parametrize("days", [0, 40])
@pytest.mark.slow
def test_a_message_keeps_only_so_many_results_and_repeats_no_update(world_of, days):
    def service(last):
        update = "{type: object-update, key: '\"k\"', value: '[body, (current == null ? 0 : current[1]) + 1]', as: n}"
        process = f"{{type: foreach, items: lists.range(12), body: [{update}]}}, {last}"
        return (
            f"flows: [{{name: f, source: {{type: queue, settings: {{subject: f}}}}, process: [{process}]}}]"
        )

    world = world_of(service("{type: fail}"))
    world.put("f", '"%s"' % ("x" * 600_000))
    world.settle()
    bucket = world.function("f").config["bucket"].format(account=world.aws.account, region=world.aws.region)
    (name,) = world.objects("waiting/")
    assert world.aws.client("s3").head_object(Bucket=bucket, Key=name)["ContentLength"] < 4 << 20
    for _ in range(days // 10):
        world.clock.advance(10 * DAY)
        world.redrive()
        world.settle()
        world.account.tidy()
    world.redeploy(service("{type: log, name: last, message: 'string(vars.n[1])'}"))
    world.redrive()
    world.settle()
    assert world.said("last") == [12]
