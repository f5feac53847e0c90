from functools import partial

import pytest

from tests.support.aws_calls import intercepting, refused
from tests.support.flows import problems_of, write_service
from tests.support.lambda_events import http_event
from tests.support.process_events import check_events
from tests.support.state_world import interleave

SERVICE = """
    queues: [{subject: pay, maxReceives: 2}]
    flows:
      - name: ship
        process:
          - type: barrier
            settings:
              timeout: 20m
              await:
                - {flow: pay, key: body.order, by: body.id}
                - {flow: pack}
          - {type: log, name: out, message: '[body, vars, eventID]'}
        error: [{type: log, name: failed, message: vars.error.message}, {type: fail}]
      - name: pay
        source: {type: queue, settings: {subject: pay}}
        process:
          - {type: if, condition: has(body.down), then: [{type: fail, kind: intermittent}]}
          - {type: if, condition: has(body.refused), then: [{type: fail}]}
          - {type: set-payload, value: '{"id": "changed"}'}
      - {name: pack, process: [{type: filter, condition: body != "skip"}]}
"""
SHIPPED = [[{"order": 7}, {"v": 1}, "e1"]]


def ship(world):
    return world.start("ship", {"order": 7}, {"v": 1}, "e1", "c1")


def pack(world, body="box", correlation_id="c1"):
    return world.start("pack", body, correlation_id=correlation_id)


def test_the_message_goes_on_unchanged_when_the_last_flow_has_finished(world_of):
    world = world_of(SERVICE)
    assert ship(world).outcome == "parked"
    world.put("pay", {"id": 7})
    pack(world, correlation_id="another")
    world.settle(horizon=0)
    assert world.said("out") == []
    pack(world, "skip")
    world.settle(horizon=0)
    assert world.said("out") == SHIPPED
    ship(world)
    world.settle()
    assert (world.said("out"), world.said("failed")) == (SHIPPED, [])
    check_events(world.events())


@pytest.mark.parametrize(("earlier", "shipped"), [(1199, SHIPPED), (1200, [])])
def test_earlier_completions_count_for_as_long_as_the_timeout(world_of, earlier, shipped):
    world = world_of(SERVICE)
    world.start("pay", {"id": 7})
    pack(world)
    world.clock.advance(earlier)
    ship(world)
    world.settle()
    assert world.said("out") == shipped


def test_a_timeout_fails_the_waiter_and_a_redrive_judges_it_again(world_of):
    world = world_of(SERVICE)
    began = world.clock.time()
    ship(world)
    pack(world)
    world.settle()
    assert world.said("failed") == ['block "barrier": barrier timed out after 1200s, waiting for "pay"']
    assert 1200 <= world.clock.time() - began < 1203
    assert [(letter.event_id, letter.body) for letter in world.dead_letters()] == [("e1", {"order": 7})]
    world.start("pay", {"id": 7})
    world.redrive(["e1"])
    world.settle()
    assert world.said("out") == SHIPPED
    check_events(world.events())


@pytest.mark.parametrize(("flaw", "attempts"), [("refused", 1), ("down", 2)])
def test_only_a_final_failure_fails_the_waiter(world_of, flaw, attempts):
    world = world_of(SERVICE)
    ship(world)
    world.put("pay", {"id": 7, flaw: True})
    world.settle(horizon=0)
    assert len(world.said("failed")) == (attempts == 1)
    world.settle(horizon=60)
    assert len(world.runs_of("pay")) == attempts
    assert world.said("failed") == ['block "barrier": barrier: flow "pay" failed']


def test_an_awaited_flow_that_parks_has_finished_only_at_its_end(world_of):
    parks = "[{type: barrier, timeout: 1h, await: [{flow: gate}]}]}\n      - {name: gate, process: []}"
    world = world_of(SERVICE.replace("""[{type: filter, condition: body != "skip"}]}""", parks))
    ship(world)
    world.start("pay", {"id": 7})
    pack(world)
    world.settle(horizon=0)
    assert world.said("out") == []
    world.start("gate", correlation_id="c1")
    world.settle(horizon=0)
    assert world.said("out") == SHIPPED


