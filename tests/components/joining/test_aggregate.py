from contextlib import suppress
from datetime import UTC, datetime
from functools import partial

import pytest

from tests.support.aws_calls import intercepting, refused
from tests.support.flows import one_flow, problems_of, write_service
from tests.support.process_events import check_events
from tests.support.queue_world import Crash
from tests.support.state_world import interleave

SAY = "- {type: log, name: out, message: '[vars.aggregateReason, body]'}"


def aggregating(settings, before="", then=SAY):
    return one_flow(f"{before}- {{type: aggregate, {settings}}}\n{then}")


def element(world, index, size, body=None, group="g"):
    vars = {"groupId": group, "groupIndex": index, "groupSize": size}
    return world.start("f", index if body is None else body, vars, event_id=f"{group}-{index}-{body}"[:40])


def test_a_split_comes_back_in_its_order_with_its_variables(world_of):
    before = "- {type: split}\n- {type: set-payload, value: body * 2}\n"
    world = world_of(
        aggregating("", before, "- {type: log, name: out, message: '[body, vars, correlationID]'}")
    )
    world.start("f", list(range(12)), {"order": 7}, correlation_id="c1")
    world.settle()
    ((body, vars, correlation_id),) = world.said("out")
    assert (body, correlation_id) == (list(range(0, 24, 2)), "c1")
    assert vars.pop("groupId") == vars.pop("aggregateKey")
    assert vars == {"order": 7, "groupSize": 12, "aggregateCount": 12, "aggregateReason": "size"}
    assert not [item for item in world.items("group#") if item["sk"]["S"].startswith(("part#", "open#"))]
    check_events(world.events())


def test_a_split_within_a_split_comes_back_nested(world_of):
    before = "- {type: split, name: a}\n- {type: split, name: b}\n- {type: aggregate, name: c}\n"
    world = world_of(aggregating("name: d", before))
    world.start("f", [[1, 2, 3], [4], [5, 6]])
    world.settle()
    assert world.said("out") == [["size", [[1, 2, 3], [4], [5, 6]]]]


def test_a_timeout_leaves_gaps_and_stragglers_can_be_dropped_and_counted(world_of):
    world = world_of(aggregating("completionTimeout: 40m, onLate: drop"))
    began = world.clock.time()
    for index in (2, 0, 0):
        assert element(world, index, 4).outcome == "parked"
    world.settle()
    assert world.said("out") == [["timeout", [0, None, 2, None]]]
    assert 2400 <= world.clock.time() - began < 2403
    assert [element(world, index, 4).outcome for index in (1, 3)] == ["drop", "drop"]
    assert [record["dropped"] for record in world.logged("its group has closed")] == [1, 2]


def test_a_group_without_a_timeout_waits_without_expiring(world_of):
    world = world_of(aggregating(""))
    element(world, 0, 2)
    world.settle()
    assert not any("expires" in item for item in world.items("group#key") + world.items("group#roster"))
    world.clock.advance(10**8)
    element(world, 1, 2)
    world.settle()
    assert world.said("out") == [["size", [0, 1]]]


def test_a_key_goes_on_to_new_groups_and_a_copy_never_joins_a_later_one(world_of):
    world = world_of(aggregating("correlation: body.k, completionSize: '2', completionTimeout: 1m"))
    for id, key in zip("abcabd", "xyxxyx", strict=True):
        world.start("f", {"k": key, "id": id}, event_id=id)
    world.settle()
    groups = [(reason, "".join(part["id"] for part in parts)) for reason, parts in world.said("out")]
    assert sorted(groups) == [("size", "ac"), ("timeout", "b"), ("timeout", "d")]


def test_a_smaller_size_cuts_a_split_into_batches_and_loses_none(world_of):
    world = world_of(aggregating("completionSize: '2', completionTimeout: 1m", "- {type: split}\n"))
    world.start("f", list("abcde"))
    world.settle()
    assert sorted(item for _, batch in world.said("out") for item in batch) == list("abcde")
    assert [len(batch) for _, batch in world.said("out")] == [2, 2, 1]


