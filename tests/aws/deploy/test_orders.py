"""The orders sample, deployed by the real command and used from outside."""

import json

import pytest

from tests.support.cli import cli
from tests.support.environment import ROOT
from tests.support.process_events import are_whole, check_events
from tests.support.waiting import eventually

ORDERS = (ROOT / "samples/orders", "--stage", "whole")


@pytest.fixture(scope="module")
def stack(ministack):
    return cli("deploy", *ORDERS, "--yes", "--json", env=ministack.env()).ok().json()


def logged(ministack, stack, flow, text):
    return [line for line in ministack.logs(f"/aws/lambda/{stack['functions'][flow]}") if text in line]


def drain(sqs, url):
    messages = sqs.receive_message(QueueUrl=url, MaxNumberOfMessages=10).get("Messages", [])
    for message in messages:
        sqs.delete_message(QueueUrl=url, ReceiptHandle=message["ReceiptHandle"])
    return [message["Body"] for message in messages]


def subscribe(ministack, topic):
    sqs = ministack.client("sqs")
    url = sqs.create_queue(QueueName="orders-whole-listener")["QueueUrl"]
    arn = sqs.get_queue_attributes(QueueUrl=url, AttributeNames=["QueueArn"])["Attributes"]["QueueArn"]
    statement = {
        "Effect": "Allow",
        "Principal": {"Service": "sns.amazonaws.com"},
        "Action": "sqs:SendMessage",
        "Resource": arn,
    }
    sqs.set_queue_attributes(QueueUrl=url, Attributes={"Policy": json.dumps({"Statement": [statement]})})
    raw = {"RawMessageDelivery": "true"}
    ministack.client("sns").subscribe(TopicArn=topic, Protocol="sqs", Endpoint=arn, Attributes=raw)
    return url


def test_the_result_names_what_was_made(stack):
    assert list(stack) == ["stack", "apiId", "apiUrl", "eventsTopicArn", "functions", "queues"]
    assert stack["stack"] == "orders-whole"
    assert stack["apiId"] in stack["apiUrl"]
    assert set(stack["functions"]) == {"orders-api", "billing", "shipping", "daily-report"}
    assert set(stack["queues"]) == {"billing", "shipping"}


def test_an_order_reaches_both_workers_and_the_events_topic(ministack, stack):
    listener = subscribe(ministack, stack["eventsTopicArn"])

    response = ministack.http(stack["apiId"], "POST", "/orders", {"amount": 150, "card": "MARKER-4242"})

    assert response.status == 202
    order = response.json()["id"]
    assert "EUR" in eventually(lambda: logged(ministack, stack, "billing", "invoiced"))[0]
    eventually(lambda: logged(ministack, stack, "shipping", f"shipping order {order} by express"))
    events = []

    def three_runs_ended():
        events.extend(drain(ministack.client("sqs"), listener))
        return are_whole([json.loads(event) for event in events], 3)

    eventually(three_runs_ended)
    check_events(events, forbid=["MARKER-4242"])


def test_a_poison_message_is_dead_lettered_and_its_batch_mates_run_once(ministack, stack):
    sqs = ministack.client("sqs")
    functions = ministack.client("lambda")
    (mapping,) = functions.list_event_source_mappings(FunctionName=stack["functions"]["billing"])[
        "EventSourceMappings"
    ]
    functions.update_event_source_mapping(UUID=mapping["UUID"], Enabled=False)
    ministack.http(stack["apiId"], "POST", "/orders", {"amount": 7001})
    sqs.send_message(QueueUrl=stack["queues"]["billing"], MessageBody='{"amount": "poison"}')
    ministack.http(stack["apiId"], "POST", "/orders", {"amount": 7002})

    functions.update_event_source_mapping(UUID=mapping["UUID"], Enabled=True)

    attributes = sqs.get_queue_attributes(QueueUrl=stack["queues"]["billing"], AttributeNames=["All"])
    name = json.loads(attributes["Attributes"]["RedrivePolicy"])["deadLetterTargetArn"].split(":")[-1]
    dead_letters = sqs.get_queue_url(QueueName=name)["QueueUrl"]
    (dead,) = eventually(lambda: drain(sqs, dead_letters), 60)
    assert "poison" in dead
    for amount in ("7001", "7002"):
        assert len(eventually(lambda: logged(ministack, stack, "billing", f"invoiced {amount} "))) == 1  # noqa: B023


def test_a_deployed_flow_is_invoked_directly(ministack, stack):
    arguments = ("--remote", "--flow", "shipping", "--data", '{"amount": 5}', "--vars", '{"id": "9"}')
    assert (
        cli("invoke", *ORDERS, *arguments, env=ministack.env()).ok().json()["variables"]["carrier"] == "post"
    )


def test_a_second_deploy_changes_and_uploads_nothing(ministack, stack):
    cloudformation = ministack.client("cloudformation")
    before = cloudformation.describe_stack_events(StackName=stack["stack"])["StackEvents"]

    again = cli("deploy", *ORDERS, "--json", env=ministack.env()).ok()

    assert again.json() == stack
    assert "Nothing changed" in again.stderr and "uploading" not in again.stderr
    assert cloudformation.describe_stack_events(StackName=stack["stack"])["StackEvents"] == before
    left = cloudformation.list_change_sets(StackName=stack["stack"])["Summaries"]
    assert not [change_set for change_set in left if change_set["Status"] == "FAILED"]
