"""split, and with it the rules of parking."""

import json

import pytest

from flowless.compiler.compile import compile_service
from tests.support.aws_calls import recording
from tests.support.flows import one_flow, problems_of, write_service
from tests.support.lambda_events import http_event
from tests.support.process_events import check_events

SAY = "{type: log, name: each, message: '[vars.groupIndex, vars.groupSize, body]'}"


def splitting(settings="", then=SAY):
    return one_flow(f"- {{type: split, {settings}}}\n- {then}")


@pytest.mark.parametrize(
    ("settings", "body", "elements"),
    [
        ("", [1, None, {"a": 2**64}], [1, None, {"a": 2**64}]),
        ("items: body.rows", {"rows": ["a"]}, ["a"]),
        ("", [], []),
        ("mode: lines", "\ufeffa\r\n\r\n b\u2028c\n  \nd\n", ["a", " b\u2028c", "d"]),
        ("mode: lines", None, []),
        ("mode: delimiter, delimiter: '||'", "a||||b||", ["a", "", "b"]),
        ("mode: chunk, chunkSize: 2", [1, 2, 3], [[1, 2], [3]]),
        ("mode: chunk, chunkSize: 2", "é😀x", ["é😀", "x"]),
    ],
)
def test_the_rest_of_the_flow_runs_for_each_element(world_of, settings, body, elements):
    world = world_of(splitting(settings))
    assert world.start("f", body).outcome == "parked"
    assert world.said("each") == []
    world.settle()
    assert sorted(world.said("each")) == [[index, len(elements), item] for index, item in enumerate(elements)]


def test_large_variables_are_stored_once_and_not_sent_with_each_element(world_of):
    say = "{type: log, name: each, message: '[vars.rows[vars.groupIndex] == body, vars.groupSize]'}"
    world, rows = world_of(splitting("items: vars.rows", say)), [f"{n:05000}" for n in range(12)]
    with recording() as calls:
        world.start("f", vars={"rows": rows})
        world.settle()
    assert world.said("each") == [[True, 12]] * 12
    assert sum(len(str(call.params)) for call in calls) < 3 * len(str(rows))
    assert [call.operation for call in calls].count("GetObject") == 1


def test_raw_content_is_split_by_its_text_and_the_wrong_type_is_named(world_of):
    raw = "- {type: set-payload, value: body, rawBody: true, contentType: text/csv}\n"
    world = world_of(one_flow(f"{raw}- {{type: split, mode: lines}}\n- {SAY}"))
    world.start("f", "a\nb")
    world.settle()
    assert [body for *_, body in world.said("each")] == ["a", "b"]
    assert "split body: must be a list, but is an object" in world_of(splitting()).start("f", {}).error.text


def test_elements_keep_variables_and_correlation_but_no_credentials(world_of):
    world = world_of("""
        flows:
          - name: f
            source: {type: http, settings: {path: /f, headers: [Authorization, X-Org], correlationIdHeader: X-Id}}
            process: [{type: split}, {type: log, name: each, message: '[correlationID, vars]'}]
    """)
    headers = {"Authorization": "Bearer hush", "X-Org": "acme", "X-Id": "c1"}
    response = world.host(world.function("f")).call(http_event("POST", "/f", [1, 2], headers=headers))
    assert response["statusCode"] == 202
    world.settle()
    assert [(id, vars["X-Org"], "Authorization" in vars) for id, vars in world.said("each")] == [
        ("c1", "acme", False)
    ] * 2
    first, *elements = world.runs
    assert {run.parent["parentPid"] for run in elements} == {first.pid}
    assert len({run.event_id for run in world.runs}) == 3
    check_events(world.events(), forbid=["hush"])


def test_build_response_answers_the_caller_and_the_elements_do_not_see_it(world_of):
    world = world_of("""
        flows:
          - name: f
            source: {type: http, settings: {path: /f}}
            process:
              - type: split
                buildResponse:
                  process:
                    - {type: set-variable, settings: {name: httpStatus, value: "201"}}
                    - {type: set-payload, value: '{"accepted": vars.groupSize}'}
              - {type: log, name: each, message: '[body, has(vars.httpStatus)]'}
    """)
    response = world.host(world.function("f")).call(http_event("POST", "/f", ["a"]))
    assert (response["statusCode"], json.loads(response["body"])) == (201, {"accepted": 1})
    world.settle()
    assert world.said("each") == [["a", False]]
    check_events(world.events())


