import json
import threading

import pytest
from aws_lambda_powertools import Logger

import flowless
from tests.support.flows import one_flow, run_blocks, write_service
from tests.support.waiting import eventually

REJECT = "{type: validate, rejectStatus: 403, rules: [{expr: 'false', message: no}]}"
REJECTION = {"error": "validation_failed", "messages": ["no"]}
DROP = "{type: filter, condition: 'false'}"
FAIL = "{type: set-payload, name: price, value: body.missing}"
MARK = "{type: set-variable, settings: {name: marked, value: 'true'}}"


def test_variables_and_numbers(tmp_path):
    blocks = """
        - {type: set-variable, settings: {name: half, value: body.a / body.b}}
        - {type: delete-variable, settings: {name: old}}
        - {type: delete-variable, settings: {name: absent}}
        - {type: set-payload, value: '{"id": body.id, "text": string(body.id), "all": vars}'}
        - {type: set-variable, settings: {name: later, value: '1'}}
    """
    result = run_blocks(tmp_path, blocks, {"a": 7, "b": 2, "id": 9007199254740993}, {"old": 1})
    assert result.body == {"id": 9007199254740993, "text": "9007199254740993", "all": {"half": 3.5}}


def test_raw_content_is_a_flag_that_a_json_body_clears(tmp_path):
    raw = "- {type: set-payload, value: body, rawBody: true, contentType: text/csv}\n"
    message = run_blocks(tmp_path, raw, "a,b").message
    assert (message["body"], message["raw_content"]) == ({"contentType": "text/csv", "rawData": "a,b"}, True)
    for value, is_raw in (("body", True), ("body.rawData", False)):
        message = run_blocks(tmp_path, raw + f"- {{type: set-payload, value: {value}}}", "a").message
        assert ("raw_content" in message) == is_raw
    assert "needs a string" in run_blocks(tmp_path, raw, 1).error


@pytest.mark.parametrize(("body", "expected"), [(1, "one"), (2, "two"), (3, "many"), (0, 0)])
def test_if_and_switch(tmp_path, body, expected):
    blocks = """
        - type: if
          condition: body > 0
          then:
            process:
              - type: switch
                cases:
                  - {when: body == 1, process: [{type: set-payload, value: '"one"'}]}
                  - {when: body <= 2, name: pair, process: [{type: set-payload, value: '"two"'}]}
                default: {process: [{type: set-payload, value: '"many"'}]}
    """
    assert run_blocks(tmp_path, blocks, body).body == expected


@pytest.mark.parametrize(
    ("blocks", "start"),
    [
        (f"- {{type: if, name: gate, condition: 'true', then: [{FAIL}]}}", 'block "gate": block "price": set-payload value: no such key: missing'),
        ("- {type: if, condition: body, then: []}", 'block "if": if condition: '),
        ("- {type: switch, cases: [{when: 'false'}, {when: body}]}", 'block "switch": switch case 1: '),
        ("- {type: foreach, items: body, body: []}", 'block "foreach": foreach items: '),
        ("- {type: validate, rules: [{expr: body.x}]}", 'block "validate": validate rule 0: no such key: x'),
        ("- {type: log, message: body.x}", 'block "log": render log message: '),
        ("- {type: enrich, body: [], setBody: body.x}", 'block "enrich": enrich setBody: '),
        (f"- {{type: fork, branches: [[], {{name: b, process: [{FAIL}]}}]}}", 'block "fork": fork branch "b": block "price": '),
        (f"- {{type: handle-errors, process: [{FAIL}], error: [{FAIL}]}}", 'block "handle-errors": scope alternative: block "price"'),
    ],
)  # fmt: skip
def test_errors_name_each_enclosing_block(tmp_path, blocks, start):
    result = run_blocks(tmp_path, blocks, {})
    assert result.status == "failed"
    assert result.error.startswith(start)


def test_the_error_chain_gets_the_message_as_the_failure_left_it(tmp_path):
    service = one_flow(f"- {{type: if, name: gate, condition: 'true', then: [{MARK}, {FAIL}]}}")
    recovered = flowless.load(
        write_service(tmp_path, f"{service}\n    error: [{{type: set-payload, value: vars.marked}}]")
    )
    result = recovered.invoke("f", {})
    assert (result.status, result.outcome, result.body) == ("completed", "recovered", True)
    assert result.vars["error"] == {
        "message": 'block "gate": block "price": set-payload value: no such key: missing; body has no "missing"',
        "flow": "f",
        "block": "gate",
        "kind": "logical",
    }
    failing = flowless.load(write_service(tmp_path, f"{service}\n    error: [{FAIL}]"))
    assert failing.invoke("f", {}).error.startswith('error path: block "price": ')


def test_handle_errors_recovers_and_the_flow_goes_on(tmp_path):
    blocks = f"- {{type: handle-errors, name: guard, process: [{FAIL}], error: [{{type: set-payload, value: vars.error.flow}}]}}\n- {MARK}"
    result = run_blocks(tmp_path, blocks, {})
    assert (result.outcome, result.body, result.vars["marked"]) == ("ok", "guard", True)


