"""The `eventbridge` and `sns` sources, and the blocks that publish to a bus and to a topic."""

import json

import pytest

from flowless.aws.deploy import interim
from flowless.aws.stack.template import render
from flowless.compiler.compile import compile_service
from tests.support.aws_calls import intercepting, recording
from tests.support.commands import command
from tests.support.flows import problems_of, write_service

TOPIC = "arn:aws:sns:eu-west-1:222222222222:orders"
BUS = """
flows:
  - name: take
    source: {type: eventbridge, settings: {bus: corp, pattern: {source: [erp], detail: {n: [{numeric: [">", 0]}]}}MORE}}
    process: [{type: set-payload, value: 'type(body) == list ? body : 6 / (body.n - 2)'}]
  - name: put
    process: [{type: eventbridge-publish, bus: corp, source: vars.source, detailType: '"Made"'}]
"""
TOPICS = f"""
flows:
  - name: take
    source: {{type: sns, settings: {{topic: "{TOPIC}", filter: {{tenant: [acme]}}MORE}}}}
    process: [{{type: log}}]
  - name: put
    process:
      - {{type: sns-publish, topic: "{TOPIC}", format: text, attributes: {{tenant: vars.tenant, n: "1.5", tags: '["a"]', none: "null"}}}}
"""


def event(id, **detail):
    return {"id": id, "source": "erp", "detail-type": "Made", "detail": detail}


def test_a_published_event_reaches_the_flows_whose_pattern_it_matches(make):
    world = make(BUS.replace("MORE", ""))
    for n, source in ((1, "erp"), (0, "erp"), (3, "crm")):
        assert world.run("put", {"n": n, "<id>": 'é"'}, {"source": source}).status == "completed"
    world.settle()
    assert world.inputs_of("take") == [{"n": 1, "<id>": 'é"'}]
    seen = world.runs_of("take")[0].message.vars
    assert (seen["source"], seen["detailType"], seen["resources"]) == ("erp", "Made", [])


def test_an_event_that_comes_twice_runs_once_and_its_replay_runs_again(make):
    world = make(BUS.replace("MORE", ""))
    for each in (event("a", n=1), event("a", n=1), event("b", n=1), {**event("a", n=1), "replay-name": "r"}):
        world.put("take", each)
    world.settle()
    assert len(world.runs) == 3


def test_a_bad_event_is_a_dead_letter_as_the_flow_saw_it_and_is_redriven(make):
    world = make(BUS.replace("MORE", ""))
    for each in (event("a", n=2), "not even JSON", event("b", n=3)):
        world.put("take", each)
    world.settle()
    letters = {json.dumps(letter.body): letter for letter in world.dead_letters()}
    assert "not one that EventBridge sends" in letters['"not even JSON"'].error
    failed = letters['{"n": 2}']
    assert (failed.subject, failed.vars["detailType"]) == ("eventbridge:take", "Made")
    world.redrive()
    world.settle()
    assert world.inputs_of("take") == [{"n": 2}, {"n": 3}, {"n": 2}]
    assert len(world.dead_letters()) == 2


def test_no_content_keeps_an_event_from_its_dead_letter(make):
    world = make(BUS.replace("MORE", ""))
    details = ["[" * 5000 + "]" * 5000, '"\\ud800"', '"\\uffff"', "1e999", '"%s"' % ("x" * 1_040_000)]
    for id, detail in enumerate(details):
        world.put("take", f'{{"id": "{id}", "detail-type": "d", "detail": {detail}}}')
    world.settle()
    assert [letter.attempts for letter in world.dead_letters()] == [1] * len(details)


def test_a_batch_goes_on_without_a_message_that_cannot_be_read(make):
    world = make(BUS.replace("MORE", ", batch: {size: 10}"))
    for each in (event("a", n=1), {"id": "no detail"}, event("b", n=2), event("a", n=1)):
        world.put("take", each)
    world.settle()
    assert [sorted(each["n"] for each in body) for body in world.inputs_of("take")] == [[1, 2]]
    assert len(world.dead_letters()) == 1 and world.is_empty()


def test_an_event_waits_in_its_queue_and_goes_on_at_the_wait(make):
    flows = BUS.replace("MORE", "").replace(
        "process: [{type: set",
        "process: [{type: log, message: '\"began\"'}, {type: throttle, limit: 1, interval: 1h}, {type: set",
    )
    world = make(flows, frozen=True)
    for id in "ab":
        world.put("take", event(id, n=1))
    world.settle()
    assert [run.outcome for run in world.runs] == ["ok", "deferred", "ok"]
    assert sum("began" in line for line in world.lines) == 2


