"""Waits, slips, durable requests, holds and batches in a deployed stack, and their calls under its roles."""

import json

import pytest

from flowless.compiler.names import logical_id
from tests.support.aws_calls import intercepting
from tests.support.cli import cli
from tests.support.environment import ACCOUNT, REGION
from tests.support.flows import write_service
from tests.support.iam import Request, simulate
from tests.support.lambda_events import http_event
from tests.support.queue_world import MortalHost, QueueWorld
from tests.support.waiting import eventually

SERVICE = """
    service: {name: patterns}
    aws: {events: {level: "off"}}
    queues: [{subject: ordered, fifo: true}]
    flows:
      - name: intake
        source: {type: http, settings: {path: /in, durable: true, maxBodyBytes: 2000000}}
        process:
          - type: retry
            settings: {initialDelay: 6s, jitter: false}
            process:
              - {type: throttle, limit: 5}
              - {type: if, condition: vars.attempt == 1, then: [{type: fail, kind: intermittent}]}
              - {type: set-payload, value: '[size(body), vars.attempt]'}
          - {type: queue-dispatch, subject: '"ordered"', groupId: '"g"', replyTo: '"rows"'}
      - name: ordered
        source: {type: queue, settings: {subject: ordered, onDeadLetter: hold}}
        process: [{type: set-payload, value: '[body[1], 10 / int(body[0]) >= 0]'}]
      - name: rows
        source: {type: queue, settings: {subject: rows, batch: {size: 20, period: 1s}}}
        process: [{type: log, message: '"rows " + toJson(body)'}]
"""
LARGE = json.dumps("x" * 1_100_000)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_service(tmp_path_factory.mktemp("patterns"), SERVICE)


@pytest.fixture(scope="module")
def stack(ministack, folder):
    return cli("deploy", folder, "--yes", "--json", env=ministack.env()).ok().json()


def test_a_request_is_deferred_and_then_follows_its_slip_into_a_batch(ministack, stack):
    assert ministack.http(stack["apiId"], "POST", "/in", [0] * 60_000).status == 202
    group = f"/aws/lambda/{stack['functions']['rows']}"
    eventually(lambda: any("rows [[2,true]]" in line for line in ministack.logs(group)), 90)


def calls_by_flow(folder):
    world, calls, running = QueueWorld(folder, frozen=True), [], []

    class Noting(MortalHost):
        def call(self, event):
            running.append(self.flow.name)
            return super().call(event)

    world.make_host = lambda function: Noting(function, world)
    with intercepting(lambda call, proceed: calls.append((running[-1], call)) or proceed()):
        for body in (LARGE, "[]", "[1]"):
            world.host(world.function("intake")).call(http_event("POST", "/in", body))
            world.settle()
    assert len(world.dead_letters()) == 2
    account = world.aws.account
    world.close()
    return calls, account


def test_iam_allows_each_flows_calls_and_keeps_the_others_from_its_state(ministack, stack, folder):
    def policy_of(flow):
        role = ministack.client("cloudformation").describe_stack_resource(
            StackName=stack["stack"], LogicalResourceId=logical_id("Role", flow)
        )["StackResourceDetail"]["PhysicalResourceId"]
        return ministack.client("iam").get_role_policy(RoleName=role, PolicyName="flow")["PolicyDocument"]

    policies = {flow: policy_of(flow) for flow in stack["functions"]}
    calls, local_account = calls_by_flow(folder)

    def target(call):
        params, here = call.params, f"{REGION}:{ACCOUNT}"
        if call.service == "sqs":
            return f"arn:aws:sqs:{here}:{params['QueueUrl'].rpartition('/')[2]}", ""
        if call.service == "s3":
            return f"arn:aws:s3:::{params['Bucket']}/{params['Key']}".replace(local_account, ACCOUNT), ""
        key = (params.get("Key") or params["Item"])["pk"]["S"]
        return f"arn:aws:dynamodb:{here}:table/{params['TableName']}", key

    def request(flow, action, resource, key):
        context = {"dynamodb:LeadingKeys": [key]} if key else {}
        return Request(
            f"arn:aws:iam::{ACCOUNT}:role/flow", action, resource, [policies[flow]], None, ACCOUNT, context
        )

    made = {(flow, f"{call.service}:{call.operation}", *target(call)) for flow, call in calls}
    kinds = ("throttle#", "hold#", "/waiting/")
    private = [("rows", *each[1:]) for each in made if any(kind in "".join(each) for kind in kinds)]
    assert all(any(kind in "".join(each) for each in private) for kind in kinds)
    verdicts = simulate([request(*each) for each in (*made, *private)])
    assert verdicts == ["Allowed"] * len(made) + ["ImplicitlyDenied"] * len(private)
