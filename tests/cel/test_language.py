"""The language, as Python callers see it."""

import math
import re
from datetime import UTC, datetime, timedelta

import pytest

from flowless import EvaluationError, ExpressionError, compile_expression

BODY = {
    "a": 7,
    "b": 2,
    "half": 0.5,
    "id": 9007199254740993,
    "huge": 10**30,
    "yes": True,
    "none": None,
    "s": "héllo",
    "l": [3, 1, 2],
    "m": {"k": 1},
    "people": [{"name": "b", "age": 30}, {"name": "a", "age": 4.5}],
}


def evaluate(source, body=BODY, **options):
    return compile_expression(source, **options)({"body": body})


def table(text):
    return [tuple(part.strip() for part in line.split(" => ")) for line in text.strip().splitlines()]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("body.a / body.b", 3.5),
        ("body.a / 2", 3.5),
        ("(body.a + 0) / 2", 3.5),
        ("body.l.map(x, x / 2)", [1.5, 0.5, 1.0]),
        ("fromJson('7') / 2", 3.5),
        ("7 / 2", 3),
        ("-7 / 2", -3),
        ("size(body.l) / 2", 1),
        ("int(body.a) / 2", 3),
        ("{'n': 7, 'data': body.a}.n / 2", 3),
        ("body.l.transformList(i, x, i / 2)", [0, 0, 1]),
        ("body.a + 1", 8),
        ("body.a + 0.5", 7.5),
        ("body.half * 4", 2.0),
        ("body.a % 2", 1),
        ("-body.a % 4", -3),
        ("(body.half * 6) % 2", 1),
        ("body.id + 1", 9007199254740994),
        ("body.huge * 10", 10**31),
        ("body.id == 9007199254740992", False),
        ("string(body.id)", "9007199254740993"),
        ("string(body.half * 2000000)", "1000000"),
        ("math.round(body.a)", 7.0),
        ("math.floor(body.a / 2) + 1", 4.0),
        ("body.s.substring(body.half * 2, body.b)", "é"),
        ("body.l[body.half * 2]", 1),
        ("type(body.a) == double", True),
        ("body.a / 0", math.inf),
    ],
)
def test_numbers_from_data_act_as_doubles_and_stay_exact(source, expected):
    assert repr(evaluate(source)) == repr(expected)


