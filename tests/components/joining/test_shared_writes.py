"""The elements of a split that arrive side by side share their transactions, and none is lost by that."""

import random
from collections import Counter

import pytest

from tests.support.aws_calls import intercepting
from tests.support.flows import one_flow
from tests.support.scheduler import Scheduler
from tests.support.state_world import misbehave

SERVICE = one_flow(
    """
    - {type: split}
    - {type: filter, condition: body != -1}
    - {type: aggregate}
    - {type: log, name: out, message: body}
    """
)


def run(world, body, seed, fault_of=lambda call: None):
    """Each call takes 5 ms. Gives the calls."""
    scheduler, calls = Scheduler(seed, world.clock), []

    def slowly(call, proceed):
        calls.append(call)
        world.clock.sleep(0.005)
        return misbehave(fault, call, proceed) if (fault := fault_of(call)) else proceed()

    world.start("f", body)
    with scheduler.in_charge(), intercepting(slowly):
        world.settle()
    return calls


def parts_in(call):
    return len(call.params["TransactItems"]) - 1 if call.operation == "TransactWriteItems" else 0


@pytest.mark.slow
def test_an_element_takes_little_more_than_its_inbox_writes(world_of):
    world, body = world_of(SERVICE), list(range(100))
    calls = Counter(call.operation for call in run(world, body, 0))
    assert world.said("out") == [body]
    assert calls["GetItem"] == 3
    assert calls.total() <= 2.4 * len(body)


def test_large_elements_and_gaps_go_the_usual_way_among_the_rest(world_of):
    world, body = world_of(SERVICE), [-1, 1, "x" * 120_000, 3, -1, "y" * 20_000, *range(6, 25)]
    assert max(map(parts_in, run(world, body, 0))) > 2
    assert world.said("out") == [[None if each == -1 else each for each in body]]
    assert world.objects("groups/") == []


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["refused", "answer lost", "crash before", "crash after"])
@pytest.mark.parametrize("seed", range(2))
def test_a_shared_transaction_that_goes_wrong_loses_no_element_and_counts_none_twice(world_of, fault, seed):
    world, body, chance, spoilt = world_of(SERVICE), list(range(25)), random.Random(seed), []

    def fault_of(call):
        if parts_in(call) > 2 and (not spoilt or chance.random() < 0.3):
            spoilt.append(call)
            return fault
        return None

    run(world, body, seed, fault_of)
    assert spoilt
    assert world.said("out") == [body]
    assert world.is_empty()


def test_a_count_that_other_functions_have_raised_still_closes_the_group_once(world_of):
    world, body = world_of(SERVICE), list(range(30))
    world.start("f", body)
    first, second, third = (world.receive("f") for _ in range(3))
    mine, other = world.host(world.function("f")), world.make_host(world.function("f"))
    for host, records in ((mine, first), (other, second), (mine, third)):
        assert host.call({"Records": records}) == {"batchItemFailures": []}
    world.settle()
    assert world.said("out") == [body]
