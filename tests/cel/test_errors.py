"""An error names the operand that is wrong."""

import pytest

from flowless import EvaluationError, compile_expression
from flowless.cel import compile_function

BODY = {"total": 2.5, "fee": "5.00", "lines": [{"n": None}], "key": "secret-7", "zero": 0, "Id": 1}


@pytest.mark.parametrize(
    ("source", "ending"),
    [
        ("body.total * 2.0 + body.fee", "double + string; body.fee is text, not a number"),
        ("body.total + body.fee", "body.fee is text, not a number as body.total is"),
        ("body.fee > 3", "body.fee is text, not a number"),
        ("'total: ' + body.total", "body.total is a number, not text"),
        ("body.lines.map(line, line.n - 1)", "line.n is null, not a number"),
        ("body.lines[0].n.value", "body.lines[0].n is null, not a map"),
        ("vars.id", 'no such key: id; vars has no "id"'),
        ("body.id", 'body has no "id"; did you mean "Id"?'),
        ("body.lines[0][body.fee]", "body.lines[0] has no key body.fee"),
        ("body.total.startsWith('a')", "body.total is a number, not text"),
        ("body.fee ? 1 : 2", "body.fee is text, not a bool"),
        ("body.key.map(x, x)", "body.key is text"),
        ("7 % body.zero", "it was given body.zero"),
        ("body.key * body.fee", "body.key is text and body.fee is text"),
    ],
)
def test_the_error_names_the_operand_and_not_its_value(source, ending):
    with pytest.raises(EvaluationError) as caught:
        compile_expression(source)({"body": BODY, "vars": {}})
    assert ending in caught.value.text and "secret-7" not in caught.value.text


def test_the_code_that_succeeds_names_nothing():
    text = compile_function("body.total + body.fee", "f").translation.definitions.text
    exact, _, fast = text.partition("def f(")
    assert "body.fee" in exact and "body.fee" not in fast
