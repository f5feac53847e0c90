import pytest

import flowless
from flowless.compiler.compile import compile_service
from tests.support.flows import problems_of, write_service

ECHO = """
    env: [{name: VALUE, default: fallback}]
    flows:
      - name: f
        process: [{type: set-payload, value: env.VALUE}]
"""
HOSTILE = [
    "a\"b'c\\",
    "line one\nflows: []\n",
    "{{ 1 + 1 }}",
    '" + env.OTHER + "',
    "${VALUE}",
    "'''; import os #",
]


def echoed(folder, **options):
    return flowless.load(folder, **options).invoke("f").body


@pytest.mark.parametrize(
    ("line", "value"),
    [
        ('VALUE="k#7$abc"', "k#7$abc"),
        ("VALUE=k#7${abc}", "k#7${abc}"),
        ("export VALUE = 'a b'", "a b"),
        ("VALUE=a=b # why", "a=b"),
        ("VALUE=", ""),
        ('VALUE="-----BEGIN\nkey\n-----END"', "-----BEGIN\nkey\n-----END"),
        (r"VALUE='C:\temp\new'", r"C:\temp\new"),
    ],
)
def test_env_file_values_arrive_whole(tmp_path, line, value):
    assert echoed(write_service(tmp_path, ECHO, **{".env": f"# a comment\n\n{line}\n"})) == value


def test_a_bad_env_line_is_located_and_not_quoted(tmp_path):
    write_service(tmp_path, ECHO, **{".env": "A=1\n\nhunter2\n"})
    assert problems_of(tmp_path) == ["3:1: expected NAME=value, with any quotes closed"]


def test_precedence(tmp_path, monkeypatch):
    service = ECHO + "    resources: {env: [a.env, b.env, absent.env]}"
    assert echoed(write_service(tmp_path, service)) == "fallback"
    for name in (".env", "a.env", "b.env", ".env.dev"):
        (tmp_path / name).write_text(f"VALUE={name}")
        assert echoed(tmp_path) == name
    monkeypatch.setenv("VALUE", "shell")
    assert echoed(tmp_path) == "shell"
    assert echoed(tmp_path, env={"VALUE": "given"}) == "given"


def test_a_laptops_values_never_reach_another_stage(tmp_path):
    service = ECHO + "    resources: {env: [.env]}\n    aws: {stages: {qa: {env: {VALUE: staged}}}}"
    write_service(tmp_path, service, **{".env": "VALUE=laptop", ".env.prod": "VALUE=production"})
    assert [echoed(tmp_path, stage=stage) for stage in ("prod", "qa", "other")] == [
        "production",
        "staged",
        "fallback",
    ]


@pytest.mark.parametrize("value", HOSTILE)
def test_a_value_stays_text_and_out_of_the_module(tmp_path, value):
    service = """
        env: [{name: VALUE}, {name: OTHER, default: leaked}]
        flows:
          - name: f
            process:
              - {type: set-variable, settings: {name: 'is ${VALUE}', value: '"<${VALUE}>"'}}
    """
    loaded = flowless.load(write_service(tmp_path, service), env={"VALUE": f"MARK{value}"})
    assert loaded.invoke("f").vars == {f"is MARK{value}": f"<MARK{value}>"}
    assert "MARK" not in loaded.function("f").source
    assert list(loaded.function("f").config["env"]) == ["VALUE"]


def test_a_whole_placeholder_takes_the_settings_type(tmp_path):
    service = """
        env: [{name: STATUS, default: "409"}, {name: LIMIT, default: "10"}]
        flows:
          - name: f
            process:
              - type: validate
                rejectStatus: ${STATUS}
                rules: [{expr: 'body < ${LIMIT}'}]
    """
    write_service(tmp_path, service)
    assert flowless.load(tmp_path).invoke("f", 10).vars["httpStatus"] == 409
    assert problems_of(tmp_path, env={"STATUS": "hunter2"}) == [
        '6:23: "rejectStatus" the value of env STATUS must be a whole number'
    ]


def test_missing_values_stop_a_run_but_not_a_build(tmp_path):
    service = """
        env: [{name: NEEDED, required: true, default: x}, {name: UNSET}]
        flows:
          - name: f
            process: [{type: log, message: '"${UNSET}"'}]
    """
    write_service(tmp_path, service)
    assert [problem.partition(" has")[0] for problem in problems_of(tmp_path)] == [
        "1:14: env NEEDED",
        "4:38: env UNSET",
    ]
    assert list(compile_service(tmp_path, purpose="build").functions) == ["f"]


def test_empty_text_does_not_satisfy_required(tmp_path):
    write_service(tmp_path, ECHO.replace("default: fallback", "required: true"), **{".env": "VALUE="})
    assert "env VALUE has no value" in problems_of(tmp_path)[0]
    assert compile_service(tmp_path, purpose="build").files.env.variables["VALUE"].given is None


def test_undeclared_names_and_secrets_in_infrastructure_are_refused(tmp_path):
    service = """
        env: [{name: TOKEN, from: "ssm:/token"}]
        flows:
          - name: f
            process:
              - {type: log, message: env.TOKN}
              - {type: log, message: 'has(env.OPTIONAL) ? "${TOKENS}" : ""'}
              - {type: flow-ref, flow: "${TOKEN}"}
    """
    assert problems_of(write_service(tmp_path, service), env={"TOKEN": "f"}) == [
        '5:34: env "TOKN" is not declared; did you mean "TOKEN"?',
        '6:52: env "TOKENS" is not declared; did you mean "TOKEN"?',
        "7:32: env TOKEN is a secret, and this value is written into the stack",
    ]
