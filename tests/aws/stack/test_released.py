"""Stacks that the first release deployed.

released/stack.json is what that release made of released/flows.yaml: its Metadata, and `identities` of its
template. Never write it again: a changed id or name replaces a resource, or cuts off another account.
"""

import copy
import datetime
import json
from pathlib import Path

import pytest

from flowless.aws.account import Account
from flowless.aws.deploy import interim
from flowless.aws.deploy.env_values import given_in
from flowless.aws.deploy.plan import every_resource, explain
from flowless.aws.deploy.transition import keep_generated_names
from flowless.aws.deployed import DeployedStack
from flowless.aws.operate import dlq
from flowless.aws.operate.dlq_choice import Choice
from flowless.aws.operate.status import status_of
from flowless.aws.stack.metadata import description_of
from flowless.aws.stack.outline import outline_in
from flowless.aws.stack.template import render
from flowless.compiler.compile import compile_service
from tests.support.aws_stub import Stub

FOLDER = Path(__file__).with_name("released")
IDENTIFYING = (
    *(
        "BucketName",
        "DomainName",
        "FunctionName",
        "LogGroupName",
        "QueueName",
        "RoleName",
        "TableName",
        "TopicName",
    ),
    *(
        "AlarmName",
        "AmazonManagedKafkaEventSourceConfig",
        "FifoQueue",
        "FifoTopic",
        "KeySchema",
        "Name",
        "RouteKey",
    ),
)


def identities(template):
    """Each resource's type and names, the env parameters, and what each side takes the other's names to be."""

    def names(properties):
        return {key: value for key, value in properties.items() if key in IDENTIFYING}

    def strings(value):
        if isinstance(value, dict | list):
            return {
                text
                for each in (value.values() if isinstance(value, dict) else value)
                for text in strings(each)
            }
        return {str(value)}

    return {
        "Resources": {id: [it["Type"], names(it["Properties"])] for id, it in template["Resources"].items()},
        "Parameters": sorted(template["Parameters"]),
        "OtherAccount": sorted(text for text in strings(template["Resources"]) if "222222222222" in text),
    }


@pytest.fixture(scope="module")
def released():
    return json.loads((FOLDER / "stack.json").read_text())


@pytest.fixture(scope="module")
def template():
    return render(compile_service(FOLDER / "flows.yaml", "dev", "build"))


def test_every_resource_keeps_its_id_and_its_names(released, template):
    old = {id: {"Properties": names} for id, (_, names) in released["Resources"].items()}
    template = copy.deepcopy(template)
    keep_generated_names({"Resources": old}, template)
    now = identities(template)
    assert {id: now["Resources"].get(id) for id in released["Resources"]} == released["Resources"]
    assert (now["Parameters"], now["OtherAccount"]) == (released["Parameters"], released["OtherAccount"])


def test_its_metadata_serves_a_plan(released, template):
    resources = {id: template["Resources"][id] for id in released["Resources"]}
    old = {**template, "Resources": resources, "Metadata": released["Metadata"]}
    removed = {str(change) for change in explain(old, {}, every_resource(old, "Remove"))}
    assert {"- queue ordered", "- route POST /orders/{id}", "- schedule of sync", "- topic placed"} <= removed
    assert all(it.action == "add" and "keeper" in it.name for it in explain(old, template, []))
    deployed, now = outline_in(old), outline_in(template)
    parked = {block.key for block in now.blocks if block.waits == "stored"}
    assert {block.key for block in deployed.blocks} == parked != set()
    assert "OrderedFifoQueue7c52c4b5Policy" not in interim.without_entrances(old)["Resources"]
    assert description_of(old)["env"] == description_of(template)["env"]


def test_its_metadata_serves_an_operator(released, template, monkeypatch):
    def answer(request):
        if "GetQueueAttributes" in request.headers.get("x-amz-target", ""):
            return 200, {}, '{"Attributes": {}}'
        return 200, {}, '{"Items": []}'

    record = {"StackName": "kept-dev", "StackId": "id", "StackStatus": "CREATE_COMPLETE"}
    record["CreationTime"] = datetime.datetime(2027, 1, 2)
    record["Parameters"] = [{"ParameterKey": "GivenEnv", "ParameterValue": released["Parameters"][-1][-8:]}]
    with Stub(answer) as stub:
        monkeypatch.setenv("AWS_ENDPOINT_URL", stub.url)
        account = Account()
        account.id = "111111111111"
        stack = DeployedStack(account, record, {**template, "Metadata": released["Metadata"]})
        stack.physical_ids = {id: f"{stub.url}/1/{id}" for id in released["Resources"]}
        status = status_of(stack)
        assert dlq.list_dead_letters(stack, Choice(["reader", "legacy", "sync"])).failures == []

    assert given_in(stack) == ["KEY"]
    assert status["routes"] == [{"method": "POST", "path": "/orders/{id}", "flow": "api"}]
    assert {queue["flow"] for queue in status["queues"]} == set(status["functions"]) - {"api"}
    assert stack.summary()["queues"]["ordered"].endswith("OrderedFifoQueue7c52c4b5")
