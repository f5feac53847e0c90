"""A search inside a macro gives what a scan gives, in linear time."""

import random

import pytest

from flowless import EvaluationError, compile_expression

VALUES = [0, 1, 1.0, 2.5, True, False, None, "1", "a", [1], [True], [], {}, {"k": 1}, {"k": True}, 2**70]


class Counted(float):
    kind = "double"
    comparisons = 0
    __hash__ = float.__hash__

    def __eq__(self, other):
        Counted.comparisons += 1
        return float(self) == float(other)


@pytest.mark.parametrize(
    "source",
    [
        "body.a.filter(x, !(x in body.b))",
        "body.a.filter(x, !(x in body.b.map(x, x)))",
        "body.a.filter(x, !(x in body.b) && (x.missing || true))",
        "cel.bind(b, body.b, body.a.map(x, !(x in b), x))",
        "body.a.filter(x, !({'id': x} in body.b.map(y, {'id': y})))",
        "body.a.filter(x, !body.b.exists(y, y == x))",
        "body.a.filter(x, !body.b.exists_one(y, [x] == [y]))",
        "body.a.filter(x, size(body.b.filter(y, x == y)) == 0)",
    ],
)
def test_comparisons_grow_with_the_lists_and_not_with_their_product(source):
    body = {"a": [Counted(n + 0.5) for n in range(1000)], "b": [Counted(n + 10.5) for n in range(1000)]}
    Counted.comparisons = 0
    found = compile_expression(source)({"body": body})
    assert Counted.comparisons < 20_000
    assert found == body["a"][:10]


@pytest.mark.parametrize(
    "search",
    [
        "x in body.b",
        "x.id in body.b.map(y, y.id)",
        "body.b.exists(y, y.id == x.id)",
        "body.b.exists_one(y, x == y)",
        "body.b.filter(y, y.id == x.id)",
        "body.b.filter(y, [y.id, x.id] == [x.id, y.id])",
        "body.b.filter(y, y.id in x.ids)",
        "cel.bind(ids, x.ids, body.b.filter(y, y.id in ids))",
        "body.b.map(y, x.ids.exists(z, z == y.id))",
        "body.b.filter(y, y.id != null).filter(y, (y.id in x.ids) == (x.id in y.ids))",
    ],
)
def test_an_index_changes_no_result(search):
    together = compile_expression(f"body.a.map(x, {search})")
    alone = compile_expression(search, variables=["x"])
    rng = random.Random(search)

    def outcome(compute):
        try:
            return repr(compute())
        except EvaluationError:
            return "error"

    def rows():
        return [
            {"id": rng.choice(VALUES), "ids": rng.sample(VALUES, 2)} if rng.random() > 0.01 else {}
            for _ in range(rng.choice([0, 1, 12, 20]))
        ]

    for _ in range(60):
        body = {"a": rows(), "b": rows()}
        expected = outcome(lambda: [alone({"body": body, "x": x}) for x in body["a"]])  # noqa: B023
        assert outcome(lambda: together({"body": body})) == expected  # noqa: B023


def test_a_list_that_is_never_searched_may_be_missing():
    assert compile_expression("body.a.filter(x, x > 5 && x in body.b)")({"body": {"a": [1]}}) == []
