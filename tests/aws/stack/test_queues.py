"""The queues, topics and grants in a template."""

import pytest

from flowless.aws.stack.template import render
from flowless.compiler.compile import compile_service
from tests.support.cfn import cfn_lint
from tests.support.flows import write_service

EVERYTHING = """
    service: {name: demo}
    queues:
      - {subject: ordered, fifo: true, maxReceives: 3, allow: [{account: "111111111111", service: shop}, {service: near, stage: prod}]}
      - {subject: work, allow: [{account: "333333333333"}]}
      - {subject: legacy, arn: "arn:aws:sqs:us-east-1:333333333333:legacy"}
      - {subject: far, service: other, account: "222222222222", region: eu-west-1, stage: prod}
    flows:
      - name: sender
        process:
          - {type: queue-dispatch, subject: '"far"', awaitReply: true}
          - {type: queue-dispatch, subject: '"work"'}
          - {type: publish-event, subject: '"placed"'}
          - {type: flow-ref, flow: callee, oneWay: true}
      - {name: callee, process: []}
      - {name: worker, source: {type: queue, settings: {subject: work, timeout: 90s, listeners: 50}}, process: []}
      - {name: in-turn, source: {type: queue, settings: {subject: ordered}}, process: []}
      - {name: importer, source: {type: queue, settings: {subject: legacy, delivery: at-least-once}}, process: []}
      - {name: mailer, source: {type: events, settings: {subject: placed}}, process: []}
      - {name: ledger, workers: 1, source: {type: events, settings: {subject: placed}}, process: []}
      - {name: loader, source: {type: queue, settings: {subject: rows, batch: {size: 500, period: 20s}}}, process: [{type: retry, process: []}]}
      - {name: odd, source: {type: queue, settings: {subject: "a very long subject, with spaces and ünïcode, that no queue could be named after"}}, process: []}
"""


def template_of(folder, text=EVERYTHING):
    return render(compile_service(write_service(folder, text), purpose="build"))


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    return template_of(tmp_path_factory.mktemp("queues"))


def of_type(template, type):
    return {name: each["Properties"] for name, each in template["Resources"].items() if each["Type"] == type}


def one(template, type, start):
    [found] = [each for name, each in of_type(template, type).items() if name.startswith(start)]
    return found


def actions_of(template, start):
    statements = one(template, "AWS::IAM::Role", start)["Policies"][0]["PolicyDocument"]["Statement"]
    return {action for each in statements for action in each["Action"] if not action.startswith("logs:")}


def test_cfn_lint_is_silent(template):
    assert cfn_lint(template) == []


def test_visibility_follows_the_flows_timeout(template):
    queue = one(template, "AWS::SQS::Queue", "WorkQueue")
    limit = one(template, "AWS::Lambda::Function", "Worker")["Timeout"]
    assert limit > 90 and queue["VisibilityTimeout"] == 6 * limit
    assert queue["RedrivePolicy"]["maxReceiveCount"] > 5
    assert {each["MessageRetentionPeriod"] for each in of_type(template, "AWS::SQS::Queue").values()} == {
        1_209_600
    }


@pytest.mark.parametrize(
    ("flow", "batch", "at_once"), [("Worker", 10, 50), ("InTurn", 1, 8), ("Ledger", 1, 2)]
)
def test_a_mapping_bounds_concurrency_and_takes_partial_failures(template, flow, batch, at_once):
    mapping = one(template, "AWS::Lambda::EventSourceMapping", flow)
    assert (mapping["BatchSize"], mapping["ScalingConfig"]) == (batch, {"MaximumConcurrency": at_once})
    assert mapping["FunctionResponseTypes"] == ["ReportBatchItemFailures"]


def test_a_batch_sets_its_mappings_size_and_window(template):
    mapping = one(template, "AWS::Lambda::EventSourceMapping", "Loader")
    assert (mapping["BatchSize"], mapping["MaximumBatchingWindowInSeconds"]) == (500, 20)


def test_a_role_has_only_what_its_flow_uses(template):
    assert actions_of(template, "Sender") == {
        "sqs:SendMessage",
        "sns:ListSubscriptionsByTopic",
        "sns:Publish",
        "s3:PutObject",
        "s3:GetObject",
    }
    assert not {action.split(":")[0] for action in actions_of(template, "Importer")} & {"s3", "dynamodb"}
    assert "s3:PutObject" not in actions_of(template, "Mailer")


def test_a_publisher_comes_after_its_subscriptions(template):
    [sender] = [each for name, each in template["Resources"].items() if name.startswith("SenderFunction")]
    assert set(sender["DependsOn"]) == set(of_type(template, "AWS::SNS::Subscription"))


def test_queues_keep_their_identity_through_renames(template, tmp_path):
    renamed = EVERYTHING.replace("name: worker", "name: labourer").replace(
        "mailer, source: {type: events, settings: {",
        "postman, source: {type: events, settings: {subscription: mailer, ",
    )
    queues = of_type(template, "AWS::SQS::Queue")
    assert of_type(template_of(tmp_path, renamed), "AWS::SQS::Queue") == queues