@pytest.mark.parametrize("seed", range(5))
def test_simultaneous_arrivals_release_once_without_the_timer(world_of, seed):
    world = world_of(SERVICE)
    jobs = [partial(ship, world), partial(pack, world), partial(world.start, "pay", {"id": 7})]
    interleave(seed, *jobs, *jobs[: seed % 3])
    world.settle(horizon=0)
    assert world.said("out") == SHIPPED


def test_an_input_without_the_key_does_not_break_the_awaited_flow(world_of):
    world = world_of(SERVICE)
    assert world.start("pay", {}).outcome == "ok"
    assert "no such key" in world.logged("no barrier hears")[0]["error"]
    assert "correlationID is empty" in world.start("ship", {"order": 7}).error.text


def test_a_completion_that_cannot_be_recorded_is_retried(world_of):
    world = world_of(SERVICE)

    def refuse(call, proceed):
        raise refused(call)

    with intercepting(refuse):
        assert pack(world).error.kind == "intermittent"
    check_events(world.events())


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        ("{flow: pack}", "{flow: pak}", 'did you mean "pack"'),
        ("{flow: pack}", "{flow: ship}", "cannot wait for itself"),
        ("[{type: filter,", "[{type: split}, {type: filter,", "no single end"),
        (
            "{type: fail}]\n      - name: pay",
            "{type: flow-ref, flow: pack}]\n      - name: pay",
            "does not hear",
        ),
    ],
)
def test_mistakes_are_found_before_anything_runs(tmp_path, old, new, problem):
    (found,) = problems_of(write_service(tmp_path, SERVICE.replace(old, new)))
    assert problem in found


def test_a_retry_that_gives_up_is_a_final_failure(world_of):
    failing = "{type: fail, kind: intermittent}"
    world = world_of(SERVICE.replace(failing, f"{{type: retry, maxAttempts: 2, process: [{failing}]}}"))
    ship(world)
    world.put("pay", {"id": 7, "down": True})
    world.settle(horizon=60)
    assert world.said("failed") == ['block "barrier": barrier: flow "pay" failed']


def test_a_paged_run_has_finished_only_after_its_last_page(world_of):
    pages = "[{type: paginate, reserve: 1h, next: 'vars.page < 2 ? 1 : null', process: [{type: log, name: out, message: vars.page}]}]}"
    world = world_of(SERVICE.replace("""[{type: filter, condition: body != "skip"}]}""", pages))
    assert world.start("pack", correlation_id="c1").outcome == "parked"
    assert world.items("barrier#") == []
    world.start("pay", {"id": 7})
    ship(world)
    world.settle()
    assert world.said("out") == [1, 2, *SHIPPED]


APPROVAL = """
    flows:
      - name: order
        process:
          - {type: barrier, timeout: 72h, await: [{flow: approve, key: body, by: vars.id}]}
          - {type: log, name: out, message: body}
      - name: approve
        source: {type: http, settings: {path: "/approve/{id}/{how}"}}
        process:
          - type: validate
            rules: [{expr: vars.how != "forged"}]
            onReject: [{type: set-variable, settings: {name: httpStatus, value: "403"}}]
          - type: switch
            cases:
              - {when: vars.how == "denied", process: [{type: set-variable, settings: {name: httpStatus, value: "403"}}]}
              - {when: vars.how == "outage", process: [{type: fail, kind: intermittent}]}
              - {when: vars.how == "mistyped", process: [{type: fail}]}
"""


@pytest.mark.parametrize(
    ("how", "status"), [("forged", 403), ("denied", 403), ("outage", 500), ("mistyped", 500)]
)
def test_a_request_that_is_refused_or_fails_decides_nothing(world_of, how, status):
    world = world_of(APPROVAL)

    def click(how):
        response = world.host(world.function("approve")).call(http_event("POST", f"/approve/A7/{how}"))
        world.settle(horizon=60)
        return response["statusCode"], world.said("out"), world.dead_letters()

    world.start("order", "A7")
    assert [click(how), click("good")] == [(status, [], []), (200, ["A7"], [])]
