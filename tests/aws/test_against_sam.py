"""Gives AWS's SAM translator the intent of each kind of source, and compares its wiring with ours.

Both templates are reduced to plain facts about grants, mappings and policies. A fact that only one side has
must be in REASONS, and a reason that explains nothing must go.
"""

import json
import re
from functools import cache

import pytest

from flowless.aws.stack.template import render
from flowless.compiler.compile import compile_service
from tests.support.environment import ACCOUNT, REGION
from tests.support.sam import translate
from tests.support.services import Project

pytestmark = pytest.mark.slow


def arn(service, resource):
    return f"arn:aws:{service}:{REGION}:{ACCOUNT}:{resource}"


QUEUE, TOPIC, BUS = arn("sqs", "theirs"), arn("sns", "news"), arn("events", "event-bus/corp")
STREAM, CHANGES = arn("kinesis", "stream/clicks"), arn("dynamodb", "table/orders/stream/1")
CONSUMER = f"{STREAM}/consumer/ours:1"
CLUSTER, SECRET = arn("kafka", "cluster/main/1-a"), arn("secretsmanager", "secret:kafka-AbCdEf")
PATTERN, FILTER = {"source": ["erp"]}, {"tenant": ["acme"]}
FILE_PATTERN = {
    "source": ["aws.s3"],
    "detail-type": ["Object Created"],
    "detail": {"bucket": {"name": ["drop"]}},
}
OWN_QUEUE, DEAD_LETTERS = ({"Fn::GetAtt": [name, "Arn"]} for name in ("Queue", "DeadLetters"))
PARTIAL = {"FunctionResponseTypes": ["ReportBatchItemFailures"]}
POLLED = {"Queue": OWN_QUEUE, "BatchSize": 10, "ScalingConfig": {"MaximumConcurrency": 8}, **PARTIAL}
SHARDS = {
    "StartingPosition": "TRIM_HORIZON",
    "BatchSize": 100,
    "DestinationConfig": {"OnFailure": {"Type": "SQS", "Destination": DEAD_LETTERS}},
    **PARTIAL,
}
KAFKA = {"Topics": ["in"], "StartingPosition": "TRIM_HORIZON", "ConsumerGroupId": "g", "BatchSize": 10}
QUEUES = {"Queue": {"Type": "AWS::SQS::Queue"}, "DeadLetters": {"Type": "AWS::SQS::Queue"}}


def connector(source, destination):
    properties = {"Source": source, "Destination": destination, "Permissions": ["Write"]}
    return {"Type": "AWS::Serverless::Connector", "Properties": properties}


def rule(**properties):
    """SAM has no event for a rule that feeds a queue. Its connectors write the policies for one."""
    queues = ["Queue", *["DeadLetters"] * ("EventBusName" in properties)]
    target = {"Id": "flow", "Arn": OWN_QUEUE}
    if "DeadLetters" in queues:
        target["DeadLetterConfig"] = {"Arn": DEAD_LETTERS}
    return {
        "Rule": {"Type": "AWS::Events::Rule", "Properties": {**properties, "Targets": [target]}},
        **{f"To{name}": connector({"Id": "Rule"}, {"Id": name}) for name in queues},
    }


def case(ours, events, *, top=None, process=({"type": "log"},), function=None, resources=None):
    type, settings = ours
    flow = {
        "name": "f",
        "process": process,
        **({"source": {"type": type, "settings": settings}} if type else {}),
    }
    service = flow, {"aws": {"events": {"level": "off"}}, **(top or {})}
    properties = {"Runtime": "python3.13", "Handler": "a.b", "CodeUri": "s3://a/b", **(function or {})}
    properties["Events"] = {type: {"Type": type, "Properties": each} for type, each in events.items()}
    theirs = {"Function": {"Type": "AWS::Serverless::Function", "Properties": properties}}
    return service, {
        "Transform": "AWS::Serverless-2016-10-31",
        "Resources": QUEUES | theirs | (resources or {}),
    }