@pytest.mark.parametrize(
    "source",
    r"""
    body.yes != 1 && !(1 in [body.yes]) && !(body.yes in body.l) && [body.yes] != [1] && {'k': true} != body.m
    {true: 'a', 1: 'b'}[true] == 'a' && {true: 'a', 1: 'b'}.map(k, k) == [true, 1] && !(true in {1: 2})
    body.missing > 1 || body.yes
    !(body.missing > 1 && !body.yes)
    [body.none, body.m].exists(x, x.k == 1) && ![body.none, body.m].all(x, x.k == 2)
    cel.bind(x, body.missing, body.yes || x) && cel.bind(x, 1, cel.bind(x, x + 1, x)) == 2
    [1].all(body, body == 1 && .body.a == 7)
    [1].all(type, [2].all(len, [3].all(m, size([type, len, m]) == 3 && m < .body.a)))
    body.l.filter(x, x > 1).map(x, x * 2).exists(y, y == 6)
    body.?m.?k.orValue(0) == 1 && body.?x.?k.orValue(5) == 5 && body.?m.x.orValue(6) == 6
    body.l.first().value() == 3 && !([].last().hasValue()) && optional.unwrap([body.?a, body.?x]) == [7]
    optional.of(1).orValue(body.missing) == 1 && !has({}.?x.y) && [?body.?x, ?body.?a] == [7]
    body.l.sort() == [1, 2, 3] && body.people.sortBy(p, p.age)[0].name == 'a' && body.l.reverse() == [2, 1, 3]
    [duration('2s'), duration('1s')].sort()[0] == duration('1s')
    [1, 1.0, true, '1', [1], [1u], {'a': 1}, {'a': true}].distinct().size() == 6
    [1, [2, [3]]].flatten() == [1, 2, [3]] && [1, [2, [3]]].flatten(9) == [1, 2, 3]
    body.l.slice(1, 2) == [1]
    lists.range(3) == [0, 1, 2] && chunk(body.l, 2) == [[3, 1], [2]]
    selectParts(body.l, [-1, 0, 9]) == [2, 3]
    sets.contains(body.l, [1.0]) && sets.equivalent([1, 1], [1u]) && !sets.intersects(body.l, [true])
    body.m.transformMapEntry(k, v, {v: k}) == {1: 'k'} && ['a'].transformMap(i, v, v + v) == {0: 'aa'}
    regex.extract('a=1', '=(\\d)').value() == '1' && !regex.extract('a', 'b').hasValue()
    regex.extractAll('é1 ü22', '\\d+') == ['1', '22'] && regex.replace('é', '', '-') == '-é-'
    regex.replace('ab ab', '(a)(b)', r'\2\1\\', 1) == 'ba\\ ab' && regex.replace('baac', 'a*', '-') == '-b-c-'
    !('a\n'.matches('^a$')) && 'é'.matches('^\\p{L}$') && matches(body.s, 'l+')
    'abc'.charAt(3) == '' && 'abc'.split('') == ['a', 'b', 'c'] && 'a b'.split(' ', 0) == []
    'abc'.split('', 2) == ['a', 'bc'] && '\u2003a\x1f'.trim() == 'a\x1f' && strings.quote('"\n') == r'"\"\n"'
    '%b %s %s %x %.1f %d'.format([true, null, b'a', -30, 0.25, 2.0]) == '1 null a -1e 0.2 2'
    '%s %s %d %.1f %.1f %f%%'.format([body.s, body.id, body.half, body.a, body.half, body.a / 0]) == 'héllo 9007199254740993 0.5 7.0 0.5 Infinity%'
    '%s|%s'.format(body.l) == '3|1' && '%s'.format([body.l, 1]) == '[3, 1, 2]' && uint('+1') == 1u
    htmlEscape('<a b="\'">&') == '&lt;a b=&quot;&#x27;&quot;&gt;&amp;' && htmlEscape([body.a]) == '[7]'
    math.round(0.49999999999999994) == 0.0 && math.round(-2.5) == -3.0 && math.isNaN(math.sqrt(-1))
    math.bitShiftLeft(1, 63) == -9223372036854775808 && math.least(body.l) == 1 && math.sign(0u) == 0u
    string(duration('1h1.5s')) == '3601.5s' && duration('-90m').getHours() == -1
    string(timestamp('2027-01-02T03:04:05.120+01:00')) == '2027-01-02T02:04:05.12Z'
    timestamp('2027-07-01T23:30:00Z').getDate('Europe/Berlin') == 2 && timestamp(0).getDayOfWeek() == 4
    !ip.isCanonical('2001:DB8::1') && ip('ff02::1').isLinkLocalMulticast() && !isIP('::ffff:1.2.3.4')
    !cidr('::/0').containsIP('1.2.3.4') && isCIDR('10.0.0.0/8') && !isCIDR('10.0.0.0/255.0.0.0')
    0X1F == 31 && .5 == 5e-1 && [1,] == [1] && {'a': 1,}.`a` == 1 && rb'\n' == b'\\n' // comment
    """.strip().splitlines(),
)
def test_is_true(source):
    assert evaluate(source) is True


@pytest.mark.parametrize(
    ("source", "cause"),
    table(r"""
    body.kind == 'a' => no such key: kind
    body.none.x => no such key: x (looked up in null
    dyn(null)[eventID] => looked up in null
    body.s[0] => no such overload: string[int]
    body.l[-1] => index out of range: -1 in a list of 3
    body.yes + 1 => no such overload: bool + int
    body.s * 2 => no such overload: string * int
    body.yes > 0 => no such overload: bool > int
    body.l < body.l => no such overload: list < list
    body.m + body.m => no such overload: map + map
    'a' + body.a + 'b' + 'c' => no such overload: string + int
    'h' in body.s => no such overload: string in string
    body.a && true => an operand of && must be bool, not int
    body.s.map(c, c) => the target of map() must be list or map, not string
    body.l.contains('a') => the target of contains() must be string, not list
    string(body.none) => not null
    body.half % 2 => no such overload: double % int
    body.a % 0 => modulus by zero
    size(body.l) * 9223372036854775807 => integer overflow in *
    int(body.huge) => out of range
    uint('-0') => cannot convert "-0" to uint
    body.ID => no such key: ID; body has no "ID"; did you mean "id"?
    '%d'.format([body.s]) => the value for %d in format() must be
    int(' 1') => cannot convert " 1" to int
    double('1_0') => cannot convert "1_0" to double
    timestamp(body.s) => RFC 3339
    body.s.matches('(' + body.s) => invalid regular expression
    body.l.join() => must be string, not int
    [1, 'a'].sort() => cannot order int and string
    body.l.transformMapEntry(i, v, {'k': v}) => repeated map key: k
    lists.range(1000001) => limit of 1,000,000
    lists.range(9000).map(i, 'x').join(lists.range(9000).map(i, 'x').join()) => join(): the result would
    """),
)
@pytest.mark.filterwarnings("error")
def test_a_failure_names_its_cause(source, cause):
    with pytest.raises(EvaluationError, match=re.escape(cause)):
        evaluate(source)