def test_a_message_has_typed_attributes_and_passes_the_filter(make):
    world = make(TOPICS.replace("MORE", ""))
    for tenant in ("acme", "other"):
        assert world.run("put", {"big": 12345678901234567890}, {"tenant": tenant}).status == "completed"
    world.settle()
    assert world.inputs_of("take") == [{"big": 12345678901234567890}]
    assert world.runs_of("take")[0].message.vars["attributes"] == {"tenant": "acme", "n": 1.5, "tags": ["a"]}


@pytest.mark.parametrize(("more", "body"), [("", "plain"), (", batch: {size: 5}", ["plain"])])
def test_a_message_is_redriven_once_the_format_is_right(make, more, body):
    world = make(TOPICS.replace("MORE", more))
    world.run("put", "plain", {"tenant": "acme"})
    world.settle()
    world.redrive()
    world.settle()
    [letter] = world.dead_letters()
    assert (letter.body, 'see the source\'s "format"' in letter.error) == ("plain", True)
    folder = write_service(world.services[0].files.root, TOPICS.replace("MORE", f"{more}, format: text"))
    world.replace([compile_service(folder)])
    world.redrive()
    world.settle()
    assert (world.inputs_of("take"), world.dead_letters()) == ([body], [])


def test_a_message_can_have_another_format(make):
    world = make(TOPICS.replace("MORE", ", format: xml"))
    world.run("put", '<?xml version="1.0" encoding="latin-1"?><a>é</a>', {"tenant": "acme"})
    world.settle()
    assert world.inputs_of("take") == [{"a": "é"}]


@pytest.mark.parametrize("topic", ["orders.fifo", "{Fn::ImportValue: orders}, fifo: true"])
def test_a_fifo_topic_keeps_a_groups_order_through_retries(make, topic):
    world = make(f"""
    flows:
      - name: take
        source: {{type: sns, settings: {{topic: {topic}}}}}
        process: [{{type: if, condition: body == 1, then: [{{type: fail, kind: intermittent}}]}}]
      - name: put
        process: [{{type: foreach, items: body, as: n, body: [{{type: sns-publish, topic: {topic}, value: vars.n, groupId: '"é g"'}}]}}]
    """)
    assert world.run("put", [0, 1, 2, 2]).status == "completed"
    world.settle()
    assert world.inputs_of("take") == [0, *[1] * 5, 2, 2]


@pytest.mark.parametrize(
    ("block", "operation"),
    [
        ("{type: sns-publish, topic: t}", "Publish"),
        ("""{type: eventbridge-publish, source: '"s"', detailType: '"d"'}""", "PutEvents"),
    ],
)
def test_a_retry_does_not_publish_again(make, block, operation):
    world = make(f"""
    flows:
      - name: f
        source: {{type: queue, settings: {{subject: s}}}}
        process: [{{type: retry, maxAttempts: 2, process: [{block}, {block}, {{type: fail, kind: intermittent}}]}}]
    """)
    with recording() as calls:
        world.put("f", {})
        world.settle()
        world.redrive()
        world.settle()
    assert [call.operation for call in calls].count(operation) == 2


@pytest.mark.parametrize(
    ("code", "kind"), [("InternalFailure", "intermittent"), ("MalformedDetail", "logical")]
)
def test_an_entry_that_eventbridge_refuses_fails_the_block(make, code, kind):
    def refuse(call, proceed):
        failed = {"FailedEntryCount": 1, "Entries": [{"ErrorCode": code, "ErrorMessage": "no"}]}
        return failed if call.operation == "PutEvents" else proceed()

    world = make(BUS.replace("MORE", ""))
    with intercepting(refuse):
        error = world.run("put", {}, {"source": "erp"}).error
    assert (error.kind, code in error.text) == (kind, True)
    assert "must be a JSON object" in world.run("put", [1], {"source": "erp"}).error.text
    assert "source is null" in world.run("put", {}, {"source": None}).error.text


def test_a_suite_feeds_the_sources_and_sees_what_is_published(tmp_path):
    flows = f"""
    flows:
      - name: f
        source: {{type: eventbridge, settings: {{pattern: {{source: [erp]}}}}}}
        process: [{{type: sns-publish, topic: "{TOPIC}", attributes: {{from: vars.source, type: vars.detailType}}}}]
      - {{name: g, source: {{type: sns, settings: {{topic: "{TOPIC}"}}}}, process: [{{type: set-payload, value: vars.attributes.from}}]}}
    """
    suite = """
    flow: f
    cases:
      - name: publishes
        message: {data: {n: 1}, vars: {detailType: Made}}
        dispatched: {orders: {records: [{body: {n: 1}, vars: {attributes: {from: erp, type: Made}}}]}}
      - {name: is delivered, deliver: true, message: {data: {}}, runs: {g: {count: 1}}}
      - {name: the other, flow: g, message: {data: 1, vars: {attributes: {from: crm}}}, expect: {body: crm}}
    """
    tested = command("test", write_service(tmp_path, flows, **{"flows_test.yaml": suite}))
    assert "3 passed" in tested.ok().stdout