@pytest.mark.parametrize(
    "around",
    [
        "{type: if, condition: 'true', then: [%s]}",
        "{type: foreach, items: '[1, 2]', body: [%s]}",
        "{type: foreach, items: '[1, 2]', mode: map, body: [%s]}",
        "{type: handle-errors, process: [%s], error: [{type: log}]}",
        "{type: enrich, body: [%s]}",
        "{type: fork, branches: [[], [%s]]}",
    ],
)
def test_a_stop_skips_everything_after_it_and_keeps_its_status(tmp_path, around):
    result = run_blocks(tmp_path, f"- {around % f'{REJECT}, {MARK}'}\n- {MARK}")
    assert (result.status, result.outcome, result.vars["httpStatus"]) == ("completed", "stop", 403)
    assert "marked" not in result.vars


def test_no_caller_can_set_the_stop_flag(tmp_path):
    assert run_blocks(tmp_path, f"- {{type: log}}\n- {MARK}", vars={"__octoStop": True}).vars == {
        "marked": True
    }


def test_validate_reports_every_broken_rule_or_runs_on_reject(tmp_path):
    rules = "rules: [{expr: body > 5, message: small}, {expr: body > 0}, {expr: body > 9, message: tiny}]"
    result = run_blocks(tmp_path, f"- {{type: validate, {rules}}}", 1)
    assert (result.body["messages"], result.vars["httpStatus"]) == (["small", "tiny"], 422)
    custom = f"- {{type: validate, {rules}, onReject: [{{type: set-payload, value: vars.validationErrors}}]}}\n- {MARK}"
    result = run_blocks(tmp_path, custom, 1)
    assert (result.body, set(result.vars)) == (["small", "tiny"], {"validationErrors"})


@pytest.mark.parametrize("body", [None, [], "text", 5, {}])
def test_a_body_of_the_wrong_shape_is_rejected_rather_than_failed(tmp_path, body):
    rules = "[{expr: has(body.qty) && body.qty > 0}, {expr: 'body.?a.?b.hasValue()'}]"
    assert len(run_blocks(tmp_path, f"- {{type: validate, rules: {rules}}}", body).body["messages"]) == 2


def test_foreach_accumulates_and_restores_its_variable(tmp_path):
    blocks = "- {type: foreach, items: '[1, 2, 3]', as: n, body: [{type: set-payload, value: body + vars.n}]}"
    assert (result := run_blocks(tmp_path, blocks, 10, {"n": "outer"})).body == 16
    assert result.vars == {"n": "outer"}
    assert run_blocks(tmp_path, blocks, 10).vars == {}


@pytest.mark.parametrize(
    ("settings", "inside", "expected"),
    [
        ("", "", [10, 20, 30]),
        ("", "{type: filter, condition: vars.item != 2}, ", [10, None, 30]),
        ("", "{type: validate, rules: [{expr: vars.item != 2, message: no}]}, ", [10, REJECTION]),
        ("parts: [0, -1, 7, -9], ", "", [10, 2, 30]),
    ],
)
def test_map_mode(tmp_path, settings, inside, expected):
    body = f"[{inside}{MARK}, {{type: set-payload, value: vars.item * 10}}]"
    result = run_blocks(
        tmp_path, f"- {{type: foreach, items: body, mode: map, {settings}body: {body}}}", [1, 2, 3]
    )
    assert result.body == expected
    assert "marked" not in result.vars


def test_enrich_keeps_only_what_it_names(tmp_path):
    inside = f"[{MARK}, {{type: set-payload, value: body + 1}}]"
    result = run_blocks(tmp_path, f"- {{type: enrich, body: {inside}, setVars: {{found: body}}}}", 1)
    assert (result.body, result.vars) == (1, {"found": 2})
    assert run_blocks(tmp_path, f"- {{type: enrich, body: [{DROP}]}}").status == "dropped"


def test_multi_transform_edits_a_copy_and_is_atomic(tmp_path):
    steps = """
        - type: multi-transform
          transforms:
            - {setVar: old, value: body}
            - {setField: a.b.c, value: body.keep + 1}
            - {deleteField: nested.secret}
            - {deleteField: not.there}
    """
    body = {"keep": 1, "nested": {"secret": 1, "open": 2}}
    result = run_blocks(tmp_path, steps, body)
    assert result.body == {"keep": 1, "nested": {"open": 2}, "a": {"b": {"c": 2}}}
    assert result.vars["old"] == {"keep": 1, "nested": {"secret": 1, "open": 2}}
    failed = run_blocks(tmp_path, steps + "        - {setField: keep.x, value: '1'}", body)
    assert failed.error.endswith("setField keep.x: body.keep is not an object")
    assert (failed.message["body"], failed.vars) == (body, {})


def test_fork_passes_its_input_on_but_a_rejection_wins(tmp_path):
    result = run_blocks(
        tmp_path, f"- {{type: fork, branches: [[{MARK}, {{type: set-payload, value: '2'}}], [{DROP}]]}}", 1
    )
    assert (result.status, result.body, result.vars) == ("completed", 1, {})
    assert run_blocks(tmp_path, f"- {{type: fork, branches: [[{MARK}], [{REJECT}]]}}", 1).body == REJECTION


