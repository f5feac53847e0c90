import pytest

from tests.support.cli import cli
from tests.support.commands import command
from tests.support.flows import one_flow, write_service


def test_validate_reports_on_stderr_and_as_json(tmp_path):
    write_service(tmp_path, one_flow("- type: log"), **{"compose.yaml": "services: {}"})
    good = cli("validate", cwd=tmp_path).ok()
    assert (good.stdout, good.stderr) == (
        "demo: 1 flow, no errors\n",
        "compose.yaml:1:1: notice: skipped, since it is not a flow file\n",
    )
    write_service(tmp_path, one_flow("- type: lag"))
    bad = cli("validate", "--config", "flows.yaml", "--json", cwd=tmp_path)
    assert (bad.returncode, bad.stderr) == (
        1,
        'flows.yaml:4:15: unknown block type "lag"; did you mean "log"?\n',
    )
    assert [(p["file"], p["line"], p["column"]) for p in bad.json()["problems"]] == [("flows.yaml", 4, 15)]


@pytest.mark.parametrize(
    ("expr", "expected"),
    [
        ("[body.a / body.b, 7 / 2, vars.v, env.E]", {"ok": True, "result": [3.5, 3, "é", "1"]}),
        (
            "body.x",
            {"ok": False, "result": None, "error": 'evaluate expression: no such key: x; body has no "x"'},
        ),
    ],
)
def test_eval(expr, expected):
    options = ["--data", "-", "--vars", '{"v": "é"}', "--env", '{"E": 1}']
    assert cli("eval", "--expr", expr, *options, input='{"a": 7, "b": 2}').ok().json() == expected


def test_eval_reports_a_malformed_expression():
    assert cli("eval", "--expr", "1 +").ok().json()["error"].startswith('compile expression "1 +": ')


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        ([], 2, "usage: flowless"),
        (["eval", "--expr", "1", "--data", "{oops"], 2, "--data: not valid JSON"),
        (["eval", "--expr", "1", "--data", "@absent.json"], 2, "cannot read absent.json"),
        (["eval", "--expr", "1", "--vars", "[]"], 2, "must be a JSON object"),
        (["validate", "nowhere"], 1, "nowhere: no such file or folder"),
    ],
)
def test_a_users_mistake_gets_no_traceback(arguments, status, words):
    result = cli(*arguments)
    assert (result.returncode, result.stdout) == (status, "")
    assert words in result.stderr
    assert "Traceback" not in result.stderr


def test_eval_and_invoke_print_the_keys_of_data_sorted(tmp_path):
    value = "{'b': {'z': 1, 'y': 2}, 'a': 0}"
    printed = '{"a":0,"b":{"y":2,"z":1}}'
    assert command("eval", "--expr", value).stdout == f'{{"ok":true,"result":{printed}}}\n'
    write_service(tmp_path, one_flow(f'- {{type: set-payload, value: "{value}"}}'))
    flags = ("--flow", "f", "--vars", '{"q": 1, "p": 2}', "--spies", "f.set-payload")
    output = command("invoke", *flags, cwd=tmp_path).stdout
    assert output.count(f'"variables":{{"p":2,"q":1}},"body":{printed}') == 2


def test_a_value_may_start_with_a_minus():
    assert command("eval", "--expr", "-body", "--data", "-2.5e0").json()["result"] == 2.5


@pytest.mark.parametrize("flags", [(), ("--envelope",), ("--envelope-out", "out.json")])
def test_a_result_too_deep_to_print_is_an_error(tmp_path, flags):
    blocks = '- {type: foreach, items: "lists.range(3000)", body: [{type: set-payload, value: "[body]"}]}'
    write_service(tmp_path, one_flow(blocks))
    result = command("invoke", "--flow", "f", *flags, cwd=tmp_path)
    assert result.returncode == 1
    assert "cannot print the message" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "status", "expected"),
    [
        (["validate", "x" * 300], 1, "no such file or folder"),
        (["test", "x" * 300], 2, "no such file or folder"),
        (["run"], 2, 'did you mean "dev"?'),
        (["valdate"], 2, 'unknown command "valdate"; did you mean "validate"?'),
        (["eval", "--expr", "body", "--data", '"\udcff"'], 2, "bytes that are not UTF-8"),
        (["invoke", "--flow", "f", "--env", "NOPE=1"], 0, 'env "NOPE" is not declared, so it has no effect'),
    ],
)
def test_a_mistake_in_the_arguments_is_named(tmp_path, arguments, status, expected):
    write_service(tmp_path, one_flow("- {type: filter, condition: 'true'}"))
    result = command(*arguments, cwd=tmp_path)
    assert (result.returncode, expected in result.stderr) == (status, True)


@pytest.mark.parametrize("words", [["trace"], ["logs"], ["dlq", "redrive"]])
def test_an_id_in_the_place_of_the_path_is_pointed_out(tmp_path, words):
    assert "an id is given as --id 4343beef" in command(*words, "4343beef", cwd=tmp_path).stderr
