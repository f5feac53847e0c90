"""docs/reference/expressions.md tells the truth, and all of it."""

import json
import re
from pathlib import Path
from types import SimpleNamespace

import pytest

from flowless import EvaluationError, ExpressionError
from flowless.cel import library, macros
from tests.cel.generated import run

MANUAL = (Path(__file__).parents[2] / "docs/reference/expressions.md").read_text(encoding="utf-8")
BODY = json.loads(re.search(r"use the body `(.+?)`", MANUAL)[1])
EXAMPLES = [
    re.fullmatch(r"\| (`+)(.+?)\1 \| (error: )?`(.+)` \|", row).groups()[1:]
    for rows in re.findall(r"\| Expression \| Result \|\n.+\n((?:\|.+\n)+)", MANUAL)
    for row in rows.splitlines()
]


@pytest.mark.parametrize(("source", "fails", "result"), EXAMPLES)
def test_an_example_gives_its_result(source, fails, result):
    if fails:
        with pytest.raises((EvaluationError, ExpressionError), match=re.escape(result)):
            run(source, SimpleNamespace(body=BODY))
    else:
        assert json.dumps(run(source, SimpleNamespace(body=BODY))) == result


def test_every_function_is_documented():
    names = [*library.FUNCTIONS, *library.METHODS, *macros.FUNCTIONS, *macros.METHODS]
    assert [name for name in names if f"{name}(" not in MANUAL] == []