def kafka(**settings):
    return {"connectors": [{"name": "k", "type": "kafka", "settings": settings}]}


CASES = {
    "http": case(
        ("http", {"path": "/orders/{id}", "methods": ["POST"]}),
        {"HttpApi": {"Path": "/orders/{id}", "Method": "post"}},
    ),
    "queue": case(("queue", {"subject": "work"}), {"SQS": POLLED}),
    "outside queue": case(
        ("queue", {"subject": "work", "batch": {"size": 50, "period": "5s"}}),
        {"SQS": {**POLLED, "Queue": QUEUE, "BatchSize": 50, "MaximumBatchingWindowInSeconds": 5}},
        top={"queues": [{"subject": "work", "arn": QUEUE}]},
    ),
    "events": case(
        ("events", {"subject": "news"}),
        {"SNS": {"Topic": {"Ref": "Topic"}, "SqsSubscription": True}},
        resources={"Topic": {"Type": "AWS::SNS::Topic"}},
    ),
    "cron": case(
        ("cron", {"schedule": "0 0 6 * * *", "timezone": "UTC"}),
        {
            "ScheduleV2": {
                "ScheduleExpression": "cron(0 6 * * ? *)",
                "ScheduleExpressionTimezone": "UTC",
                "DeadLetterConfig": {"Arn": DEAD_LETTERS},
            }
        },
        function={
            "EventInvokeConfig": {
                "MaximumRetryAttempts": 2,
                "DestinationConfig": SHARDS["DestinationConfig"],
            }
        },
    ),
    "file": case(
        ("file", {}),
        {"SQS": POLLED},
        top={"connectors": [{"name": "in", "type": "file", "settings": {"root": "s3://drop"}}]},
        function={"Policies": [{"S3ReadPolicy": {"BucketName": "drop"}}]},
        resources=rule(EventPattern=FILE_PATTERN),
    ),
    "eventbridge": case(
        ("eventbridge", {"bus": "corp", "pattern": PATTERN}),
        {"SQS": POLLED},
        resources=rule(EventBusName="corp", EventPattern=PATTERN),
    ),
    "sns": case(
        ("sns", {"topic": TOPIC, "filter": FILTER}),
        {
            "SNS": {
                "Topic": TOPIC,
                "SqsSubscription": True,
                "FilterPolicy": FILTER,
                "FilterPolicyScope": "MessageAttributes",
                "RedrivePolicy": {"deadLetterTargetArn": DEAD_LETTERS},
            }
        },
    ),
    "kinesis": case(
        ("kinesis", {"stream": STREAM}), {"Kinesis": {"Stream": STREAM, **SHARDS}, "SQS": POLLED}
    ),
    "fan-out": case(
        ("kinesis", {"stream": STREAM, "consumer": CONSUMER}),
        {"Kinesis": {"Stream": CONSUMER, **SHARDS}, "SQS": POLLED},
    ),
    "dynamodb": case(
        ("dynamodb", {"stream": CHANGES, "changes": ["insert"]}),
        {
            "DynamoDB": {
                "Stream": CHANGES,
                "FilterCriteria": {"Filters": [{"Pattern": '{"eventName":["INSERT"]}'}]},
                **SHARDS,
            },
            "SQS": POLLED,
        },
    ),
    "msk": case(
        ("kafka", {"topic": "in", "groupId": "g"}),
        {"MSK": {"Stream": CLUSTER, **KAFKA}, "SQS": POLLED},
        top=kafka(clusterArn=CLUSTER),
    ),
    "kafka": case(
        ("kafka", {"topic": "in", "groupId": "g"}),
        {
            "SelfManagedKafka": {
                "KafkaBootstrapServers": ["b:9092"],
                "SourceAccessConfigurations": [{"Type": "SASL_SCRAM_512_AUTH", "URI": SECRET}],
                **KAFKA,
            },
            "SQS": POLLED,
        },
        top=kafka(brokers=["b:9092"], auth={"type": "scram-sha-512", "secretArn": SECRET}),
    ),
    "publishing": case(
        ("", {}),
        {},
        process=[
            {"type": "sns-publish", "topic": TOPIC},
            {"type": "eventbridge-publish", "bus": BUS, "source": '"a"', "detailType": '"b"'},
        ],
        resources={
            "ToTopic": connector({"Id": "Function"}, {"Type": "AWS::SNS::Topic", "Arn": TOPIC}),
            "ToBus": connector({"Id": "Function"}, {"Type": "AWS::Events::EventBus", "Arn": BUS}),
        },
    ),
}

