import json

import pytest

import flowless
from tests.support.flows import one_flow, problems_of, run_blocks, write_service


@pytest.mark.parametrize(
    ("blocks", "expected"),
    [
        ("- type: set-paylod", '4:15: unknown block type "set-paylod"; did you mean "set-payload"?'),
        (
            "- {type: set-payload, valeu: body}",
            '4:29: unknown set-payload setting "valeu"; did you mean "value"?',
        ),
        ("- {type: set-payload}", '4:9: set-payload needs "value"'),
        ("- {type: set-payload, value: 7}", '4:36: "value" is a CEL expression, so it needs quotes: "7"'),
        ("- {type: set-variable, name: x, value: body}", '4:9: set-variable needs "name" under settings:'),
        ("- {type: log, level: loud}", '4:28: "level" has an unknown value "loud"; the choices are debug,'),
        ("- {type: log, full: yes}", '4:27: "full" must be true or false, but this is text'),
        ("- {type: log, full: true, settings: {full: true}}", '4:44: "full" is given both here and beside'),
        ("- {type: log, logger: nothing}", '4:29: unknown connector "nothing"'),
        ("- {type: validate, rules: []}", '4:33: "rules" must not be empty'),
        (
            "- {type: validate, rules: [{expr: 'true'}], rejectStatus: 42}",
            '4:65: "rejectStatus" must be at least 100',
        ),
        ("- {type: handle-errors, process: [], error: [{type: log}]}", '4:40: "process" must not be empty'),
        (
            "- {type: if, condition: 'true', then: {process: [], error: []}}",
            '4:59: unknown sub-flow key "error"',
        ),
        ("- {type: if, condition: 'true', then: {type: log}}", "4:45: expected a list of blocks"),
        ("- {type: multi-transform, transforms: [{setVar: a}]}", "4:46: a transform is one of"),
        ("- {type: set-payload, value: body, rawBody: true}", '4:51: "rawBody" needs "contentType"'),
        ("- {type: template-resource, id: page}", '4:39: unknown template "page"'),
        ("- {type: flow-ref, flow: g}", '4:32: unknown flow "g"'),
        ("- {type: flow-ref, flow: f}", "4:9: flow-ref cycle: f -> f"),
        ("- {ref: trace}", '4:15: unknown processor "trace"'),
        ("- {name: x}", '4:9: a block needs "type"'),
        ("- log", "4:9: a block is a mapping with a type, but this is text"),
        ("- {type: http}", '4:16: unknown block type "http"; a "rest" block'),
        ("- {type: enrich, process: []}", '4:24: unknown enrich setting "process"; did you mean "body"?'),
        (
            "- {type: log, message: 'a {{ body.id }}'}",
            '4:34: syntax error: unexpected "{"; to put a value in text',
        ),
        ("- {type: cli-run}", '4:16: block type "cli-run" is not supported'),
        (
            "- {type: slack-post-message}",
            '4:16: block type "slack-post-message" is not supported: flowless has no',
        ),
        (
            "- {type: set-variable, settings: {name: __octoStop, value: 'true'}}",
            "4:47: a variable cannot stop a flow",
        ),
    ],
)
def test_a_mistake_in_a_block_is_one_located_problem(tmp_path, blocks, expected):
    [problem] = problems_of(write_service(tmp_path, one_flow(blocks)))
    assert problem.startswith(expected)


@pytest.mark.parametrize(
    "value",
    [
        "1 + bdy.a",
        """'"it''s" + bdy.a'""",
        '"\\"\\u00e9\\" + bdy.a"',
        "|\n    body.a +\n      bdy.a",
        ">-\n    body.a\n\n    + bdy.a",
        "body.a\n    + bdy.a",
        """'"世界" + bdy.a'""",
    ],
)
def test_an_expression_error_points_at_its_column_in_the_file(tmp_path, value):
    folder = write_service(tmp_path, one_flow(f"- type: set-payload\n  value: {value}"))
    [problem] = problems_of(folder)
    line, column, message = problem.split(":", 2)
    assert (folder / "flows.yaml").read_text().split("\n")[int(line) - 1][int(column) - 1 :].startswith("bdy")
    assert "body" in message


def test_every_problem_is_reported_in_one_run(tmp_path):
    service = """
        connectors: [{name: out, type: loger}]
        flows:
          - name: f
            worker: 1
            process:
              - type: if
                conditon: "true"
                then: [{type: log, message: nope(}]
              - {type: flow-ref, flow: missing}
          - name: g
            process: [{type: filter, condition: 1 + "a" == 2}]
    """
    assert [problem.split(":")[0] for problem in problems_of(write_service(tmp_path, service))] == [
        *("1", "4", "7", "8", "9", "11")
    ]


