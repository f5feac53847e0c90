"""The four sources and two blocks that use a team's own bus, topic, table and stream, on the emulator."""

import json
import zipfile

import pytest

from flowless.aws.stack.template import render
from flowless.compiler.compile import compile_service
from tests.support.cfn import cfn_lint
from tests.support.commands import command
from tests.support.environment import ACCOUNT, OTHER_ACCOUNT, REGION
from tests.support.flows import write_service
from tests.support.lambda_function import LambdaFunction
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

FLOWS = """
service: {name: outside}
aws: {events: {level: "off"}}
flows:
  - name: bus
    source: {type: eventbridge, settings: {bus: BUS, pattern: {source: [erp]}}}
    process: [{type: flow-ref, flow: judge}]
  - name: topic
    source: {type: sns, settings: {topic: TOPIC, filter: {tenant: [acme]}}}
    process: [{type: flow-ref, flow: judge}]
  - name: table
    source: {type: dynamodb, settings: {stream: CHANGES, changes: [insert]}}
    process: [{type: set-payload, value: body.new}, {type: flow-ref, flow: judge}]
  - name: stream
    source: {type: kinesis, settings: {stream: STREAM}}
    process: [{type: flow-ref, flow: judge}]
  - name: judge
    process:
      - {type: if, condition: body.n == "bad", then: [{type: fail}]}
      - {type: log, message: '"took " + body.n'}
  - name: publish
    process:
      - {type: eventbridge-publish, bus: BUS, source: '"erp"', detailType: '"Made"'}
      - {type: sns-publish, topic: TOPIC, attributes: {tenant: '"acme"'}}
"""
SOURCES = ("bus", "topic", "table", "stream")
MISSING = f"arn:aws:dynamodb:{REGION}:{ACCOUNT}:table/none/stream/2027-01-01T00:00:00.000"


def write(folder, text=FLOWS, BUS="corp", TOPIC="news", CHANGES=MISSING, STREAM="clicks"):
    for name, value in {"BUS": BUS, "TOPIC": TOPIC, "CHANGES": CHANGES, "STREAM": STREAM}.items():
        text = text.replace(name, json.dumps(value))
    return write_service(folder, text)


@pytest.fixture(autouse=True)
def account(ministack, monkeypatch):
    for name, value in ministack.env().items():
        monkeypatch.setenv(name, value)


def make_table(ministack, name, view):
    return ministack.client("dynamodb").create_table(
        TableName=name,
        BillingMode="PAY_PER_REQUEST",
        KeySchema=[{"AttributeName": "n", "KeyType": "HASH"}],
        AttributeDefinitions=[{"AttributeName": "n", "AttributeType": "S"}],
        StreamSpecification={"StreamEnabled": True, "StreamViewType": view},
    )["TableDescription"]["LatestStreamArn"]


def test_each_source_dead_letters_a_bad_record_among_good_ones_and_redrives_it(ministack, tmp_path):
    events, sns, tables, kinesis = map(ministack.client, ("events", "sns", "dynamodb", "kinesis"))
    events.create_event_bus(Name="corp")
    topic = sns.create_topic(Name="news")["TopicArn"]
    kinesis.create_stream(StreamName="clicks", ShardCount=1)
    names = {"TOPIC": topic, "CHANGES": make_table(ministack, "changing", "NEW_AND_OLD_IMAGES")}
    stack = command("deploy", write(tmp_path, **names), "--yes", "--json").ok().json()

    def send(n, sender="erp", tenant="acme"):
        text = json.dumps({"n": n})
        events.put_events(
            Entries=[{"EventBusName": "corp", "Source": sender, "DetailType": "A", "Detail": text}]
        )
        attributes = {"tenant": {"DataType": "String", "StringValue": tenant}}
        sns.publish(TopicArn=topic, Message=text, MessageAttributes=attributes)

    def taken(flow):
        lines = ministack.logs(f"/aws/lambda/{stack['functions'][flow]}")
        return [line.split("took ")[1].partition('"')[0] for line in lines if "took " in line]

    def letters():
        return command("dlq", "list", tmp_path, "--json").ok().json()["deadLetters"]

    send("filtered", "crm", "other")
    for n in ("first", "bad", "last"):
        send(n)
        tables.put_item(TableName="changing", Item={"n": {"S": n}})
        kinesis.put_record(StreamName="clicks", PartitionKey="k", Data=json.dumps({"n": n}))
    eventually(lambda: all(len(taken(flow)) == 2 for flow in SOURCES), 90)
    assert [taken("table"), taken("stream")] == [["first", "last"]] * 2
    eventually(lambda: len(letters()) == 4, 30)
    assert {letter["subject"]: letter["body"].get("new", letter["body"]) for letter in letters()} == {
        name: {"n": "bad"} for name in ("eventbridge:bus", "sns:topic", "resume:table", "resume:stream")
    }
    queues = command("status", tmp_path, "--json").json()["queues"]
    assert [queue["deadLetters"] for queue in queues] == [1] * 4

    command("deploy", write(tmp_path, FLOWS.replace('== "bad"', '== "worse"'), **names), "--yes").ok()
    command("dlq", "redrive", tmp_path).ok()
    command("invoke", tmp_path, "--remote", "--flow", "publish", "--data", '{"n": "ours"}').ok()
    for flow in SOURCES:
        expected = sorted(["first", "last", "bad", *["ours"] * (flow in ("bus", "topic"))])
        eventually(lambda: sorted(taken(flow)) == expected, 60)  # noqa: B023
    assert letters() == []