_SCOPED = (
    *("dynamodb:DescribeStream", "dynamodb:Get…", "dynamodb:ListStreams", "kafka:DescribeCluster…"),
    *("kinesis:…", "logs:CreateLogStream", "logs:PutLogEvents"),
    *("sqs:DeleteMessage", "sqs:GetQueueAttributes", "sqs:ReceiveMessage"),
)
_NAMED = "AWS's managed policies grant on every resource. We name the one, as SAM's own policy templates do"
_RULE_ARN = "We name the rule by a pattern, so that the policy can exist before the rule sends anything"
_WHOLE_API = (
    "The API's routes decide what reaches the function, so no change of a route replaces the permission"
)
REASONS = [
    ("*", "SAM", [f"<role> allows {action} on *" for action in _SCOPED], _NAMED),
    (
        "*",
        "ours",
        [f"<role> allows {action} on {'<' if action[:3] == 'log' else ''}…" for action in _SCOPED],
        _NAMED,
    ),
    ("*", "SAM", ["<role> allows logs:CreateLogGroup…"], "The stack makes the group, with a retention"),
    (
        ["kinesis"],
        "SAM",
        ["<role> allows kinesis:SubscribeToShard"],
        "Only a source with a consumer needs it",
    ),
    (["fan-out"], "ours", ["<role> allows kinesis:DescribeStreamConsumer"], "It reads that consumer's state"),
    (
        "*",
        "ours",
        [
            *(
                f"<role> allows dynamodb:{verb}Item{rest}"
                for verb in ("Put", "Update", "Delete")
                for rest in ("", " on <table>")
            ),
            "<role> allows dynamodb:…Item if …LeadingKeys…",
            *(
                f"<role> allows s3:{action}"
                for action in ("GetObject", "PutObject", "DeleteObject", "ListBucket")
            ),
            "<role> allows s3:… on <bucket>…",
            "<role> allows s3:ListBucket if …",
        ],
        "The inbox, a schedule's claims and large messages are in the service's own table and bucket",
    ),
    (
        "*",
        "ours",
        [
            "<role> allows sqs:ChangeMessageVisibility…",
            *(f"<role> allows sqs:SendMessage{rest}" for rest in ("", " on <dead letters>", " on <queue>")),
        ],
        "The function times its retries, writes its dead letters, and renews its internal queue's messages",
    ),
    (
        ["msk"],
        "ours",
        ["<role> denies ec2:…"],
        "Lambda's pollers need the network actions, and the code does not",
    ),
    (
        ["file"],
        "SAM",
        [
            *("<role> allows s3:GetBucketLocation…", "<role> allows s3:GetLifecycleConfiguration…"),
            *("<role> allows s3:GetObject… on arn:aws:s3:::drop", "<role> allows s3:ListBucket on …/*"),
        ],
        "The flow makes no such calls, and SAM grants each action on both the bucket and its objects",
    ),
    (["events", "sns"], "SAM", ["<queue> allows sqs:SendMessage by anyone"], "We name SNS as the sender"),
    (["events", "sns"], "ours", ["<queue> allows sqs:SendMessage by sns.amazonaws.com"], "As above"),
    (["events", "sns"], "SAM", ["EventSourceMapping of <queue> Enabled = True"], "That is the default"),
    (
        ["events", "sns"],
        "ours",
        ["… FunctionResponseTypes = ReportBatchItemFailures", "… ScalingConfig MaximumConcurrency = 8"],
        "SAM's subscription cannot set these. They are as for a queue",
    ),
    (
        ["events"],
        "ours",
        ["Subscription RawMessageDelivery = True"],
        "Our own envelope has all that is needed",
    ),
    (["sns"], "ours", ["<dead letters> allows sqs:SendMessage…"], "SAM leaves this policy to its user"),
    (["eventbridge"], "SAM", ['… allows sqs:SendMessage if …"<rule>"…'], _RULE_ARN),
    (["eventbridge"], "ours", [f"… allows sqs:SendMessage if …{ACCOUNT}:rule/*shop-dev-f-…"], _RULE_ARN),
    (["http"], "SAM", ["Permission SourceArn = …<api>/*/POST/orders/*"], _WHOLE_API),
    (["http"], "ours", ["Permission SourceArn = …<api>/*/*"], _WHOLE_API),
    (["http"], "ours", ["Route ANY /orders/{id}"], "It answers 405 for the other methods"),
    (
        ["cron"],
        "ours",
        ["<scheduler> allows sts:AssumeRole if …SourceAccount…"],
        "No other account may use it",
    ),
    (
        ["cron"],
        "ours",
        ["Schedule Target Input = …"],
        "The scheduled time tells a repeated tick from a new one",
    ),
]
"""The cases, the side that has the facts, their patterns, and why."""