@pytest.mark.parametrize(("start", "groups"), [("first", [[0, 1], [2]]), ("last", [[0, 1, 2]])])
def test_the_timeout_counts_from_the_first_message_or_the_last(world_of, start, groups):
    world = world_of(aggregating(f"correlation: '1', completionTimeout: 60s, timeoutFrom: {start}"))
    for number in range(3):
        world.start("f", number)
        world.clock.advance(40)
        world.settle(horizon=0)
    world.settle()
    assert [body for _, body in world.said("out")] == groups


def test_a_fold_closes_on_an_expression(world_of):
    fold = "strategy: expression, expression: '(group.acc == null ? 0 : group.acc) + body'"
    world = world_of(
        aggregating(f"correlation: '1', {fold}, completionExpression: 'group.acc > 10 && group.count > 1'")
    )
    for id, number in (("a", 11), ("a", 11), ("b", 2**53), ("c", 1)):
        world.start("f", number, event_id=id)
    world.settle()
    assert world.said("out") == [["expression", 2**53 + 11]]


@pytest.mark.parametrize(
    "strategy", ["", "strategy: expression, expression: '(group.acc == null ? [] : group.acc) + [body]'"]
)
def test_large_parts_go_through_the_bucket_and_are_removed(world_of, strategy):
    world = world_of(aggregating(strategy))
    bodies = [letter * 450_000 for letter in "abc"]
    for index in (0, 0, 1, 2):
        element(world, index, 3, bodies[index])
    world.settle()
    assert world.said("out") == [["size", bodies]]
    assert world.objects("groups/") == []


@pytest.mark.parametrize(
    ("policy", "outcome", "closed"),
    [("fail", "error", []), ("drop", "drop", []), ("complete", "parked", [["overflow", ["a"]]])],
)
def test_one_group_too_many(world_of, policy, outcome, closed):
    world = world_of(
        aggregating(f"correlation: body, completionSize: '2', maxGroups: 2, onOverflow: {policy}")
    )
    for key in "xxyyab":
        assert world.start("f", key).outcome == "parked"
        world.clock.advance(1)
    assert world.start("f", "c").outcome == outcome
    assert world.start("f", "b").outcome == "parked"
    world.settle()
    assert [group for group in world.said("out") if group[0] != "size"] == closed


def at(text):
    return datetime.fromisoformat(f"2100-01-01T{text}").replace(tzinfo=UTC).timestamp()


WINDOWS = "- {type: log, name: out, message: '[vars.windowStart, vars.windowEnd, body]'}"


def test_windows_of_arrival_are_aligned_with_the_clock(world_of):
    world = world_of(aggregating("window: {size: 1h, offset: 10m}", then=WINDOWS))
    for time in ("10:09:59", "10:10:00", "11:09:59", "13:30:00"):
        world.clock.advance(at(time) + 0.001 - world.clock.time())
        world.start("f", time)
    world.settle()
    assert sorted((start[11:16], end[11:16], body) for start, end, body in world.said("out")) == [
        ("09:10", "10:10", ["10:09:59"]),
        ("10:10", "11:10", ["10:10:00", "11:09:59"]),
        ("13:10", "14:10", ["13:30:00"]),
    ]


def test_windows_of_event_time_wait_for_the_allowed_lateness(world_of):
    world = world_of(aggregating("window: {size: 1m, allowedLateness: 30s, timestamp: body}", then=WINDOWS))
    world.clock.advance(at("10:01:29") - world.clock.time())
    times = ["2100-01-01T10:00:00Z", "2100-01-01T11:00:59.999+01:00", at("10:00:30")]
    assert [world.start("f", time).outcome for time in times] == ["parked"] * 3
    world.clock.advance(1.5)
    assert "its group has closed" in world.start("f", times[0]).error.text
    world.settle()
    assert world.said("out") == [["2100-01-01T10:00:00Z", "2100-01-01T10:01:00Z", times]]
    assert "with its zone" in world.start("f", "2100-01-01T10:00:00").error.text
    assert "14 days ahead" in world.start("f", at("10:00:00") * 1000).error.text


