"""Proves a deploy, a round trip and a clean-up on a real account. It never runs by itself.

    AWS_PROFILE=sandbox AWS_DEFAULT_REGION=eu-west-1 python -m tests.real_aws

It deploys samples/orders under a random stage, and removes all of it but the foundation stack.
"""

import json
import secrets
import time
import urllib.request

import boto3

from tests.support.cli import cli
from tests.support.environment import ROOT
from tests.support.waiting import eventually


def post_order(stack, order):
    headers = {"content-type": "application/json"}
    request = urllib.request.Request(f"{stack['apiUrl']}/orders", json.dumps(order).encode(), headers)
    with urllib.request.urlopen(request, timeout=35) as response:
        return json.load(response)


def prove(post=post_order, pause=2):
    service = (ROOT / "samples/orders", "--stage", f"proof{secrets.token_hex(3)}")
    session = boto3.Session()
    logs = session.client("logs").get_paginator("filter_log_events")

    def flowless(name, *args):
        print(f"flowless {name}", flush=True)
        return cli(name, *service, "--json", *args, timeout=1800).ok().json()

    def has_logged(flow, text):
        time.sleep(pause)
        pages = logs.paginate(logGroupName=f"/aws/lambda/{stack['functions'][flow]}")
        return any(text in event["message"] for page in pages for event in page["events"])

    try:
        stack = flowless("deploy", "--yes")
        order = post(stack, {"amount": 150})["id"]
        eventually(lambda: has_logged("billing", order), 180, "billing's run")
        eventually(lambda: has_logged("shipping", f"{order} by express"), 180, "shipping's run")
        assert flowless("plan")["action"] == "none"
    finally:
        flowless("destroy", "--yes", "--delete-data")
    assert flowless("destroy", "--yes")["action"] == "none"
    print("deployed, answered, consumed and removed")


if __name__ == "__main__":
    prove()
