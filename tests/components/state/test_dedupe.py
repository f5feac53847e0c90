from functools import partial

import pytest

from flowless.runtime.errors import Timeout
from tests.support.aws_calls import intercepting
from tests.support.lambda_events import http_event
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


FOLLOWED = """
    flows:
      - name: f
        source: {type: queue, settings: {subject: f}}
        process:
          - {type: set-variable, settings: {name: gone, value: "1"}}
          - type: dedupe
            key: body.id
            process:
              - {type: log, name: work, message: body.id}
              - {type: set-payload, value: body.text + "!"}
              - {type: set-variable, settings: {name: made, value: "2"}}
              - {type: delete-variable, settings: {name: gone}}
          - {type: object-read, key: '"mended"', as: mended, default: "false"}
          - {type: if, condition: '!vars.mended', then: [{type: fail, kind: intermittent}]}
          - {type: log, name: out, message: '[size(body), vars.made, has(vars.gone)]'}
      - name: mend
        process: [{type: object-write, key: '"mended"', value: "true"}]
"""


@pytest.mark.parametrize(("size", "runs"), [(5, 1), (400_000, 2)])
@pytest.mark.slow
def test_a_message_whose_later_block_fails_is_no_duplicate_of_itself(world_of, size, runs):
    world = world_of(FOLLOWED)
    for _ in range(2):
        world.put("f", {"id": 1, "text": "x" * size})
    world.settle(horizon=0)
    assert [run.outcome for run in world.runs] == ["error", "drop"]
    world.start("mend")
    world.settle()
    assert world.said("out") == [[size + 1, 2, False]]
    assert world.said("work") == [1] * runs


def test_an_attempt_of_a_retry_is_no_duplicate_of_the_one_before(world_of):
    world = world_of("""
        flows:
          - name: f
            process:
              - type: retry
                process:
                  - {type: dedupe, key: body, process: [{type: log, name: work, message: body}]}
                  - {type: if, condition: vars.attempt == 1, then: [{type: fail, kind: intermittent}]}
    """)
    assert [world.start("f", 1).outcome for _ in range(2)] == ["ok", "drop"]
    assert world.said("work") == [1]
    check_events(world.events())


@pytest.mark.parametrize("error_chain", ["", "        error: [{type: set-payload, value: '0'}]\n"])
@pytest.mark.parametrize(("size", "runs"), [(5, 1), (400_000, 2)])
def test_the_repeat_of_a_request_that_failed_after_the_block_goes_on(world_of, error_chain, size, runs):
    text = FOLLOWED.replace("queue, settings: {subject: f}", "http, settings: {path: /f}")
    world = world_of(text.replace("      - name: mend", f"{error_chain}      - name: mend"))

    def post():
        request = http_event("POST", "/f", {"id": 1, "text": "x" * size})
        return world.host(world.function("f")).call(request)["statusCode"]

    assert post() == (200 if error_chain else 500)
    world.start("mend")
    statuses = interleave(1, post, post, post)
    assert (200 in statuses, post()) == (True, 204)
    assert (world.said("out"), world.said("work")) == ([[size + 1, 2, False]], [1] * runs)
    check_events(world.events())


def test_a_message_that_comes_back_in_another_batch_is_no_duplicate(world_of):
    world = world_of("""
        flows:
          - name: f
            source: {type: queue, settings: {subject: f, batch: {size: 2, period: 0s}}}
            process:
              - type: foreach
                items: body
                mode: map
                body: [{type: dedupe, key: vars.item, process: [{type: set-payload, value: vars.item * 10}]}]
              - {type: if, condition: size(body) == 1, then: [{type: fail, kind: intermittent}]}
              - {type: log, name: out, message: body}
    """)
    world.put("f", 1)
    world.settle(horizon=0)
    world.clock.advance(60)
    world.put("f", 2)
    world.settle()
    assert world.said("out") == [[10, 20]]


def test_the_repeat_of_a_run_that_timed_out_after_the_block_goes_on(world_of):
    def time_out(call, proceed):
        if call.operation == "GetItem":
            raise Timeout
        return proceed()

    world, body = world_of(FOLLOWED), {"id": 1, "text": "x"}
    world.start("mend")
    with intercepting(time_out):
        assert world.start("f", body).outcome == "timeout"
    assert [world.start("f", body).outcome for _ in range(2)] == ["ok", "drop"]


@pytest.mark.parametrize("is_recorded", [True, False])
def test_a_run_that_uses_up_its_invocation_after_the_block_reports_its_timeout(world_of, is_recorded):
    world, body = world_of(FOLLOWED), {"id": 1, "text": "x"}
    world.start("mend")

    def time_out(call, proceed):
        if call.operation == "GetItem":
            world.clock.advance(30 if is_recorded else 31)
            raise Timeout
        return proceed()

    with intercepting(time_out):
        run = world.start("f", body)
    assert (run.outcome, run.error.text.partition(":")[0]) == ("timeout", "flow timed out after 30s")
    assert ("could not be recorded" in str(world.lines)) != is_recorded
    assert (world.start("f", body).outcome, world.said("work")) == ("ok", [1])
    check_events(world.events())


def test_a_key_that_the_error_chain_used_stays_used(world_of):
    chain = "[{type: dedupe, key: body, process: [{type: log}]}, {type: log, name: out, message: body}]"
    world = world_of(f"flows: [{{name: f, process: [{{type: fail}}], error: {chain}}}]")
    assert [world.start("f", 1).outcome for _ in range(2)] == ["error", "drop"]


def test_what_the_sub_flow_has_dropped_is_no_duplicate_in_the_next_attempt(world_of):
    world = world_of("""
        flows:
          - name: f
            process:
              - type: retry
                process:
                  - type: foreach
                    items: body
                    body:
                      - type: dedupe
                        key: vars.item
                        process: [{type: filter, condition: vars.item > 1}]
                        onDuplicate: [{type: log, name: duplicate, message: vars.item}]
                      - {type: log, name: kept, message: vars.item}
                  - {type: if, condition: vars.attempt == 1, then: [{type: fail, kind: intermittent}]}
    """)
    assert world.start("f", [1, 2]).outcome == "ok"
    assert (world.said("kept"), world.said("duplicate")) == ([2, 2], [])


def test_a_copy_of_a_message_is_no_duplicate_at_the_flow_s_last_block(world_of):
    world = world_of("""
        flows:
          - name: f
            source: {type: queue, settings: {subject: f, delivery: at-least-once}}
            process:
              - type: dedupe
                key: body
                process: [{type: log, name: work, message: body}]
                onDuplicate: [{type: log, name: duplicate, message: body}]
    """)
    world.send(world.function("f"), 1)
    records = world.receive("f")
    assert world.handle("f", *records) == world.handle("f", *records) == []
    assert (world.said("work"), world.said("duplicate")) == ([1], [])