@pytest.mark.parametrize(
    ("source", "problem"),
    [
        ("eventbridge, settings: {pattern: {source: erp}}", "as in source: [erp]"),
        ("eventbridge, settings: {pattern: {detailType: [a]}}", 'did you mean "detail-type"'),
        ("eventbridge, settings: {pattern: {}}", "no empty pattern"),
        ("eventbridge, settings: {pattern: {$or: [{source: [a]}, {detail: {n: 1}}]}}", "as in n: [1]"),
        ("eventbridge, settings: {pattern: {source: [a]}, bus: a b}", "a bus's name, or its ARN"),
        ("sns, settings: {topic: t}}, workers: 1, aws: {memory: 128", "one message at a time"),
        ("sns, settings: {topic: 'arn:aws:sqs:us-east-1:111111111111:q'}", "a topic's name, or its ARN"),
        ("sns, settings: {topic: t, filter: {a: {b: [1]}}}", "filterOn: body"),
        ("sns, settings: {topic: t, fifo: true}", "ends in .fifo"),
        ("sns, settings: {topic: t.fifo, batch: {size: 2}}", 'cannot have "batch"'),
    ],
)
def test_a_source_that_could_not_work_is_refused(tmp_path, source, problem):
    [found] = problems_of(
        write_service(tmp_path, f"flows: [{{name: f, source: {{type: {source}}}, process: []}}]")
    )
    assert problem in found


@pytest.mark.parametrize(("detail_type", "warns"), [("A", True), ("B", False)])
def test_a_flow_that_feeds_itself_is_warned_of(tmp_path, detail_type, warns):
    flows = f"""
    flows:
      - name: f
        source: {{type: eventbridge, settings: {{pattern: {{source: [s], detail-type: [A]}}}}}}
        process: [{{type: eventbridge-publish, source: '"s"', detailType: '"{detail_type}"'}}]
    """
    assert ("could run for ever" in str(compile_service(write_service(tmp_path, flows)).notices)) == warns


@pytest.mark.parametrize(
    "source", ["sns, settings: {topic: t", "eventbridge, settings: {pattern: {source: [a]}"]
)
def test_a_renamed_flow_keeps_its_queue_and_all_that_fills_it(tmp_path, source):
    def template(name, more):
        flows = f"flows: [{{name: {name}, source: {{type: {source}{more}}}}}, process: []}}]"
        return render(compile_service(write_service(tmp_path, flows), purpose="build"))

    def feeding(template, kinds=("AWS::SQS::", "AWS::SNS::Subscription", "AWS::Events::")):
        return {id: it for id, it in template["Resources"].items() if it["Type"].startswith(kinds)}

    old = template("f", "")
    assert feeding(old) == feeding(template("g", ", subscription: f"))
    # A first deploy makes the queues before anything can fill them, and a destroy stops that first.
    entrances = ("AWS::SNS::Subscription", "AWS::Events::")
    assert feeding(old, entrances)
    for step in (interim.only_stores_of(old), interim.without_entrances(old)):
        assert feeding(step) and not feeding(step, entrances)


def test_a_suite_brings_messages_and_sees_what_is_published(tmp_path):
    flows = """
flows:
  - name: on-order
    source: {type: eventbridge, settings: {bus: corp, pattern: {source: [erp], detail-type: [OrderPlaced]}}}
    process:
      - {type: sns-publish, topic: order-news, attributes: {tenant: body.tenant}}
  - name: on-news
    source: {type: sns, settings: {topic: order-news, filter: {tenant: [acme]}}}
    process: [{type: log}]
  - name: on-click
    source: {type: kinesis, settings: {stream: clicks}}
    process: [{type: log}]
  - name: on-change
    source: {type: dynamodb, settings: {stream: {Fn::ImportValue: orders-stream}, changes: [insert]}}
    process:
      - {type: eventbridge-publish, bus: corp, source: '"shop"', detailType: '"OrderStored"', value: body.new}
"""
    suite = """
flow: on-order
cases:
  - name: tells the tenant
    message: {data: {tenant: acme}, vars: {detailType: OrderPlaced}}
    dispatched:
      order-news: {records: [{vars: {attributes: {tenant: acme}}}]}
  - name: stores an order
    flow: on-change
    message: {data: {keys: {id: 7}, new: {id: 7, total: 12.5}}}
    dispatched:
      corp: {records: [{body: {id: 7, total: 12.5}}]}
"""
    assert (
        "2 passed"
        in command("test", write_service(tmp_path, flows, **{"flows_test.yaml": suite})).ok().stdout
    )