@pytest.mark.parametrize("seed", range(3))
def test_simultaneous_elements_and_their_copies_close_the_group_once(world_of, seed):
    world = world_of(aggregating(""))
    runs = interleave(seed, *[partial(element, world, index % 5, 5) for index in range(8)])
    world.settle()
    assert not any(run.error for run in runs)
    assert world.said("out") == [["size", [0, 1, 2, 3, 4]]]


@pytest.mark.parametrize("seed", range(3))
def test_simultaneous_messages_never_overfill_a_group(world_of, seed):
    world = world_of(aggregating("correlation: '1', completionSize: '3'"))
    interleave(
        seed, *[partial(world.start, "f", number % 6, event_id=f"e{number % 6}") for number in range(8)]
    )
    world.settle()
    assert [len(body) for _, body in world.said("out")] == [3, 3]
    assert sorted(number for _, body in world.said("out") for number in body) == list(range(6))


def test_transactions_that_collide_are_tried_again(world_of):
    world, collisions = world_of(aggregating("")), [1, 2, 3]

    def collide(call, proceed):
        if call.operation == "TransactWriteItems" and collisions and collisions.pop():
            refusal = refused(call, "TransactionCanceledException")
            refusal.response["CancellationReasons"] = [{"Code": "None"}, {"Code": "TransactionConflict"}]
            raise refusal
        return proceed()

    with intercepting(collide):
        assert element(world, 0, 1).outcome == "parked"
    world.settle()
    assert (collisions, world.said("out")) == ([], [["size", [0]]])


def test_a_group_is_never_half_a_list_and_half_a_fold(world_of):
    world = world_of(aggregating(""))
    element(world, 0, 2)
    world.redeploy(aggregating("strategy: expression, expression: body"))
    assert "another strategy" in element(world, 1, 2).error.text


def test_a_store_key_keeps_groups_over_a_rename(world_of):
    world = world_of(aggregating("name: old, storeKey: orders"))
    element(world, 0, 2)
    world.redeploy(aggregating("name: new, storeKey: orders"))
    element(world, 1, 2)
    world.settle()
    assert world.said("out") == [["size", [0, 1]]]


@pytest.mark.parametrize(
    ("settings", "error"),
    [
        ("", "no vars.groupId"),
        ("correlation: '1', completionSize: 'null'", "needs completionSize"),
        ("correlation: '1', completionSize: '0.5'", "a whole number, but is 0.5"),
        ("correlation: 'null', completionSize: '1'", "the key is empty"),
    ],
)
def test_a_message_that_no_group_could_take_fails(world_of, settings, error):
    assert error in world_of(aggregating(settings)).start("f").error.text


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ("strategy: expression", 'needs "expression"'),
        ("expression: body", "needs strategy: expression"),
        ("window: {size: 1m}, completionTimeout: 1m", "takes no completionTimeout"),
    ],
)
def test_mistakes_are_found_before_anything_runs(tmp_path, settings, problem):
    (found,) = problems_of(write_service(tmp_path, aggregating(settings)))
    assert problem in found


def test_a_message_that_arrives_as_its_window_ends_joins_the_next(world_of):
    world = world_of(aggregating("window: {size: 1m}", then=WINDOWS))
    world.clock.advance(at("10:00:59.990") - world.clock.time())

    def take_a_while(call, proceed):
        world.clock.advance(0.02)
        return proceed()

    with intercepting(take_a_while):
        assert world.start("f", "last").outcome == "parked"
    world.settle()
    assert world.said("out") == [["2100-01-01T10:01:00Z", "2100-01-01T10:02:00Z", ["last"]]]


@pytest.mark.parametrize("fault", ["crash", "conflict"])
def test_an_upload_that_never_became_a_part_is_removed(world_of, fault):
    world, body, faults = world_of(aggregating("")), "x" * 150_000, [fault]
    cancelled = world.aws.client("dynamodb").exceptions.TransactionCanceledException

    def fail_once(call, proceed):
        if call.operation == "TransactWriteItems" and faults:
            conflict = cancelled({"CancellationReasons": [{"Code": "TransactionConflict"}]}, call.operation)
            raise Crash if faults.pop() == "crash" else conflict
        return proceed()

    with intercepting(fail_once), suppress(Crash):
        element(world, 0, 2, body)
    assert len(world.objects("groups/")) == 1
    for index in range(2):
        element(world, index, 2, body)
    world.settle()
    assert world.said("out") == [["size", [body, body]]]
    assert world.objects("groups/") == []


