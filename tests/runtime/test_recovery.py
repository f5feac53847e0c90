"""When a flow's `error:` chain has recovered, and what its caller then gets."""

import json

import pytest

import flowless
from flowless.compiler.compile import compile_service
from tests.support.commands import command
from tests.support.flows import write_service
from tests.support.lambda_events import http_event
from tests.support.process_events import check_events
from tests.support.state_world import StateWorld

LOG = "{type: log, message: vars.error.message}"
SET = "{type: set-variable, settings: {name: seen, value: 'true'}}"
BODY = "{type: set-payload, value: '\"sorry\"'}"
REPORT = "{type: queue-dispatch, subject: '\"reports\"'}"
OTHERS = f"""
  - {{name: reports, source: {{type: queue, settings: {{subject: reports}}}}, process: []}}
  - {{name: logs, process: [{LOG}]}}
  - {{name: apologises, process: [{BODY}]}}
"""


def status(code):
    return f"{{type: set-variable, settings: {{name: httpStatus, value: '{code}'}}}}"


@pytest.fixture
def world_of(tmp_path):
    worlds = []

    def make(source, process, chain):
        flow = f"  - {{name: f, source: {source}, process: [{process}], error: [{chain}]}}"
        worlds.append(StateWorld(tmp_path, f"flows:\n{flow}{OTHERS}"))
        return worlds[-1]

    yield make
    for world in worlds:
        world.close()


QUEUE = "{type: queue, settings: {subject: work}}"
FAILS = "{type: fail, name: charge, kind: intermittent, message: '\"down\"'}"


@pytest.mark.parametrize(
    ("chain", "is_kept"),
    [
        (LOG, True),
        (f"{SET}, {LOG}", True),
        ("{type: flow-ref, flow: logs}", True),
        (f"{{type: if, condition: 'false', then: [{REPORT}], else: [{LOG}]}}", True),
        (f"{{type: handle-errors, process: [{FAILS}, {REPORT}], error: [{LOG}]}}", True),
        (f"{{type: enrich, body: [{BODY}, {LOG}]}}", True),
        (f"{{type: filter, condition: 'true'}}, {LOG}", True),
        (f"{REPORT}, {{type: fail}}", True),
        (f"{LOG}, {REPORT}", False),
        (f"{{type: fork, branches: [[{LOG}], [{REPORT}]]}}", False),
        (f"{LOG}, {{type: filter, condition: 'false'}}", False),
    ],
)
def test_a_queued_message_is_kept_unless_the_chain_has_dealt_with_it(world_of, chain, is_kept):
    world = world_of(QUEUE, FAILS, chain)
    world.put("f", 1)
    world.settle()
    letters = [(letter.block, letter.error, letter.attempts) for letter in world.dead_letters()]
    assert letters == [("charge", 'block "charge": down', 5)] * is_kept
    check_events(world.events())


def test_fail_with_a_text_of_its_own_still_blames_the_block_that_failed(world_of):
    world = world_of(QUEUE, FAILS, "{type: fail, message: '\"no charge\"'}")
    world.put("f", 1)
    world.settle()
    (letter,) = world.dead_letters()
    assert (letter.block, world.runs[0].error.origin) == ("charge", "f:charge")
    assert letter.error.endswith("no charge")


HALF_MADE = (
    '{type: set-payload, value: \'{"hash": "INTERNAL"}\'}, '
    f"{status(201)}, {{type: set-variable, settings: {{name: Set-Cookie, value: '\"session=1\"'}}}}, {FAILS}"
)
HTTP = "{type: http, settings: {path: /me, responseHeaders: [Set-Cookie, Retry-After]}}"


@pytest.mark.parametrize(
    ("chain", "code", "body"),
    [
        (LOG, 500, None),
        (SET, 500, None),
        (REPORT, 500, None),
        (f"{{type: enrich, body: [{BODY}]}}", 500, None),
        (f"{{type: validate, rules: [{{expr: 'false'}}], onReject: [{status(409)}]}}", 409, None),
        (status(503), 503, None),
        (f"{status(503)}, {BODY}", 503, "sorry"),
        (f"{status(200)}, {{type: flow-ref, flow: apologises}}", 200, "sorry"),
        (f"{status(200)}, {{type: set-payload, value: body}}", 200, {"hash": "INTERNAL"}),
    ],
)
def test_a_half_made_body_leaves_only_if_the_chain_says_so(world_of, chain, code, body):
    world = world_of(HTTP, HALF_MADE, chain)
    response = world.host(world.function("f")).call(http_event("GET", "/me"))
    usual = {"error": "flow failed", "eventID": world.runs[0].event_id}
    assert (response["statusCode"], json.loads(response["body"])) == (code, body or usual)
    assert body or "cookies" not in response


