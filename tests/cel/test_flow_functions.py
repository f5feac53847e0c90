"""Expressions as the functions that a flow's module holds."""

import json
import os
import subprocess
import sys

import pytest

from flowless import EvaluationError, ExpressionError
from flowless.cel import compile_function
from tests.cel import generated


class Message:
    event_id = "event"
    correlation_id = "correlation"

    def __init__(self, body=None, **env):
        self.body = body
        self.env = env
        self.vars = {"n": 1, "token": "secret"}
        self.clock_reads = 0

    def whole_vars(self):
        return {"n": self.vars["n"]}

    def now(self):
        self.clock_reads += 1
        return 1_500_000_000

    def render(self, template):
        return f"<{template}>"


def run(source, message=None, /, *extras, **options):
    return generated.run(source, message or Message(), *extras, **options)


def test_results_become_plain_json():
    source = (
        "[now, duration('90s'), b'x', optional.none(), 1u, {1: 2.0, true: 0.5}, body * 2.0, int, eventID]"
    )
    assert json.dumps(run(source, Message(3))) == (
        '["1970-01-01T00:00:01.5Z", "90s", "eA==", null, 1, {"1": 2, "true": 0.5}, 6, "int", "event"]'
    )


@pytest.mark.parametrize("source", ["body / 0", "[0.0 / 0.0]", "{'a': [body].map(x, x * 1e308 * 10)}"])
def test_numbers_that_json_lacks_are_errors(source):
    with pytest.raises(EvaluationError, match=r"^set-payload value: .* which JSON cannot hold"):
        run(source, Message(1), context="set-payload value")


@pytest.mark.parametrize(
    "source",
    [
        "[body, now]",
        "[{'a': body}.a]",
        "[body].map(x, true ? x : 1.5)",
        "[body] + [2.0]",
        "cel.bind(x, body, [x, 1u])",
        "[{'a': body}.?a.orValue(now)]",
    ],
)
def test_data_is_shared_not_copied(source):
    body = {"large": []}
    assert run(source, Message(body))[0] is body


def test_the_kind_of_result_is_enforced():
    assert run("{'a': 1.0}", result="text") == '{"a":1}'
    assert run("body", Message("as is"), result="text") == "as is"
    assert run("[1.0].map(x, x)", result="list") == [1]
    for result in ("bool", "list"):
        with pytest.raises(EvaluationError, match=f"must be {result}, not string"):
            run("body", Message("true"), result=result)
        with pytest.raises(ExpressionError, match=f"must be {result}, not int"):
            compile_function("1 + 1", "run", result=result)


def test_credentials_are_read_only_by_name():
    assert run(
        "[vars.token, vars['tok' + body], vars.?token, 'token' in vars, has(vars.token)]", Message("en")
    ) == [
        *["secret"] * 3,
        True,
        True,
    ]
    for whole in ("vars", "toJson(vars)", "vars.map(k, k)", "[vars][0]", "cel.bind(v, vars, v)", "dyn(vars)"):
        assert "token" not in str(run(whole))


def test_the_clock_is_read_once_even_when_an_error_is_absorbed():
    message = Message({})
    assert run("body.missing || now == now", message) is True
    assert message.clock_reads == 1


def test_placeholders_are_looked_up_and_stay_values():
    hostile = "' + body.secret + '\"\n${N}"
    message = Message({"f": 1}, TEXT=hostile, N="7", YES="true", FIELD="f")
    source = "['<${TEXT}>', ${TEXT}, '${N}', ${N} / 2, ${N}.0 + 1, ${YES}, body.${FIELD}] // ${UNUSED}"
    assert run(source, message) == [f"<{hostile}>", hostile, "7", 3.5, 8, True, 1]
    offsets = {name: source.index(f"${{{name}}}") for name in message.env}
    assert compile_function(source, "run").placeholders == offsets


