"""Generated expressions over JSON data give cel-cpp's results, and fail where it fails.

The only allowance is the number rule: cel-cpp is given every number in the data as a double, and a double
wherever flowless mixes an int literal with data. The generator marks those literals with `~`.
In a flow, `has` and `.?` take what is no map for an empty one, so there cel-cpp is given an empty one for it.
The generator puts their targets between `«` and `»`.

Three things are not generated, because cel-cpp and cel-go disagree on them and flowless follows cel-go:
the zeros that end the fraction in `string(timestamp)`, `list[?-1]`, and `substring` up to the very end.
"""

import contextlib
import json
import math
import os
import random
import re
from types import SimpleNamespace

import pytest
from cel_expr_python import cel
from cel_expr_python.ext import ext_bindings, ext_encoders, ext_lists, ext_math, ext_optional, ext_strings

from flowless import EvaluationError, ExpressionError, compile_expression
from tests.cel import generated

EXPRESSIONS_PER_SEED = int(os.environ.get("CEL_EXPRESSIONS_PER_SEED", "400"))

# Data in these places would fall under the number rule, be invalid, or be a map, whose order is open.
NEVER_DATA = ("int", "data", "optional", "time", "ordered")
# A word in angle brackets is replaced by an expression of that sort; `@` is a macro's variable.
LEAVES = {
    "bool": ["true", "false", "body.flag", "has(body.maybe)", "has(body.map.a)", "'a' in body.map"],
    "int": ["0", "1", "2", "-3", "7", "9223372036854775807", "size(body.numbers)"],
    "data": ["body.n", "body.x", "body.items[0].price", "body.numbers[1]"],
    "number": ["0.0", "1.0", "2.5", "-1.5", "body.n", "body.x"],
    "string": ["''", "'a'", "'b'", "'a,b'", "'é😀'", "body.s", "body.words[0]", "body.items[0].name"],
    "list": ["[]", "body.numbers", "body.words", "body.items", "body.mixed"],
    "time": ["timestamp('2024-02-29T23:59:59.5Z')", "timestamp('2027-03-14T08:00:00+01:00')"],
    "ordered": ["body.numbers", "body.words", "body.items", "body.mixed", "{'a': 1}"],
    "strings": ["body.words", "['a', 'b']"],
    "map": ["{}", "body.map", "body.items[0]"],
    "optional": ["body.?maybe", "body.?map.?a", "body.numbers[?2]", "optional.none()"],
    "any": ["null", "body.maybe", "body.mixed[0]", "body.map.a", "body.missing"],
}
BRANCHES = {
    "bool": [
        *(f"(<bool> {operator} <bool>)" for operator in ("&&", "||", "&&", "||", "==")),
        *(
            f"(<{sort}> {operator} <{sort}>)"
            for sort in ("number", "int", "string")
            for operator in ("<", ">=", "==")
        ),
        *(
            "!(<bool>)",
            "(<any> == <any>)",
            "(<any> != <any>)",
            "(<any> <= <any>)",
            "(<data> > 1)",
            "(<any> == 1)",
        ),
        *(
            "(<any> in <list>)",
            "(<string> in <map>)",
            "(<string> in <any>)",
            "has(«<map>».a)",
            "<optional>.hasValue()",
        ),
        *("<string>.contains(<string>)", "<string>.startsWith(<string>)", "<string>.endsWith(<string>)"),
        *("<string>.matches('^[a-c]+,?')", "<list>.all(@, <bool>)", "<list>.exists(@, <bool>)"),
        *("<list>.exists_one(@, <bool>)", "(<bool> && <bool> || <bool>)"),
    ],
    "int": [
        *(f"(<int> {operator} <int>)" for operator in "+-*/%"),
        *("<string>.indexOf(<string>)", "<string>.lastIndexOf(<string>)", "math.least(<int>, <int>)"),
        *("math.bitXor(<int>, <int>)", "math.bitShiftRight(<int>, <int>)", "int(<time>)", "int(<string>)"),
        *("<time>.getDayOfYear()", "<time>.getHours('America/New_York')", "(<time> - <time>).getMinutes()"),
        *("-(<int>)", "int(<data>)", "size(<list>)", "size(<string>)", "<map>.size()", "math.abs(<int>)"),
    ],
    "data": [
        *(f"(<data> {operator} {other})" for operator in "+-*/" for other in ("<number>", "2~")),
        "-(<data>)",
    ],
    "number": [
        *(f"(<number> {operator} <number>)" for operator in "+-*/"),
        *("<data>", "double(<int>)", "math.floor(<number>)", "math.round(<number>)", "math.abs(<number>)"),
    ],
    "string": [
        *("(<string> + <string>)", "(<string> + <string> + <string> + <string>)", "string(<int>)"),
        *("<string>.lowerAscii()", "<string>.upperAscii()", "<string>.trim()", "<strings>.join(<string>)"),
        *("'abc'.substring(<int>)", "'abcdefgh'.substring(<int>, <int> % 8)", "<string>.charAt(<int>)"),
        *(
            "strings.quote(<string>)",
            "'%s:%d'.format([<string>, <int>])",
            "'%.2f%%%s'.format([<number>, <bool>])",
        ),
        *("<string>.replace('a', <string>)", "base64.encode(bytes(<string>))", "<string>.reverse()"),
    ],
    "list": [
        *(
            "[<any>, <any>]",
            "(<list> + <list>)",
            "<strings>",
            "<ordered>.map(@, <any>)",
            "<ordered>.filter(@, <bool>)",
        ),
        *("<ordered>.map(@, <bool>, <any>)", "[?<optional>, <any>]", "<list>.distinct()", "<list>.flatten()"),
        "<list>.slice(0, <int>)",
    ],
    "time": ["(<time> + duration('36h0.25s'))", "(<time> - duration('1ns'))", "timestamp(string(<time>))"],
    "ordered": ["(<list> + <list>)", "<ordered>.map(@, <any>)", "<ordered>.filter(@, <bool>)"],
    "strings": ["<string>.split(',')", "<ordered>.map(@, <string>)", "<strings>.sort()"],
    "map": ["{'a': <any>, 'b': <any>}", "{string(<string>): <any>}", "{?'a': <optional>}"],
    "optional": ["optional.of(<any>)", "«<map>».?a", "<list>[?math.abs(<int>)]", "<optional>.or(<optional>)"],
    "any": [
        *(f"<{sort}>" for sort in ("bool", "number", "string", "list", "map")),
        *("<map>.a", "<map>[<string>]", "<list>[<int>]", "<optional>.orValue(<any>)", "<optional>.value()"),
        *("(<bool> ? <any> : <any>)", "cel.bind(@, <any^>, [<any>, <any>])"),
    ],
}


