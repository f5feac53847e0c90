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
        == f'block "{text}": set-variable "{text}" value: no such key: a'
    )


def test_editing_one_flow_leaves_the_others_module_unchanged(tmp_path):
    def second_module(first_value):
        service = one_flow(f"- {{type: set-payload, value: '{first_value}'}}") + (
            "\n  - {name: g, process: [{type: set-payload, value: body.b}]}"
        )
        return flowless.load(write_service(tmp_path, service)).function("g").source

    assert second_module("1") == second_module("body.a.map(x, x + 1)")
