from pathlib import Path

from flowless.compiler.compile import compile_service
from tests.support.aws_calls import intercepting, recording, refused
from tests.support.flows import write_service
from tests.support.lambda_events import http_event

PLUGIN = {"plugins/own_blocks.py": Path(__file__).with_name("own_blocks.py").read_text()}
SERVICE = """
    flows:
      - name: api
        source: {type: http, settings: {path: /in}}
        process: [{type: scatter, items: body, delay: 600}, {type: set-payload, value: '[body]'}]
      - name: other
        process: [{type: scatter, items: body, flow: api}]
"""


def test_a_function_serves_its_source_and_its_own_queue(make):
    world = make(SERVICE, **PLUGIN)
    with recording() as calls:
        response = world.host(world.function("api")).call(http_event("POST", "/in", list(range(25))))
    assert response["statusCode"] == 204
    assert [len(call.params["Entries"]) for call in calls] == [10, 10, 5]

    world.settle(horizon=500)
    assert (len(world.runs), world.depths()[0].delayed) == (1, 25)
    world.settle()
    assert [run.message.body for run in world.runs[1:]] == [[n] for n in range(25)]


def test_large_notes_are_spread_over_calls_and_another_flow_can_send_them(make):
    world = make(SERVICE, **PLUGIN)
    items = ["a" * 600_000, "b" * 600_000, "c" * 2_000_000]
    assert world.run("other", items).error is None
    world.settle()
    assert world.inputs_of("api") == items


def test_a_batch_that_is_refused_goes_one_by_one(make):
    def refuse_batches(call, proceed):
        if call.operation == "SendMessageBatch":
            raise refused(call, "AccessDenied", 403)
        return proceed()

    world = make(SERVICE, **PLUGIN)
    with intercepting(refuse_batches):
        world.run("other", [1, 2, 3])
    world.settle()
    assert world.inputs_of("api") == [1, 2, 3]


def test_a_note_whose_handler_is_gone_is_dead_lettered(make, tmp_path):
    world = make(SERVICE, **PLUGIN)
    world.run("api", [1])
    changed = {name: text.replace('"item"', '"part"') for name, text in PLUGIN.items()}
    world.replace([compile_service(write_service(tmp_path / "changed", SERVICE, **changed))])
    world.settle()
    [letter] = world.dead_letters()
    assert (letter.subject, letter.body, letter.attempts) == ("resume:api", 1, 1)