_WIRING = (
    *("AWS::Lambda::EventSourceMapping", "AWS::Lambda::Permission", "AWS::Lambda::EventInvokeConfig"),
    *("AWS::Events::Rule", "AWS::SNS::Subscription", "AWS::Scheduler::Schedule", "AWS::ApiGatewayV2::Stage"),
)
_PSEUDO = {"AWS::Partition": "aws", "AWS::Region": REGION, "AWS::AccountId": ACCOUNT}


def listed(value):
    return value if isinstance(value, list) else [value]


class Wiring:
    """A template's facts. A resource goes by its part, such as <queue>, since the two sides' ids differ."""

    def __init__(self, template):
        self._resources = {id: it for id, it in template["Resources"].items() if "Keeper" not in id}
        self.facts = set()
        for id, resource in self._resources.items():
            self._read(id, resource["Type"], self._plain(resource.get("Properties", {})))

    def _read(self, id, type, properties):
        if type == "AWS::IAM::Role":
            self._add_policy(self._part(id), properties["AssumeRolePolicyDocument"])
            for policy in properties.get("Policies", ()):
                self._add_policy(self._part(id), policy["PolicyDocument"])
            for name in properties.get("ManagedPolicyArns", ()):
                self._add_policy(self._part(id), managed_policies()[name.rpartition("/")[2]]["Document"])
        elif type in ("AWS::IAM::ManagedPolicy", "AWS::SQS::QueuePolicy"):
            [holder] = properties.get("Roles") or properties["Queues"]
            self._add_policy(holder, properties["PolicyDocument"])
        elif type in _WIRING:
            source = properties.get("EventSourceArn", "")
            what = type.rpartition(":")[2] + f" of {source}" * bool(source)
            self._add_members(what, {key: properties[key] for key in properties.keys() - {"Name", "Tags"}})
        elif type == "AWS::ApiGatewayV2::Integration":
            self._add_integration(
                *map(properties.get, ("IntegrationType", "IntegrationUri", "PayloadFormatVersion"))
            )
        elif type == "AWS::ApiGatewayV2::Route":
            self.facts.add(f"Route {properties['RouteKey']}")
        for path, methods in properties.get("Body", {}).get("paths", {}).items():
            for method, operation in methods.items():
                self.facts.add(f"Route {method.upper()} {path}")
                found = operation["x-amazon-apigateway-integration"]
                self._add_integration(found["type"].upper(), found["uri"], found["payloadFormatVersion"])

    def _add_integration(self, type, uri, version):
        self.facts.add(f"Integration {type} {version} to {re.search('<function>', uri)[0]}")

    def _add_members(self, path, value):
        if (
            isinstance(value, str)
            and value.startswith("{")
            and path.endswith(("EventPattern", "FilterPolicy"))
        ):
            value = json.loads(value)
        if isinstance(value, dict):
            for key, member in value.items():
                self._add_members(f"{path} {key}", member)
        elif isinstance(value, list):
            for member in value:
                self._add_members(path, member)
        else:
            self.facts.add(f"{path} = {value}")

    def _add_policy(self, holder, document):
        for statement in document["Statement"]:
            condition = f" if {json.dumps(statement['Condition'])}" if "Condition" in statement else ""
            for action in listed(statement["Action"]):
                verb = f"{holder} {'allows' if statement['Effect'] == 'Allow' else 'denies'} {action}"
                # By itself too, so that no reason about its resources can hide an action that one side lacks.
                self.facts.add(verb)
                self.facts.update(f"{verb} on {each}" for each in listed(statement.get("Resource", [])))
                if principal := statement.get("Principal"):
                    self.facts.add(
                        f"{verb} by {listed(principal['Service'])[0] if principal != '*' else 'anyone'}"
                    )
                if condition:
                    self.facts.add(verb + condition)

    def _part(self, id):
        if id in _PSEUDO:
            return _PSEUDO[id]
        kind = self._resources[id]["Type"].rpartition(":")[2].lower()
        if kind == "queue" and re.search("DeadLetters|FailedTicks", id):
            kind = "dead letters"
        return "<scheduler>" if kind == "role" and "Schedule" in id else f"<{kind}>"

    def _plain(self, value):
        match value:
            case {"Ref": id} | {"Fn::GetAtt": [id, _]}:
                return self._part(id) if id in self._resources or id in _PSEUDO else id
            case {"Fn::Join": [separator, parts]}:
                return separator.join(self._plain(parts))
            case {"Fn::Sub": given}:
                text, own = (given, {}) if isinstance(given, str) else given
                return re.sub(
                    r"\$\{([\w:]+)[.\w]*}", lambda it: self._plain(own.get(it[1], {"Ref": it[1]})), text
                )
            case dict():
                return {key: self._plain(member) for key, member in value.items()}
        return list(map(self._plain, value)) if isinstance(value, list) else value