def generate(rng, sort, depth, variables=()):
    if sort not in NEVER_DATA and rng.random() < 0.04:
        return f"dyn({generate(rng, 'any', depth - 1, variables)})"
    if variables and sort not in NEVER_DATA and rng.random() < 0.25:
        return rng.choice(variables) + rng.choice(["", "", ".price" if sort == "number" else ""])
    if depth <= 0 or rng.random() < 0.15:
        return rng.choice(LEAVES[sort])
    variable = f"v{len(variables)}"
    text, rest = "", rng.choice(BRANCHES[sort])
    while "<" in (hidden := rest.replace("< ", "  ").replace("<=", "  ")):
        start = hidden.index("<")
        end = rest.index(">", start)
        text += rest[:start]
        part = rest[start + 1 : end]
        inner = (*variables, variable) if "@" in text and "^" not in part else variables
        text += generate(rng, part.rstrip("^"), depth - 1, inner)
        rest = rest[end + 1 :]
    return (text + rest).replace("@", variable)


def random_body(rng):
    def number():
        return rng.choice([1, 2, 7, -4, 1500, 0.5, -2.25])

    def word():
        return rng.choice(["", "a", "b", "Ab,c", " é😀 "])

    def anything():
        return rng.choice([None, True, False, 1, number(), word(), [1], [True], {"a": 1}, {"a": True}])

    def several(make):
        return [make() for _ in range(rng.choice([0, 2, 3, 3, 4]))]

    return {
        "flag": rng.random() < 0.5,
        "n": number(),
        "x": number(),
        "s": word(),
        "numbers": several(number),
        "words": several(word),
        "mixed": several(anything),
        "items": several(lambda: {"name": word(), "price": number()}),
        "map": {key: anything() for key in rng.sample("abc", 2)},
        **({"maybe": anything()} if rng.random() < 0.6 else {}),
    }


def comparable(value):
    if isinstance(value, list):
        return [comparable(item) for item in value]
    if isinstance(value, dict):
        return {key: comparable(item) for key, item in value.items()}
    if type(value) in (int, float):
        return ("number", value if math.isfinite(value) else f"not finite: {value}")
    return value


def outcome(evaluate, *arguments):
    try:
        return comparable(evaluate(*arguments))
    except EvaluationError:
        return EvaluationError


def in_python(source, body):
    return compile_expression(source, check=False)({"body": body})


@pytest.fixture(scope="module")
def oracle():
    extensions = [
        ext_bindings.ExtBindings(),
        ext_encoders.ExtEncoders(),
        ext_lists.ExtLists(),
        ext_math.ExtMath(),
        ext_optional.ExtOptional(),
        ext_strings.ExtStrings(),
    ]
    environment = cel.NewEnv(variables={"body": cel.Type.DYN}, extensions=extensions)

    def evaluate(source, body):
        program = environment.compile(source, disable_check=True)
        result = program.eval(data={"body": json.loads(json.dumps(body), parse_int=float)})
        if result.type() == cel.Type.ERROR:
            raise EvaluationError(result.value())
        return result.plain_value()

    return evaluate


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.slow
def test_generated_expressions_agree_with_cel_cpp(oracle, seed):
    rng = random.Random(seed)
    differences, values = [], 0
    for _ in range(EXPRESSIONS_PER_SEED):
        marked = generate(rng, rng.choice(["any", "any", "bool", "int", "list"]), rng.randint(1, 4))
        source, body = re.sub("[~«»]", "", marked), random_body(rng)
        marked = marked.replace("~", ".0")
        expected = outcome(oracle, re.sub("[«»]", "", marked), body)
        values += expected is not EvaluationError
        if (actual := outcome(in_python, source, body)) != expected:
            differences.append(f"{source} gave {actual}, not {expected}, on {body}")
        lenient = marked.replace("«", "cel.bind(m, ").replace("»", ", type(m) == map ? m : {})")
        expected = expected if lenient == marked else outcome(oracle, lenient, body)
        as_json = EvaluationError if "not finite" in repr(expected) else expected
        with contextlib.suppress(ExpressionError):
            if (in_flow := outcome(generated.run, source, SimpleNamespace(body=body))) != as_json:
                differences.append(f"{source} gave {in_flow} in a flow, not {as_json}, on {body}")
    assert not differences, "\n".join(sorted(differences, key=lambda text: text.index(" gave "))[:8])
    assert 0.4 < values / EXPRESSIONS_PER_SEED < 0.9
