"""`aggregate` as Octo's flows write it: `vars.group`, and a size that is not known at first."""

from datetime import datetime
from functools import partial

import pytest

from tests.support.flows import one_flow, problems_of, write_service
from tests.support.state_world import interleave

SUM = "strategy: expression, expression: 'vars.group.count == 0 ? body : vars.group.acc + body'"


def aggregating(settings, before=""):
    say = "- {type: log, name: out, message: '[vars.aggregateReason, body, has(vars.group)]'}"
    return one_flow(f"{before}- {{type: aggregate, {settings}}}\n{say}")


def results(world, *bodies):
    for body in bodies:
        assert not world.start("f", body).error
    world.settle()
    return world.said("out")


def test_a_fold_sees_the_group_before_the_message_and_the_condition_after(world_of):
    fold = "strategy: expression, expression: '(vars.group.count == 0 ? [] : vars.group.acc) + [vars.group]'"
    done = "completionExpression: 'vars.group.count == 3 && size(vars.group.acc) == 3'"
    world = world_of(aggregating(f"correlation: '\"k\"', {fold}, {done}"))
    began = world.clock.time()
    for pause in (2, 5, 0):
        world.start("f")
        world.clock.advance(pause)
    ((reason, seen, leaks),) = results(world)
    assert (reason, leaks) == ("expression", False)
    assert [(it["key"], it["count"], it["size"]) for it in seen] == [("k", count, -1) for count in range(3)]
    assert [(it["ageMs"], it["idleMs"]) for it in seen] == [(0, 0), (2000, 2000), (7000, 5000)]
    times = [datetime.fromisoformat(seen[2][name]).timestamp() - began for name in ("firstAt", "lastAt")]
    assert times == pytest.approx([0, 2], abs=0.001)


def test_a_gap_is_not_counted_so_the_fold_still_starts_at_zero(world_of):
    world = world_of(aggregating(SUM, "- {type: split}\n- {type: filter, condition: body > 0}\n"))
    assert results(world, [0, 2, 0, 3, 0]) == [["size", 5, False]]


@pytest.mark.parametrize("group", ["vars.group", "group"])
def test_under_append_acc_is_the_list_so_far(world_of, group):
    world = world_of(aggregating(f"correlation: '1', completionExpression: '{group}.acc == [7, 8, 9]'"))
    assert results(world, 7, 8, 9, 1) == [["expression", [7, 8, 9], False]]


def test_a_size_that_reads_the_group_cuts_a_split_and_loses_no_element(world_of):
    size = "completionSize: 'vars.group.count < 2 ? -1 : 2', completionTimeout: 1m"
    groups = [body for _, body, _ in results(world_of(aggregating(size, "- {type: split}\n")), list("abcde"))]
    assert (sorted(map(len, groups)), sorted(each for group in groups for each in group)) == (
        [1, 2, 2],
        list("abcde"),
    )


def test_the_first_size_above_zero_sticks(world_of):
    world = world_of(aggregating("correlation: '1', completionSize: body"))
    assert results(world, -1, 0, 5, 2, 9) == [["size", [-1, 0, 5, 2, 9], False]]


@pytest.mark.parametrize("seed", range(8))
def test_a_size_that_comes_while_others_arrive_still_closes_the_group(world_of, seed):
    world = world_of(aggregating("correlation: '1', completionSize: body"))
    world.start("f", 0)
    interleave(seed, *[partial(world.start, "f", size) for size in (4, 0, 0)])
    assert [sorted(body) for _, body, _ in results(world)] == [[0, 0, 0, 4]]


@pytest.mark.parametrize("seed", range(4))
def test_simultaneous_messages_each_see_the_whole_list(world_of, seed):
    world = world_of(aggregating("correlation: '1', completionExpression: size(vars.group.acc) == 2"))
    interleave(seed, *[partial(world.start, "f", number) for number in range(4)])
    assert [len(body) for _, body, _ in results(world)] == [2, 2]


def test_a_messages_own_variable_of_that_name_wins(world_of):
    own = "- {type: set-variable, settings: {name: group, value: '5'}}\n"
    world = world_of(aggregating("correlation: '1', completionExpression: body == vars.group", own))
    assert results(world, 1, 5) == [["expression", [1, 5], True]]


def test_a_group_that_was_stored_without_the_variable_goes_on_with_it(world_of):
    plain = "strategy: expression, expression: '(group.acc == null ? 0 : group.acc) + body'"
    world = world_of(aggregating(f"correlation: '1', completionSize: '9', {plain}"))
    results(world, 1, 2)
    idle = SUM.replace("+ body", "+ body + vars.group.idleMs")
    world.redeploy(aggregating(f"correlation: '1', completionSize: '3', {idle}"))
    world.clock.advance(1)
    assert results(world, 4) == [["size", 1007, False]]


def test_a_size_that_is_never_known_is_refused(tmp_path):
    write_service(tmp_path, aggregating("correlation: '1', completionSize: '0'"))
    assert "no group could close" in problems_of(tmp_path)[0]