def test_fork_branches_overlap_and_the_first_error_cancels_the_rest(tmp_path):
    branches = f"[[{{type: log, name: meet}}, {{type: log, name: wait}}, {MARK}], [{{type: log, name: meet}}, {FAIL}]]"
    service = flowless.load(write_service(tmp_path, one_flow(f"- {{type: fork, branches: {branches}}}")))
    both = threading.Barrier(2, timeout=20)
    steps = {
        "meet": lambda message: both.wait() and None,
        "wait": lambda message: eventually(lambda: message.lane.cancelled, 20) and None,
    }
    for node in service.world.host(service.function("f")).nodes:
        node.step = steps.get(node.label, node.step)
    result = service.invoke("f", {})
    assert result.error.startswith('block "fork": fork branch "1": block "price"')
    assert any(event["detail"].get("error", "").startswith("cancelled") for event in result.events)


def test_forks_nest_to_the_greatest_depth(tmp_path):
    nested = "{type: fork, branches: [[], [" * 32 + REJECT + "]]}" * 32
    assert run_blocks(tmp_path, f"- {nested}").body == REJECTION


@pytest.mark.parametrize(
    ("callee", "outcome", "body", "variables"),
    [
        (f"{MARK}, {{type: set-payload, value: body + vars.n}}", "ok", 3, {"n", "marked", "after"}),
        (f"{MARK}, {DROP}", "ok", 1, {"n", "after"}),
        (REJECT, "stop", REJECTION, {"n", "httpStatus", "validationErrors"}),
        (f"{MARK}, {FAIL}", "error", None, {"n"}),
    ],
)
def test_flow_ref(tmp_path, callee, outcome, body, variables):
    caller = one_flow(
        "- {type: flow-ref, flow: g}\n- {type: set-variable, settings: {name: after, value: '1'}}"
    )
    service = flowless.load(write_service(tmp_path, f"{caller}\n  - {{name: g, process: [{callee}]}}"))
    result = service.invoke("f", 1, {"n": 2})
    assert (result.outcome, result.body, set(result.vars)) == (outcome, body, variables)
    assert outcome != "error" or result.error.startswith('block "flow-ref": flow-ref "g": block "price": ')


def test_templates_render_in_the_current_scope_and_data_stays_text(tmp_path):
    service = one_flow("- {type: template-resource, id: page, rawBody: true, contentType: text/plain}") + (
        "\nresources: {templates: [{resource: t/page.txt, as: page}, {resource: t/name.txt}]}"
    )
    files = {
        "t/page.txt": '{{ templateResource("t/name.txt") }} has {{ body.items }}\n',
        "t/name.txt": "<{{body.name}}>",
    }
    result = flowless.load(write_service(tmp_path, service, **files)).invoke(
        "f", {"name": "{{ 1 }}", "items": [1]}
    )
    assert result.body["rawData"] == "<{{ 1 }}> has [1]\n"
    (tmp_path / "t/name.txt").write_text('{{ templateResource("page") }}')
    assert "more than 8 templates deep" in flowless.load(tmp_path).invoke("f", {}).error


def test_a_run_past_its_deadline_is_ended_past_every_error_chain(tmp_path):
    spin = "{type: foreach, items: 'lists.range(100000)', body: [{type: foreach, items: 'lists.range(100000)', body: []}]}"
    result = run_blocks(
        tmp_path, f"- {{type: handle-errors, process: [{spin}], error: [{MARK}]}}", timeout=0.2
    )
    assert (result.status, result.outcome, "marked" in result.vars) == ("failed", "timeout", False)
    assert "context deadline exceeded" in result.error


def test_log_lines_have_the_keys_of_powertools(tmp_path, capsys):
    Logger(service="reference").info("hello")
    reference = json.loads(capsys.readouterr().out)
    blocks = "- {type: log, message: '\"a\\nb\"', level: warn}\n- {type: log, level: debug}\n- {type: log, full: true}"
    result = run_blocks(tmp_path, blocks, {"id": 9007199254740993}, {"__hidden": 1})
    first, second = map(json.loads, capsys.readouterr().err.splitlines())
    assert first.keys() >= reference.keys()
    assert len(first["timestamp"]) == len(reference["timestamp"])
    assert (first["level"], first["message"], first["event_id"]) == (
        "WARNING",
        "a\nb",
        result.message["event_id"],
    )
    assert (second["message"], second["event"]) == (
        '{"body":{"id":9007199254740993},"vars":{}}',
        result.message,
    )


def test_a_logger_connector_sets_level_format_and_file(tmp_path):
    blocks = "- {type: log, logger: audit, level: debug, message: '\"two words\\n\"'}"
    connector = f"\nconnectors: [{{name: audit, type: logger, settings: {{level: debug, output: {tmp_path}/audit.log}}}}]"
    flowless.load(write_service(tmp_path, one_flow(blocks) + connector)).invoke("f")
    [line] = (tmp_path / "audit.log").read_text().splitlines()
    assert line.startswith('level=DEBUG location=f:process.0 message="two words\\n" ')
