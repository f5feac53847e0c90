"""A send for each element of a list must not carry the list."""

import pytest

import flowless
from flowless.compiler.compile import compile_service
from tests.support.web import payload, variable, write_flows

DISPATCH = {"type": "queue-dispatch", "subject": "'work'"}
PUBLISH = {"type": "publish-event", "subject": "'news'"}
CALL = {"type": "flow-ref", "flow": "callee", "oneWay": True}
DELETE = {"type": "delete-variable", "settings": {"name": "rows"}}
LOG = {"type": "log", "message": "toJson([body, vars])"}
RECEIVERS = [
    {"name": "worker", "source": {"type": "queue", "settings": {"subject": "work"}}, "process": [LOG]},
    {"name": "reader", "source": {"type": "events", "settings": {"subject": "news"}}, "process": [LOG]},
    {"name": "callee", "process": [LOG]},
]


def service(folder, items, *body):
    loop = {"type": "foreach", "items": items, "body": list(body)}
    return write_flows(folder, {"name": "f", "process": [variable("rows", "body"), loop]}, *RECEIVERS)


@pytest.mark.parametrize(
    ("items", "body", "remedy"),
    [
        ("vars.rows", [payload("vars.item"), DISPATCH], "delete-variable"),
        (
            "chunk(vars.rows.items.filter(r, r.ok), 10)",
            [{**PUBLISH, "value": "vars.item"}],
            "delete-variable",
        ),
        ("vars['rows']", [{"type": "if", "condition": "true", "then": [CALL]}], "delete-variable"),
        ("body.rows", [LOG, DISPATCH], "set-payload"),
        ("vars.rows", [DELETE, {"type": "if", "condition": "true", "then": [DISPATCH]}], None),
        ("body", [payload("vars.item"), DISPATCH], None),
        ("body", [{**PUBLISH, "value": "vars.item"}], None),
        ("lists.range(3)", [DISPATCH], None),
    ],
)
def test_validate_says_how_to_leave_the_list_behind(tmp_path, items, body, remedy):
    notices = [str(each) for each in compile_service(service(tmp_path, items, *body)).notices]
    assert [remedy in each for each in notices if "each message carries" in each] == [True] * bool(remedy)


@pytest.mark.slow
def test_the_remedy_sends_every_row_once_and_alone(tmp_path, capfd):
    rows = [f"row-{number}!" for number in range(5)]
    flowless.load(service(tmp_path, "vars.rows", DELETE, payload("vars.item"), DISPATCH)).invoke("f", rows)
    lines = capfd.readouterr().err.splitlines()
    assert [sum(row in line for line in lines) for row in rows] == [1] * 5
