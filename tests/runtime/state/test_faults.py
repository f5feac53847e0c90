"""The blocks' promises under faults, through the real queue handlers.

A run that dies after its last block is run again, as with any queue. So "once" means here that every
run which gets past the block has one event id, by which its sends are known again, and one content.
"""

import itertools
import random

import pytest

from tests.support.state_world import fault_at, random_faults


def service(process, others=""):
    return f"""
    flows:
      - name: f
        source: {{type: queue, settings: {{subject: f, delivery: at-least-once}}}}
        process: [{process}, {{type: log, name: out, message: '[eventID, body]'}}]
      {others}
    """


def results(world):
    return [body for _, body in {repr(said): said for said in world.said("out")}.values()]


class SplitAndAggregate:
    text = service("{type: split}, {type: filter, condition: body != 0}, {type: aggregate}")
    inputs = (("f", [0, "b"]),)

    def check(world):
        assert results(world) == [[None, "b"]]
        assert not [item for item in world.items("group#") if item["sk"]["S"].startswith(("part#", "open#"))]


class Batches:
    text = service("{type: aggregate, correlation: '1', completionSize: '2', completionTimeout: 10m}")
    inputs = (("f", 1), ("f", 2), ("f", 3))

    def check(world):
        assert sorted(number for group in results(world) for number in group) == [1, 2, 3]
        assert max(map(len, results(world))) <= 2


class Timeout:
    text = Batches.text
    inputs = (("f", 1),)

    def check(world):
        assert results(world) == [[1]]


class Barrier:
    text = service(
        "{type: barrier, timeout: 2h, await: [{flow: g, key: body, by: body}]}",
        "- {name: g, source: {type: queue, settings: {subject: g}}, process: []}",
    )
    inputs = (("f", "k"), ("g", "k"))

    def check(world):
        assert results(world) == ["k"]


class Dedupe:
    text = service("{type: dedupe, key: body, process: [{type: log, name: work, message: body}]}")
    inputs = (("f", 1), ("f", 1), ("f", 2))

    def check(world):
        assert set(world.said("work")) == {1, 2}
        assert len(world.said("work")) <= 2 + world.faults
        assert world.start("f", 1).outcome == world.start("f", 2).outcome == "drop"


class Paginate:
    text = service(
        "{type: paginate, reserve: 1h, next: 'vars.page < 3 ? vars.page : null',"
        " process: [{type: log, name: page, message: vars.page}]}"
    )
    inputs = (("f", "job"),)

    def check(world):
        pages = world.said("page")
        assert [page for page, _ in itertools.groupby(pages)] == [1, 2, 3]
        assert len(pages) <= 3 + world.faults
        assert results(world) == ["job"]


SCENARIOS = [SplitAndAggregate, Barrier, Dedupe, Paginate]


def prepared(world_of, scenario):
    world = world_of(scenario.text)
    for flow, body in scenario.inputs:
        world.put(flow, f'"{body}"' if isinstance(body, str) else body)
    return world


@pytest.mark.parametrize("scenario", [*SCENARIOS, Timeout])
@pytest.mark.slow
def test_a_crash_after_any_one_call(world_of, scenario):
    for position in itertools.count():
        world = prepared(world_of, scenario)
        with fault_at(position, "crash after") as calls:
            world.settle()
        world.faults = 1
        scenario.check(world)
        assert world.dead_letters() == [] and world.is_empty()
        world.close()
        if len(calls) <= position:
            break
    assert position > len(scenario.inputs)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("scenario", [*SCENARIOS, Batches])
def test_duplicates_reordering_and_every_kind_of_fault(world_of, scenario, seed):
    world, chance = prepared(world_of, scenario), random.Random(seed)
    take = world.account.queues.take

    def take_unreliably(*args):
        records = take(*args)
        records += [record for record in records if chance.random() < 0.4]
        chance.shuffle(records)
        return records

    world.account.queues.take = take_unreliably
    with random_faults(seed, rate=0.15) as faults:
        world.settle()
    world.redrive()
    world.settle()
    world.faults = len(faults)
    scenario.check(world)
    assert world.dead_letters() == [] and world.is_empty()