def test_a_template_error_points_into_the_template(tmp_path):
    service = (
        one_flow("- {type: template-resource, id: page.txt}")
        + "\nresources: {templates: [{resource: page.txt}]}"
    )
    write_service(tmp_path, service, **{"page.txt": "Hello\n  {{ body.a }} and {{ bdy }} {{ open"})
    assert [problem.split(" ")[0] for problem in problems_of(tmp_path)] == ["2:23:", "2:32:"]


def test_a_long_line_of_calls_is_refused(tmp_path):
    flows = [f"  - {{name: f{i}, process: [{{type: flow-ref, flow: f{i + 1}}}]}}" for i in range(70)]
    service = "\n".join(["flows:", *flows, "  - {name: f70, process: []}"])
    assert "nest more than 64 deep" in problems_of(write_service(tmp_path, service))[0]


def test_a_processor_is_reused_with_overrides(tmp_path):
    service = one_flow("- ref: mark\n- {ref: mark, settings: {name: b}}") + (
        "\nprocessors: [{name: mark, type: set-variable, settings: {name: a, value: '1'}}]"
    )
    assert flowless.load(write_service(tmp_path, service)).invoke("f").vars == {"a": 1, "b": 1}


@pytest.mark.parametrize(
    "text", ['"""', "\\", "'); import os; ('", "{x}", "a\\nb", "%s", "名前", "{0.__class__}"]
)
def test_hostile_names_stay_text(tmp_path, text):
    quoted = "'" + text.replace("'", "''") + "'"
    blocks = f"- {{type: set-variable, name: {quoted}, settings: {{name: {quoted}, value: body.a}}}}"
    assert run_blocks(tmp_path, blocks, {"a": 1}).vars == {text: 1}
    assert (
        run_blocks(tmp_path, blocks, {}).error
        == f'block "{text}": set-variable "{text}" value: no such key: a; body has no "a"'
    )


def test_editing_one_flow_leaves_the_others_module_unchanged(tmp_path):
    def second_module(first_value):
        service = one_flow(f"- {{type: set-payload, value: '{first_value}'}}") + (
            "\n  - {name: g, process: [{type: set-payload, value: body.b}]}"
        )
        return flowless.load(write_service(tmp_path, service)).function("g").source

    assert second_module("1") == second_module("body.a.map(x, x + 1)")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "flows: [{name: f, process: [{type: flow-ref, flow: g}]}, {name: g, proces: []}]",
            '2:68: unknown key "proces"; did you mean "process"?',
        ),
        (
            "flows: [{name: f, process: [{type: flow-ref, flow: g}]}, {name: g}]",
            '2:58: "process" is required',
        ),
        ("flows:\n  - name:f", "this is text, with no space after its colon"),
        ("flows:\n  - name:\xa0f", "this is text, with a no-break space"),
        ("flows: [{name: f, process: }]", '2:19: "process" has no value'),
        (
            "connectors: [{name: c, typ: logger}]\nflows: [{name: f, process: [{type: log, logger: c}]}]",
            '2:24: unknown key "typ"; did you mean "type"?',
        ),
        (
            "flows: [{name: f, source: {type: http, path: /a}, process: []}]",
            '2:40: unknown key "path"; a setting goes under settings:',
        ),
        (
            "processors: [{name: p, type: set-payload, value: body}]\nflows: [{name: f, process: [{ref: p}]}]",
            '2:43: unknown key "value"; a setting goes under settings:',
        ),
        ("processors: [{name: p, type: log, settings: {levl: info}}]", '2:46: unknown log setting "levl"'),
        ("processors: [{name: p, type: rest, settings: {body: bdy}}]", '2:53: undeclared reference to "bdy"'),
        ("processors: [{name: p, type: lg}]", '2:30: unknown block type "lg"'),
        ("flows: [{name: f, process: [{typ: log}]}]", '2:29: unknown key "typ"; did you mean "type"?'),
        ("flows: [{name: f, process: [{log: {}}]}]", "write `type: log`"),
        ("flows: [{name: f, process: [{type: filter, condition: !has(body.a) }]}]", "is read as a YAML tag"),
        ("flows: [{name: f, process: [{type: log, message: order received}]}]", "\"'order received'\""),
        ("flows: [{name: f, process: [{type: enrich, body: {proces: []}}]}]", 'did you mean "process"?'),
        (
            "flows: [{name: f, process: [{type: enrich, body: [], setVars: {__octoStop: 'true'}}]}]",
            "cannot stop",
        ),
        (
            "flows: [{name: f, process: [{type: multi-transform, transforms: [{setVar: __octoStop, value: body}]}]}]",
            "cannot stop",
        ),
        (f"resources: {{templates: [{{resource: {'x' * 300}}}]}}", "there is no file"),
    ],
)
def test_one_mistake_causes_no_others(tmp_path, text, expected):
    (tmp_path / "flows.yaml").write_text(f"service: {{name: s}}\n{text}\n", encoding="utf-8")
    [problem] = problems_of(tmp_path)
    assert expected in problem


