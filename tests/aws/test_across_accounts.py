"""The cross-account sample, deployed by the real command to two accounts."""

import json
import re

import pytest

from tests.support.aws_calls import recording
from tests.support.cli import cli
from tests.support.environment import ACCOUNT, OTHER_ACCOUNT, REGION, ROOT
from tests.support.iam import Request, simulate
from tests.support.queue_world import QueueWorld

SAMPLE = ROOT / "samples/cross-account"
ORDER = json.loads((SAMPLE / "order.json").read_text())
LARGE = {**ORDER, "requestId": "r-2", "note": "x" * 1_040_000}
STRANGER = "333333333333"


@pytest.fixture(scope="module")
def deployed(ministack):
    """The shop's stack, and its answer to an order from before fulfilment was deployed."""
    shop = cli("deploy", SAMPLE / "shop", "--yes", "--json", env=ministack.env()).ok().json()
    early = ministack.http(shop["apiId"], "POST", "/orders", ORDER)
    cli("deploy", SAMPLE / "fulfilment", "--yes", env=ministack.env(OTHER_ACCOUNT)).ok()
    return shop, early


def test_until_the_consumer_is_deployed_the_error_names_its_entry(ministack, deployed):
    _, early = deployed
    entry = f'{{subject: reserve, fifo: true, allow: [{{account: "{ACCOUNT}", service: shop, stage: dev}}]}}'
    lines = cli("logs", SAMPLE / "shop", "--json", env=ministack.env()).ok().stdout.splitlines()
    records = [json.loads(line).get("record", {}) for line in lines]
    assert early.status == 503 and any(entry in record.get("error", "") for record in records)


def test_an_order_makes_the_round_trip(ministack, deployed):
    def post(body):
        response = ministack.http(deployed[0]["apiId"], "POST", "/orders", body)
        return response.status, response.json()

    assert post(ORDER) == (200, {"sku": "A7", "reserved": 2, "left": 8})
    assert post(ORDER) == (200, {"sku": "A7", "reserved": 2, "left": 8})
    assert post(LARGE) == (200, {"sku": "A7", "reserved": 2, "left": 6})
    status, body = post({**ORDER, "requestId": "r-3", "count": 7})
    assert status == 409 and body["error"].endswith("only 6 of A7 in stock")


class Side:
    """One account's role and resource policies, as the deployed stack made them."""

    def __init__(self, ministack, account, stack):
        self.account = account
        resources = ministack.client("cloudformation", account).list_stack_resources(StackName=stack)
        self.ids = {
            each["ResourceType"]: each["PhysicalResourceId"] for each in resources["StackResourceSummaries"]
        }
        role = self.ids["AWS::IAM::Role"]
        self.role = f"arn:aws:iam::{account}:role/{role}"
        self.policy = ministack.client("iam", account).get_role_policy(RoleName=role, PolicyName="flow")[
            "PolicyDocument"
        ]


def calls_of_both_functions():
    """Every kind of call that the functions make, found by running them here."""
    world = QueueWorld(SAMPLE / "shop", SAMPLE / "fulfilment", frozen=True)
    calls = []
    with recording() as seen:
        world.pump.replace([])
        world.run("orders-api", LARGE)
        calls += [("shop", call) for call in seen]
        seen.clear()
        world.pump.replace(world.services)
        # Nobody waits for this one any more, so its failure is dead-lettered.
        world.send(world.function("reserve"), {**ORDER, "count": 11})
        seen.clear()
        [record] = world.receive("reserve")
        world.handle("reserve", record, {**record, "body": '{"v": 2}', "messageId": "retried"})
        world.settle()
        calls += [("fulfilment", call) for call in seen]
    account = world.aws.account
    world.close()
    return calls, account


def test_iam_allows_every_call_and_no_stranger(ministack, deployed):
    shop, fulfilment = Side(ministack, ACCOUNT, "shop-dev"), Side(ministack, OTHER_ACCOUNT, "fulfilment-dev")
    bucket = fulfilment.ids["AWS::S3::Bucket"]
    bucket_policy = json.loads(
        ministack.client("s3", OTHER_ACCOUNT).get_bucket_policy(Bucket=bucket)["Policy"]
    )
    sqs = ministack.client("sqs", OTHER_ACCOUNT)

    def request(side, call, local_account):
        params, action, context, policy = call.params, call.operation.removesuffix("Batch"), {}, None
        if call.service == "sqs":
            name = params["QueueUrl"].rpartition("/")[2]
            found = sqs.get_queue_attributes(
                QueueUrl=sqs.get_queue_url(QueueName=name)["QueueUrl"], AttributeNames=["All"]
            )
            resource, policy = (
                found["Attributes"]["QueueArn"],
                json.loads(found["Attributes"].get("Policy") or "null"),
            )
        elif call.service == "s3":
            assert params["Bucket"].replace(local_account, OTHER_ACCOUNT) == bucket
            resource, policy = (
                f"arn:aws:s3:::{bucket}/{params['Key'].replace(local_account, ACCOUNT)}",
                bucket_policy,
            )
        else:
            resource = f"arn:aws:dynamodb:{REGION}:{OTHER_ACCOUNT}:table/{params['TableName']}"
            context = {"dynamodb:LeadingKeys": [(params.get("Key") or params["Item"])["pk"]["S"]]}
        return Request(
            side.role, f"{call.service}:{action}", resource, [side.policy], policy, OTHER_ACCOUNT, context
        )

    calls, local_account = calls_of_both_functions()
    made = [
        request({"shop": shop, "fulfilment": fulfilment}[who], call, local_account) for who, call in calls
    ]
    ours = {each.action: each for each in made if each.principal == shop.role}
    assert set(ours) == {"s3:PutObject", "sqs:SendMessage", "s3:GetObject"}
    assert {each.action for each in made if each.principal == fulfilment.role} >= {
        *("sqs:SendMessage", "sqs:ChangeMessageVisibility", "s3:GetObject", "s3:PutObject"),
        *("dynamodb:UpdateItem", "dynamodb:PutItem"),
    }

    # Each of these has been given every right by its own account.
    anything = {"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": "*", "Resource": "*"}]}
    another = "fl-" + "0" * 16

    def variant(like, principal=shop.role, resource=None, action=None):
        return Request(
            principal,
            action or like.action,
            resource or like.resource,
            [anything],
            like.resource_policy,
            OTHER_ACCOUNT,
        )

    reply, send = ours["s3:GetObject"], ours["sqs:SendMessage"]
    forbidden = [
        *(variant(each, shop.role.replace(ACCOUNT, STRANGER)) for each in ours.values()),
        *(variant(each, re.sub(r"fl-\w{16}", another, shop.role)) for each in ours.values()),
        variant(reply, resource=re.sub(r"/fl-\w{16}/", f"/{another}/", reply.resource)),
        variant(reply, resource=reply.resource.replace(f"/{ACCOUNT}/", f"/{STRANGER}/")),
        variant(reply, action="s3:PutObject"),
        variant(send, action="sqs:ReceiveMessage"),
    ]
    verdicts = simulate(made + forbidden)
    assert verdicts == ["Allowed"] * len(made) + ["ImplicitlyDenied"] * len(forbidden)
