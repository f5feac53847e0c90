"""What flowless takes from moto's internals does what moto does over HTTP."""

import random
import re

import pytest
from botocore.exceptions import ClientError
from moto import mock_aws
from moto.sqs.models import sqs_backends

import flowless
from flowless.local.standin import shortcut
from tests.local.shop import SHOP
from tests.support.environment import ROOT
from tests.support.flows import write_service
from tests.support.queue_world import QueueWorld


@pytest.fixture
def world(tmp_path):
    world = QueueWorld(write_service(tmp_path, SHOP))
    yield world
    world.close()


def table_calls(table, choose):
    def key():
        return {"pk": {"S": choose.choice("ab")}, "sk": {"S": choose.choice(["x1", "x2", "x3", "y"])}}

    def write(**rest):
        condition = choose.choice(["attribute_exists(pk)", "attribute_not_exists(pk)", None, None])
        unmet = {"ConditionExpression": condition, "ReturnValuesOnConditionCheckFailure": "ALL_OLD"}
        return {"TableName": table, **rest, **(unmet if condition else {})}

    def put():
        return write(Item={**key(), "n": {"N": "1.5"}, "tags": {"SS": ["Zoë"]}, "on": {"BOOL": True}})

    def update():
        change = {"UpdateExpression": "ADD n :1", "ExpressionAttributeValues": {":1": {"N": "1"}}}
        return write(Key=key(), **change)

    for _ in range(12):
        yield "put_item", put()
        yield "update_item", {**update(), "ReturnValues": "ALL_NEW"}
        yield "get_item", {"TableName": table, "Key": key()}
        yield "transact_write_items", {"TransactItems": [{"Put": put()}, {"Update": update()}]}
        yield "delete_item", write(Key=key())
        yield (
            "query",
            {
                "TableName": table,
                "KeyConditionExpression": "pk = :pk AND begins_with(sk, :x)",
                "ExpressionAttributeValues": {":pk": key()["pk"], ":x": {"S": "x"}},
                "Limit": choose.randint(1, 3),
                "ScanIndexForward": choose.random() < 0.5,
            },
        )


def answers(client, table):
    for method, params in table_calls(table, random.Random(4)):
        try:
            answer = getattr(client, method)(**params)
        except ClientError as error:
            answer = {"raised": type(error), **error.response}
        read = ("raised", "Error", "CancellationReasons", "Item", "Items", "Attributes")
        yield method, {key: answer[key] for key in read if key in answer}


@pytest.mark.slow
def test_the_services_table_answers_as_a_table_over_http_does(world, monkeypatch):
    client, own = world.aws.client("dynamodb"), world.function("count").config["table"]
    described = client.describe_table(TableName=own)["Table"]
    schema = {key: described[key] for key in ("KeySchema", "AttributeDefinitions")}
    # An index keeps its queries on moto's own code too.
    index = {"IndexName": "other", "KeySchema": schema["KeySchema"], "Projection": {"ProjectionType": "ALL"}}
    client.create_table(
        TableName="users", BillingMode="PAY_PER_REQUEST", GlobalSecondaryIndexes=[index], **schema
    )
    handled, handle = [], shortcut.handle
    monkeypatch.setattr(shortcut, "handle", lambda *args: handled.append(args) or handle(*args))

    expected = list(answers(client, "users"))
    assert not handled
    assert list(answers(client, own)) == expected
    assert len(handled) == len(expected)
    assert {"Item" in answer for _, answer in expected if "raised" in answer} == {True, False}


def test_messages_pass_through_a_queue_without_http(world, monkeypatch):
    monkeypatch.setattr("flowless.local.standin.server.Server.start", lambda _: pytest.fail("went over HTTP"))
    world.run("send", {"n": 2})
    world.settle()
    assert [run.message.body for run in world.runs_of("worker")] == [4]


def test_a_send_that_sqs_refuses_is_refused_here(world):
    with pytest.raises(ClientError, match="DelaySeconds"):
        world.put("worker", {"n": 1}, DelaySeconds=901)
    assert world.is_empty()


def test_a_moto_account_in_the_shell_changes_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("MOTO_ACCOUNT_ID", "111111111111")
    with flowless.load(write_service(tmp_path, SHOP)) as shop:
        (run,) = shop.invoke("send", {"n": 2, "large": "x" * 2_000_000}).runs
    assert run.body == 4


def test_a_users_own_moto_mocks_are_reset_and_a_loaded_service_is_not(tmp_path):
    with flowless.load(write_service(tmp_path, SHOP)) as shop:
        for count in (1, 2):
            with mock_aws():
                assert shop.invoke("count").body == count
                assert [run.body for run in shop.invoke("send", {"n": 2}).runs] == [4]
                theirs = sqs_backends["123456789012"]["us-east-1"]
                assert not theirs.queues
                theirs.create_queue("theirs", None)


def test_only_the_stand_in_imports_moto():
    files = (ROOT / "flowless").rglob("*.py")
    folders = {file.parent.name for file in files if re.search(r"(from|import) moto\b", file.read_text())}
    assert folders == {"standin"}