def chain_of_calls(count, nesting):
    flows = [{"name": f"f{count}", "process": []}]
    for index in range(count):
        process = [{"type": "flow-ref", "flow": f"f{index + 1}"}]
        for _ in range(nesting):
            process = [{"type": "if", "condition": "true", "then": process}]
        flows.insert(index, {"name": f"f{index}", "process": process})
    return json.dumps({"service": {"name": "s"}, "flows": flows})


@pytest.mark.parametrize(("count", "nesting"), [(65, 0), (150, 0), (20, 30)])
def test_calls_that_nest_too_deep_are_refused_once(tmp_path, count, nesting):
    (tmp_path / "flows.yaml").write_text(chain_of_calls(count, nesting))
    [problem] = problems_of(tmp_path)
    assert "blocks and flow-refs nest more than 64 deep" in problem


def test_calls_may_nest_up_to_the_limit(tmp_path):
    (tmp_path / "flows.yaml").write_text(chain_of_calls(64, 0))
    with flowless.load(tmp_path) as service:
        assert service.invoke("f0", 1).body == 1


def test_an_optional_setting_that_is_left_blank_takes_its_default(tmp_path):
    (tmp_path / "flows.yaml").write_text("""
service: {name: s}
connectors: [{name: api, type: http-client, settings: {baseURL: "http://127.0.0.1:9", auth: {}, timeout: ""}}]
flows:
  - name: f
    process:
      - {type: log, level: "", logger: ""}
      - {type: if, condition: "false", then: [{type: rest, connector: api, method: ""}]}
      - {type: if, condition: "true", then: {name: nothing}}
      - {type: foreach, items: "[1, 2]", as: "", mode: "", body: [{type: set-payload, value: vars.item}]}
      - {type: enrich, body: [], setBody: ""}
""")
    with flowless.load(tmp_path) as service:
        assert service.invoke("f").body == 2
        [warning] = service.service.notices
        assert '"setBody" is empty, so it counts as left out' in warning.message


@pytest.mark.parametrize(
    ("value", "expression", "warns"),
    [
        ("body.a > 1", "${X}", True),
        ("[1]", "1 in ${X}", True),
        ("[1]", "'${X}'", False),
        ("eu", "${X}", False),
    ],
)
def test_cel_kept_in_a_variable_gets_a_warning(tmp_path, value, expression, warns):
    process = [{"type": "set-payload", "value": expression}]
    document = {
        "service": {"name": "s"},
        "env": [{"name": "X"}],
        "flows": [{"name": "f", "process": process}],
    }
    (tmp_path / "flows.yaml").write_text(json.dumps(document))
    with flowless.load(tmp_path, env={"X": value}) as service:
        assert ["looks like CEL" in notice.message for notice in service.service.notices] == [True] * warns


def test_a_branch_is_named_from_env(tmp_path):
    (tmp_path / "flows.yaml").write_text("""
service: {name: s}
env: [{name: SIDE, default: left}]
flows: [{name: f, process: [{type: fork, branches: [{name: "${SIDE}", process: [{type: filter, condition: body}]}]}]}]
""")
    with flowless.load(tmp_path) as service:
        assert 'fork branch "left"' in service.invoke("f").error


def test_a_field_edit_leaves_json_and_not_broken_raw_content(tmp_path):
    blocks = """
- {type: set-payload, value: "'a'", rawBody: true, contentType: text/plain}
- {type: multi-transform, transforms: [{deleteField: rawData}]}
"""
    result = run_blocks(tmp_path, blocks, None)
    assert result.body == {"contentType": "text/plain"}
    assert "raw_content" not in result.message