def test_text_and_names_cannot_reach_the_generated_code():
    text = "\"\"\"'''\\\n__import__('os')\x00{x}"
    assert run(json.dumps(text) + " + body", Message("")) == text
    assert run("[1].map(m, [2].map(lambda, [m, lambda, type, body]))", Message(4), 3, extra=["type"]) == [
        [[1, 2, 3, 4]]
    ]


def test_what_an_expression_reads_is_reported():
    function = compile_function(
        "[env.A, env['B'], has(env.C), env.?D, 'E' in env, templateResource('t')]", "run"
    )
    assert (function.env, function.all_env) == (set("ABCDE"), False)
    assert (function.templates, function.all_templates) == ({"t"}, False)
    assert compile_function("env[body]", "run").all_env and compile_function("size(env)", "run").all_env
    assert compile_function("templateResource(body)", "run").all_templates


def test_an_env_name_is_required_unless_the_expression_tests_for_it():
    source = "[env.A, has(env.B) ? env.B : '', env.?C.orValue(''), 'D' in env && env['D'] == '']"
    assert compile_function(source, "run").env_required == {"A": source.index("A")}


def test_constants_are_known_at_build_time():
    assert compile_function("'orders' + '-' + string(2)", "run").constant == "orders-2"
    assert compile_function("{'a': [2.0]}", "run", result="text").constant == '{"a":[2]}'
    assert not any(
        compile_function(source, "run").is_constant for source in ("uuid()", "now", "'${A}'", "1 / 0")
    )


def test_without_a_message_only_the_clock_env_and_extras_are_in_scope():
    assert run("[settings.a, env.A]", Message(A="x"), {"a": 1}, extra=["settings"], message=False) == [1, "x"]
    with pytest.raises(ExpressionError, match='undeclared reference to "body"'):
        compile_function("body", "run", message=False)


@pytest.mark.parametrize(
    "shape", ["[%s]", "body.all(x, %s)", "(true && %s)", "{eventID: %s}", "cel.bind(x, 1, %s)"]
)
def test_deep_nesting_gives_a_module_or_a_clear_refusal(shape):
    def nested(depth):
        return shape.replace("%s", nested(depth - 1)) if depth else "body == [1]"

    assert run(nested(30), Message([1]))
    assert run(nested(40), Message([1]))
    try:
        assert run(nested(62), Message([1]))
    except ExpressionError as error:
        assert "nested too deeply" in error.message


def test_common_expressions_import_nothing_heavy():
    text = generated.module_text(
        "{'id': uuid(), 'at': now + duration('1h'), 'n': body.map(x, math.round(x * 2)).sort(),"
        " 's': '%s'.format([string(body[0]).trim()]), 'j': toJson(body), 'ok': body.?a.hasValue() || true}"
    )
    program = f"""import sys, types
{text}
run(types.SimpleNamespace(body=[1.5], now=lambda: 0))
print(*sys.modules)"""
    root = os.path.dirname(sys.modules["flowless"].__path__[0])
    loaded = subprocess.check_output([sys.executable, "-S", "-c", program], text=True, cwd=root).split()
    assert not {"typing", "dataclasses", "datetime", "uuid", "hashlib", "flowless.cel"} & set(loaded)


@pytest.mark.slow
def test_the_parser_cache_may_be_missing_damaged_or_unwritable(tmp_path):
    def evaluate(cache):
        program = "import flowless; print(flowless.compile_expression('1 + 1')())"
        environment = os.environ | {"FLOWLESS_CACHE_DIR": str(cache)}
        return subprocess.check_output(
            [sys.executable, "-c", program], env=environment, text=True, stderr=subprocess.STDOUT
        )

    assert evaluate(tmp_path) == "2\n"
    (cache,) = (tmp_path / "parser").iterdir()
    cache.write_bytes(cache.read_bytes()[:2000])
    assert evaluate(tmp_path) == "2\n"
    assert evaluate(cache) == "2\n"