@pytest.mark.parametrize(
    ("source", "message"),
    table(r"""
    1 + ^bdy.x => undeclared reference to "bdy"; did you mean "body"?
    ^None => did you mean "null"?
    ^headers.a => the variables are body, correlationID
    ^now() => now is a variable
    ^hello => for text, add quotes
    body.s.^startswith('a') => did you mean "startsWith"?
    math.^flor(1.0) => did you mean "math.floor"?
    body.l.^sum() => write sum(value)
    body.l.^length() => did you mean "size"?
    ^trim(body.s) => write value.trim(
    body.s.^substring() => substring() takes 1 or 2 arguments, not 0
    body.l.^filter(x) => filter() takes 2 arguments, not 1
    body.l.map(^1, 1) => needs the name of a variable
    body.l.map(x, x) + ^x => undeclared reference to "x"
    4 ^== 4.0 => no such overload: int == double
    'a' ^+ 1 => convert the other side with string()
    size(body) ^* 1.5 => no such overload: int * double
    env.PORT ^> 1 => no such overload: string > int
    body.s.startsWith(^1) => argument 1 of startsWith() must be string, not int
    eventID.^x => cannot select "x"
    ^1 ? 2 : 3 => must be bool, not int
    ^has(body['a']) => has() takes a field
    ^{'a': 1, 'a': 2} => repeated map key: a
    body.s.matches(^'(?=a)') => invalid regular expression
    duration(^'1d') => cannot convert "1d" to duration
    now.getHours(^'Mars/Olympus') => unknown time zone
    body.a ^= 1 => to compare, write ==
    body.a ^and body.b => write &&
    body.a +^ => ends too soon
    'a' + ^'b => no closing quote
    'a^\q' => invalid escape \q
    ^9223372036854775808 => does not fit in 64 bits
    ^1e999 => too large
    ^var.x => reserved word; did you mean "vars"?
    body ^inbody => unexpected
    ^${NAME} => only in a flow file
    """),
)
def test_a_mistake_is_found_at_its_place(source, message):
    with pytest.raises(ExpressionError, match=re.escape(message)) as caught:
        compile_expression(source.replace("^", ""))
    assert caught.value.offset == source.index("^")
    assert str(caught.value).endswith(f"(column {source.index('^') + 1})")


def test_without_checks_mistakes_wait_for_run_time():
    assert evaluate("nothing.here() || 4 == 4.0", check=False) is True
    assert compile_expression("a.b.c", check=False)({"a.b": {"c": 1}, "a": {"b": {"c": 2}}}) == 1
    with pytest.raises(EvaluationError, match="no value for other"):
        evaluate("other", check=False)


def test_times_cross_as_python_values():
    moment = datetime(2027, 1, 2, tzinfo=UTC)
    later = compile_expression("[now + wait, start - now, start == now]", variables=["wait", "start"])
    bindings = {"now": moment, "start": moment, "wait": timedelta(hours=1)}
    assert later(bindings) == [moment + timedelta(hours=1), timedelta(0), True]
    assert abs(compile_expression("now")() - datetime.now(UTC)) < timedelta(minutes=1)


def test_each_call_returns_a_fresh_literal():
    make = compile_expression("{'list': [1]}")
    make({})["list"].append(2)
    assert make({}) == {"list": [1]}


def test_long_runs_of_one_operator_are_not_nesting():
    assert evaluate(" + ".join(["body.a"] * 500)) == 3500
    assert evaluate(" || ".join(["body.missing"] * 500 + ["body.yes"])) is True


@pytest.mark.parametrize(
    ("source", "limit"),
    [
        ("[1].map(x, " * 21 + "x" + ")" * 21, "limit of 20"),
        ("[" * 66 + "]" * 66, "limit of 64"),
        ("!" * 5000 + "true", "limit of 64"),
        ("1" * 100_001, "100,000"),
    ],
    ids=["macros", "lists", "operators", "length"],
)
def test_an_expression_past_a_limit_is_refused(source, limit):
    with pytest.raises(ExpressionError, match=limit):
        compile_expression(source)


def test_repeated_doubling_stops_at_a_limit():
    with pytest.raises(EvaluationError, match="limit"):
        evaluate("[body.s]" + ".map(x, x + x)" * 40)
    with pytest.raises(EvaluationError, match="out of range"):
        evaluate("[body.a]" + ".map(x, x * x)" * 40)


def test_a_pattern_that_would_backtrack_finishes():
    assert evaluate("body.matches('^(a+)+$')", "a" * 100_000 + "!") is False


def test_variables_given_as_one_string_are_not_taken_letter_by_letter():
    with pytest.raises(TypeError, match="a list of names"):
        compile_expression("order", variables="order")


def test_a_large_map_is_not_searched_for_a_hint_since_a_loop_may_miss_it_often():
    with pytest.raises(EvaluationError, match=r'has no "K1"$'):
        compile_expression("body.K1")({"body": {f"k{n}": n for n in range(1000)}})