def test_the_headers_that_the_chain_sets_go_with_the_usual_error(world_of):
    wait = "{type: set-variable, settings: {name: Retry-After, value: '30'}}"
    world = world_of(HTTP, HALF_MADE, f"{status(503)}, {wait}")
    response = world.host(world.function("f")).call(http_event("GET", "/me"))
    assert (response["statusCode"], response["headers"]["retry-after"]) == (503, "30")


@pytest.mark.parametrize(("chain", "outcome"), [(LOG, "error"), (SET, "ok")])
def test_a_called_flow_recovers_with_variables_and_not_with_a_log_line(tmp_path, chain, outcome):
    text = f"""
    flows:
      - {{name: f, source: {QUEUE}, process: [{{type: flow-ref, flow: g}}]}}
      - {{name: g, process: [{{type: fail}}], error: [{chain}]}}
    """
    world = StateWorld(tmp_path, text)
    assert world.start("f").outcome == outcome


@pytest.mark.parametrize(
    ("block", "chain", "outcome"),
    [
        ("queue-dispatch", REPORT, "recovered"),
        ("retry", f"{{type: retry, process: [{REPORT}]}}", "recovered"),
        ("flow-ref", "{type: flow-ref, flow: tell}", "recovered"),
        ("flow-ref", "{type: flow-ref, flow: logs}", "error"),
    ],
)
def test_a_mocked_block_counts_as_what_it_stands_in_for(tmp_path, block, chain, outcome):
    text = f"flows:\n  - {{name: f, source: {QUEUE}, process: [{FAILS}], error: [{chain}]}}{OTHERS}"
    write_service(tmp_path, f"{text.rstrip()}\n  - {{name: tell, process: [{REPORT}]}}")
    mocks = {f"f[error].{block}": {"default": {}}}
    with flowless.load(tmp_path, mocks=mocks) as service:
        assert service.invoke("f").outcome == outcome
    case = {"name": "mocked", "mocks": mocks, **({"expect": {"error": "down"}} if outcome == "error" else {})}
    (tmp_path / "f_test.yaml").write_text(json.dumps({"flow": "f", "cases": [case]}))
    assert "1 passed" in command("test", tmp_path, "--coverage").ok().stdout


@pytest.mark.parametrize(
    ("caller", "callee", "advice"),
    [
        (f"{{type: flow-ref, flow: g}}, {LOG}", "{type: dedupe, key: body, process: []}", "onDuplicate"),
        (f"{{type: flow-ref, flow: g}}, {LOG}", "{type: filter, condition: body.ok}", "processors"),
        ("{type: flow-ref, flow: g}", "{type: dedupe, key: body, process: []}", None),
        (f"{{type: flow-ref, flow: g}}, {LOG}", f"{{type: filter, condition: body.ok}}, {LOG}", None),
        (
            f"{{type: flow-ref, flow: g}}, {LOG}",
            f"{{type: dedupe, key: body, process: [], onDuplicate: [{SET}]}}",
            None,
        ),
        (
            f"{{type: flow-ref, flow: g}}, {LOG}",
            "{type: foreach, items: body, body: [{type: dedupe, key: vars.item, process: []}]}",
            None,
        ),
    ],
)
def test_validate_warns_of_a_guard_in_a_called_flow(tmp_path, caller, callee, advice):
    text = f"flows: [{{name: f, process: [{caller}]}}, {{name: g, process: [{callee}]}}]"
    notices = [notice.message for notice in compile_service(write_service(tmp_path, text)).notices]
    assert [advice in notice for notice in notices] == [True] * bool(advice)


def test_a_fail_in_a_nested_error_chain_raises_that_chain_s_error(tmp_path):
    def handling(text, chain):
        return f"{{type: handle-errors, process: [{{type: fail, message: '\"{text}\"'}}], error: [{chain}]}}"

    blocks = handling("first", handling("second", "{type: fail}"))
    result = flowless.load(write_service(tmp_path, f"flows: [{{name: f, process: [{blocks}]}}]")).invoke("f")
    assert result.error.endswith("second")