def test_the_parts_of_a_group_are_removed_over_as_many_invocations_as_that_takes(world_of):
    world, calls = world_of(aggregating("")), []
    for index in range(26):
        element(world, index, 26)

    def use_up_the_time(call, proceed):
        calls.append(call.operation)
        if call.operation == "BatchWriteItem":
            world.clock.advance(world.function("f").timeout - 2)
        return proceed()

    with intercepting(use_up_the_time):
        world.settle()
    assert world.said("out") == [["size", list(range(26))]]
    assert [name for name in calls if name in ("Query", "BatchWriteItem")][:4] == [
        "Query",
        "BatchWriteItem",
    ] * 2
    assert not [item for item in world.items("group#") if item["sk"]["S"].startswith("part#")]


ENDINGS = {
    "dropped": "{type: filter, condition: body != 0}",
    "stopped": "{type: validate, rules: [{expr: body != 0}], onReject: [{type: set-payload, value: '-1'}]}",
    "recovered": "{type: set-payload, value: 'body == 0 ? body.x : body'}",
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_without_a_timeout_an_element_that_ends_on_its_way_is_a_gap(world_of, ending):
    before = f"- {{type: split}}\n- {ENDINGS[ending]}\n- {{type: set-variable, settings: {{name: n, value: body}}}}\n"
    say = "- {type: log, name: out, message: '[body, vars.aggregateCount, vars.?n.orValue(null)]'}"
    world = world_of(aggregating("", before, say) + "\n    error: [{type: set-payload, value: '-1'}]")
    for body in ([0, 1, 0, 1], [3, 0], [0]):
        world.start("f", body)
        world.settle()
    assert world.said("out") == [[[None, 1, None, 1], 2, 1], [[3, None], 1, 3], [[None], 0, None]]
    check_events(world.events())


def test_with_a_timeout_a_dropped_element_is_waited_for(world_of):
    world = world_of(aggregating("completionTimeout: 1m", f"- {{type: split}}\n- {ENDINGS['dropped']}\n"))
    world.start("f", [0, 1])
    world.settle()
    assert world.said("out") == [["timeout", [None, 1]]]


def test_a_gap_is_left_out_of_a_fold(world_of):
    fold = "strategy: expression, expression: '(group.acc == null ? 1 : group.acc) * body'"
    world = world_of(
        aggregating(f"correlation: vars.groupId, {fold}", f"- {{type: split}}\n- {ENDINGS['dropped']}\n")
    )
    world.start("f", [0, 2, 0, 3])
    world.settle()
    assert world.said("out") == [["size", 6]]


def test_a_gap_is_left_in_the_split_that_the_element_was_in_when_it_ended(world_of):
    world = world_of(
        one_flow(f"""
- {{type: split, name: a}}
- {{type: filter, condition: body != null}}
- {{type: split, name: b}}
- {ENDINGS["dropped"]}
- {{type: aggregate, name: c}}
- {{type: filter, condition: "body != [9]"}}
- {{type: aggregate, name: d}}
{SAY}""")
    )
    world.start("f", [[1, 0], None, [], [9], [2]])
    world.settle()
    assert world.said("out") == [["size", [[1, None], None, None, None, [2]]]]


def test_a_dead_letter_is_no_gap_and_its_redrive_completes_the_group(world_of):
    text = aggregating("", f"- {{type: split}}\n- {ENDINGS['recovered']}\n")
    world = world_of(text)
    world.start("f", [0, 1])
    world.settle()
    assert world.said("out") == []
    world.redeploy(text.replace("body.x", "7"))
    world.redrive()
    world.settle()
    assert world.said("out") == [["size", [7, 1]]]


LINES = """
    flows:
      - name: f
        process:
          - {type: split}
          - {type: foreach, items: body, body: [{type: set-payload, value: vars.item}, {type: queue-dispatch, subject: '"lines"'}]}
      - name: lines
        source: {type: queue, settings: {subject: lines}}
        process: [{type: aggregate, SETTINGS}, {type: log, name: out, message: '[vars.aggregateReason, body]'}]
"""


def test_messages_that_inherit_one_index_are_no_repeats(world_of):
    world = world_of(LINES.replace("SETTINGS", "completionSize: '5', completionTimeout: 1m"))
    world.start("f", [["a1", "a2", "a3", "a4"], ["b1"]])
    world.settle()
    assert world.said("out") == [["size", ["a1", "a2", "a3", "a4", "b1"]]]


def test_a_second_message_for_one_place_in_a_split_is_a_dead_letter(world_of):
    world = world_of(LINES.replace("SETTINGS", ""))
    world.start("f", [["a1", "a2"], ["b1", "b2"]])
    world.settle()
    assert world.said("out") == [["size", ["a1", "b1"]]]
    assert sorted((each.body, "has its place" in each.error) for each in world.dead_letters()) == [
        ("a2", True),
        ("b2", True),
    ]


def test_a_late_element_is_a_dead_letter_and_can_be_sent_on_alone(world_of):
    slow = "- {type: split}\n- {type: retry, initialDelay: 10m, process: [{type: if, condition: body == 2 && vars.attempt < 2, then: [{type: fail, kind: intermittent}]}]}\n"
    world = world_of(aggregating("completionTimeout: 1m", slow))
    world.start("f", [1, 2])
    world.settle()
    assert [letter.body for letter in world.dead_letters()] == [2]
    world.redeploy(aggregating("completionTimeout: 1m, onLate: alone", slow))
    world.redrive()
    world.settle()
    assert (world.said("out"), world.dead_letters()) == ([["timeout", [1, None]], ["late", [2]]], [])


@pytest.mark.parametrize(
    ("numbers", "groups"),
    [([1, 2, 3, 4, 5], [[1, 2], [3, 4], [5]]), ([1, 0, 2, 3, 0], [[1, 2], [3]]), ([1, 2, 0], [[1, 2]])],
)
def test_the_last_group_of_a_split_closes_when_the_split_is_spent(world_of, numbers, groups):
    world = world_of(
        aggregating("completionSize: '2'", "- {type: split}\n- {type: filter, condition: body > 0}\n")
    )
    world.start("f", numbers)
    world.settle()
    assert [body for _, body in world.said("out")] == groups
    assert all("expires" in item for item in world.items("group#key"))


def test_the_elements_that_an_abort_drops_leave_gaps(world_of):
    before = "- {type: split, onError: abort}\n- {type: set-payload, value: 6 / body}\n"
    world = world_of(aggregating("", before))
    world.start("f", [0, 2])
    world.settle()
    world.redeploy(aggregating("", before.replace("6 / body", "body")))
    world.redrive()
    world.settle()
    assert world.said("out") == [["size", [0, None]]]


def test_groups_by_a_key_with_no_rule_to_close_them_are_refused(tmp_path):
    (problem,) = problems_of(
        write_service(tmp_path, aggregating("correlation: body.user", "- {type: split}\n"))
    )
    assert "could wait for ever" in problem


def test_a_message_that_finds_too_many_groups_open_waits_without_using_attempts(world_of):
    text = "queues: [{subject: work, maxReceives: 1}]\n" + aggregating(
        "correlation: body, completionTimeout: 20m, maxGroups: 1"
    )
    world = world_of(
        text.replace("name: f\n", "name: f\n    source: {type: queue, settings: {subject: work}}\n")
    )
    for key in (1, 2, 3):
        world.put("f", key)
    world.settle()
    assert (sorted(body for _, body in world.said("out")), world.dead_letters()) == ([[1], [2], [3]], [])


@pytest.mark.slow
def test_by_default_any_number_of_groups_may_be_open(world_of):
    world = world_of(aggregating("correlation: body, window: {size: 1h}"))
    assert {world.start("f", key).outcome for key in range(1001)} == {"parked"}