def test_a_repeated_split_runs_each_element_once_unless_its_elements_changed(world_of):
    world = world_of(splitting())
    for body in (["a", "b"], ["a", "b"], ["c", "d"]):
        world.start("f", body, event_id="same")
    world.settle()
    assert sorted(body for *_, body in world.said("each")) == ["a", "b", "c", "d"]


def test_a_long_list_costs_its_caller_one_call(world_of):
    world = world_of(splitting())
    with recording() as calls:
        world.start("f", list(range(2000)))
    assert [each.operation for each in calls] == ["SendMessageBatch"]


@pytest.mark.parametrize(("on_error", "passed"), [("skip", [1, 3]), ("abort", [1])])
def test_a_failed_element_is_dead_lettered_alone(world_of, on_error, passed):
    text = splitting(f"onError: {on_error}", "{type: log, name: each, message: 'body == 2 ? body.x : body'}")
    world = world_of(text)
    world.start("f", [1, 2, 3])
    world.settle()
    assert (world.said("each"), [letter.body for letter in world.dead_letters()]) == (passed, [2])
    world.redeploy(text.replace("body.x", "body"))
    world.redrive()
    world.settle()
    assert world.said("each") == [*passed, 2]


def test_a_parked_message_resumes_after_blocks_were_inserted_before_its_block(world_of):
    world = world_of(splitting())
    world.start("f", ["a"])
    world.redeploy(one_flow(f"- {{type: fail}}\n- {{type: fail}}\n- {{type: split}}\n- {SAY}"))
    world.settle()
    assert world.said("each") == [[0, 1, "a"]]


def test_a_resume_whose_block_is_gone_is_dead_lettered_and_can_be_redriven(world_of):
    world = world_of(splitting("name: old"))
    world.start("f", ["a"])
    world.redeploy(splitting("name: new, items: body"))
    world.settle()
    (letter,) = world.dead_letters()
    assert letter.body == "a" and "split:old" in letter.error
    world.redeploy(splitting("name: old"))
    world.redrive()
    world.settle()
    assert world.said("each") == [[0, 1, "a"]]


def test_a_second_unnamed_block_never_takes_the_first_one_s_messages(world_of):
    world = world_of(splitting())
    world.start("f", [["a"]])
    world.redeploy(one_flow(f"- {{type: split}}\n- {{type: split}}\n- {SAY}"))
    world.settle()
    assert (world.said("each"), len(world.dead_letters())) == ([], 1)


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (one_flow("- {type: split}"), "cannot be the last"),
        (
            one_flow("- {type: if, condition: 'true', then: [{type: split}, {type: log}]}"),
            "directly in the flow's process",
        ),
        (
            one_flow("- {type: log}") + "\n    error: [{type: split}, {type: log}]",
            "directly in the flow's process",
        ),
        (
            splitting() + "\n  - {name: g, process: [{type: flow-ref, flow: f}]}",
            'flow "g" cannot call this flow and wait',
        ),
        (splitting("mode: chunk"), 'mode: chunk needs "chunkSize"'),
        (splitting("delimiter: ','"), '"delimiter" needs mode: delimiter'),
    ],
)
def test_mistakes_are_found_before_anything_runs(tmp_path, text, problem):
    (found,) = problems_of(write_service(tmp_path, text))
    assert problem in found


def test_parking_behind_a_fifo_queue_is_warned_of(tmp_path):
    text = """
        queues: [{subject: q, fifo: true}]
        flows: [{name: f, source: {type: queue, settings: {subject: q}}, process: [{type: split}, {type: log}]}]
    """
    notices = compile_service(write_service(tmp_path, text)).notices
    assert any("does not keep the source's order" in notice.message for notice in notices)