@cache
def managed_policies():
    """SAM only names AWS's managed policies. moto has a copy of their documents."""
    from moto.iam.aws_managed_policies import aws_managed_policies_data

    return json.loads(aws_managed_policies_data)


@pytest.fixture(scope="module")
def differences(tmp_path_factory):
    """By case: each fact that only one side has, with that side."""
    found = {}
    for (name, ((flow, top), _)), theirs in zip(
        CASES.items(), translate([sam for _, sam in CASES.values()]), strict=True
    ):
        folder = Project(tmp_path_factory.mktemp("sam")).write(flow, **top).folder
        ours, theirs = Wiring(render(compile_service(folder, purpose="build"))).facts, Wiring(theirs).facts
        found[name] = [("ours", fact) for fact in ours - theirs] + [("SAM", fact) for fact in theirs - ours]
    return found


def explains(reason, name, side, fact):
    cases, own_side, patterns, _ = reason
    return (
        (cases == "*" or name in cases) and side == own_side and any(is_like(fact, each) for each in patterns)
    )


def is_like(fact, pattern):
    """`…` stands for any text, since facts hold `*` and brackets themselves."""
    return re.fullmatch(".*".join(map(re.escape, pattern.split("…"))), fact)


@pytest.mark.parametrize("name", CASES)
def test_each_difference_has_a_reason(differences, name):
    unexplained = [each for each in differences[name] if not any(explains(it, name, *each) for it in REASONS)]
    assert sorted(unexplained) == []


def test_each_reason_explains_a_difference(differences):
    facts = [(name, *each) for name, found in differences.items() for each in found]
    single = [(cases, side, [pattern], "") for cases, side, patterns, _ in REASONS for pattern in patterns]
    assert [reason for reason in single if not any(explains(reason, *each) for each in facts)] == []
