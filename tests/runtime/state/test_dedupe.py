from functools import partial

import pytest

from tests.support.process_events import check_events
from tests.support.state_world import interleave

SERVICE = """
    flows:
      - name: once
        process:
          - type: dedupe
            settings: {key: body.id, ttl: 1h}
            process:
              - {type: validate, rules: [{expr: '!has(body.invalid)'}]}
              - {type: if, condition: has(body.broken), then: [{type: fail}]}
              - {type: object-read, key: '"slow"', as: nothing}
              - {type: log, name: work, message: body}
      - name: answered
        process:
          - type: dedupe
            key: body.id
            process: [{type: set-payload, value: '"new"'}]
            onDuplicate: [{type: set-payload, value: '"seen"'}]
          - {type: set-payload, value: body + "!"}
"""


def test_a_duplicate_is_dropped_until_its_key_expires(world_of):
    world = world_of(SERVICE)
    assert [world.start("once", {"id": id}).outcome for id in (1, 2, 1)] == ["ok", "ok", "drop"]
    world.clock.advance(3599)
    assert world.start("once", {"id": 1}).outcome == "drop"
    world.clock.advance(1)
    assert world.start("once", {"id": 1}).outcome == "ok"
    check_events(world.events())


def test_each_block_has_its_own_keys_and_a_duplicate_can_be_answered(world_of):
    world = world_of(SERVICE)
    world.start("once", {"id": 1})
    assert [world.start("answered", {"id": 1}).message.body for _ in range(2)] == ["new!", "seen!"]
    check_events(world.events())


@pytest.mark.parametrize(("flaw", "outcome"), [("broken", "error"), ("invalid", "stop")])
def test_a_failure_or_a_rejection_does_not_use_up_the_key(world_of, flaw, outcome):
    world = world_of(SERVICE)
    assert world.start("once", {"id": 1, flaw: True}).outcome == outcome
    assert world.start("once", {"id": 1}).outcome == "ok"


@pytest.mark.parametrize("id", ["", " ", None])
def test_an_empty_key_is_a_logical_error(world_of, id):
    error = world_of(SERVICE).start("once", {"id": id}).error
    assert error.kind == "logical" and "dedupe key is" in error.text


def test_of_simultaneous_copies_one_runs_and_those_that_meet_it_are_told_to_retry(world_of):
    world = world_of(SERVICE)
    runs = interleave(1, *[partial(world.start, "once", {"id": 1})] * 20)
    assert world.said("work") == [{"id": 1}]
    assert {run.error.kind for run in runs if run.error} == {"intermittent"}
    assert [run.outcome for run in runs].count("ok") == 1


def test_keys_survive_blocks_being_added_before_the_block(world_of):
    world = world_of(SERVICE)
    world.start("once", {"id": 1})
    world.redeploy(
        SERVICE.replace("          - type: dedupe", "          - {type: log}\n          - type: dedupe")
    )
    assert world.start("once", {"id": 1}).outcome == "drop"