def test_plan_names_each_resource_that_is_missing_or_does_not_fit(ministack, tmp_path):
    refused = command("plan", write(tmp_path, BUS="absent", TOPIC="absent", STREAM="absent"))
    missing = [line.split("there is no ")[1].split()[0] for line in refused.stderr.splitlines()]
    assert (refused.returncode, missing) == (1, ["bus", "topic", "stream", "stream", "bus", "topic"])

    far = {
        "BUS": f"arn:aws:events:{REGION}:{OTHER_ACCOUNT}:event-bus/theirs",
        "TOPIC": f"arn:aws:sns:eu-west-1:{ACCOUNT}:far",
        "STREAM": f"arn:aws:kinesis:eu-west-1:{ACCOUNT}:stream/far",
    }
    refused = command("plan", write(tmp_path, **far)).stderr
    for text in ("forward its events", "needs region: eu-west-1", "Lambda reads only those in us-east-1"):
        assert text in refused

    kinesis = ministack.client("kinesis")
    kinesis.create_stream(StreamName="long", ShardCount=1)
    kinesis.increase_stream_retention_period(StreamName="long", RetentionPeriodHours=48)
    kinesis.start_stream_encryption(StreamName="long", EncryptionType="KMS", KeyId="alias/ours")
    fitting = {"BUS": "default", "TOPIC": ministack.client("sns").create_topic(Name="fits")["TopicArn"]}
    folder = write(tmp_path, STREAM="long", CHANGES=make_table(ministack, "keys", "KEYS_ONLY"), **fitting)
    warned = command("plan", folder, "--stage", "warned").ok()
    for text in ("write retention: 48h", "grant kms:Decrypt", "body.new and body.old are always null"):
        assert text in warned.stdout + warned.stderr


def test_the_resources_can_be_the_stacks_own_and_the_template_is_valid(tmp_path):
    table = {
        "BillingMode": "PAY_PER_REQUEST",
        "KeySchema": [{"AttributeName": "n", "KeyType": "HASH"}],
        "AttributeDefinitions": [{"AttributeName": "n", "AttributeType": "S"}],
        "StreamSpecification": {"StreamViewType": "NEW_IMAGE"},
    }
    resources = {
        "Corp": {"Type": "AWS::Events::EventBus", "Properties": {"Name": "own"}},
        "News": {"Type": "AWS::SNS::Topic"},
        "Orders": {"Type": "AWS::DynamoDB::Table", "Properties": table},
        "Clicks": {"Type": "AWS::Kinesis::Stream", "Properties": {"ShardCount": 1}},
    }
    alarms = {"topic": f"arn:aws:sns:{REGION}:{ACCOUNT}:alarms", "messageAge": "1h"}
    text = FLOWS.replace(
        "aws: {", f"aws: {{resources: {json.dumps(resources)}, alarms: {json.dumps(alarms)}, "
    )
    refs = {
        key: {"Ref": id} for key, id in zip(("BUS", "TOPIC", "CHANGES", "STREAM"), resources, strict=True)
    }
    own = render(compile_service(write(tmp_path, text, **refs), purpose="build"))
    plain = render(compile_service(write(tmp_path), purpose="build"))
    assert cfn_lint([own, plain]) == []
    assert "xx-ref" not in json.dumps(own["Resources"])
    assert json.dumps({"Fn::GetAtt": ["Orders", "StreamArn"]}) in json.dumps(own["Resources"])
    metrics = [it["Properties"]["MetricName"] for it in own["Resources"].values() if "Alarm" in it["Type"]]
    counts = [metrics.count(each) for each in ("ApproximateNumberOfMessagesVisible", "IteratorAge")]
    assert (counts, metrics.count("ApproximateAgeOfOldestMessage")) == ([4, 2], 2)


def test_each_zip_starts_with_only_what_lambda_has(tmp_path):
    out = tmp_path / "out"
    command("build", write(tmp_path / "service"), "--out", out).ok()
    for flow in SOURCES:
        assert not [name for name in zipfile.ZipFile(out / f"{flow}.zip").namelist() if "compiler" in name]
        with LambdaFunction.from_build(out, flow) as function:
            assert "try flowless invoke --remote" in str(function.invoke({}).response), function.log
