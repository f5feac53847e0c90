"""The sample's two services under `dev` and `plan`. tests/aws/test_across_accounts.py deploys them."""

import json
import re

from tests.support.cli import cli
from tests.support.dev_server import DevServer
from tests.support.environment import ACCOUNT, OTHER_ACCOUNT, ROOT

SAMPLE = ROOT / "samples/cross-account"


def test_dev_runs_both_services_together():
    order = json.loads((SAMPLE / "order.json").read_text())
    with DevServer(SAMPLE / "shop", "--with", SAMPLE / "fulfilment") as dev:
        assert dev.http("POST", "/orders", order).json() == {"sku": "A7", "reserved": 2, "left": 8}
        assert dev.http("POST", "/orders", {**order, "requestId": "r-2", "count": 9}).status == 409


def test_each_sides_plan_shows_its_part_of_the_one_grant(ministack):
    def grants(folder, account):
        # A stage that nothing deploys, so that the plan has every grant.
        plan = cli("plan", SAMPLE / folder, "--stage", "planned", env=ministack.env(account)).ok().stdout
        return [line.strip() for line in plan.splitlines() if " iam " in line or " cross-service " in line]

    shop, fulfilment = grants("shop", ACCOUNT), grants("fulfilment", OTHER_ACCOUNT)
    own_prefix = r"/(<this account>|111111111111)/fl-\w+/\*"
    sender = rf"if ArnLike aws:PrincipalArn arn:aws:iam::{ACCOUNT}:role/fl-\w{{16}}\*"
    expected = [
        rf"this service sends reserve to fulfilment \(stage planned\) in account {OTHER_ACCOUNT}",
        rf"s3:PutObject on \S+{OTHER_ACCOUNT}\S+/payloads{own_prefix}",
        rf"s3:GetObject on \S+{OTHER_ACCOUNT}\S+/replies{own_prefix}",
        rf"sqs:SendMessage on \S+:{OTHER_ACCOUNT}:fulfilment-planned-reserve-\w+\.fifo",
        rf"shop \(stage planned\) in account {ACCOUNT} may send to queue reserve",
        rf"{ACCOUNT}:root may sqs:SendMessage on queue reserve {sender}",
        rf"{ACCOUNT}:root may s3:PutObject on bucket state/payloads{own_prefix} {sender}",
        rf"{ACCOUNT}:root may s3:GetObject on bucket state/replies{own_prefix} {sender}",
    ]
    own = [line for line in fulfilment if line.startswith("+ iam reserve may") or "keeper" in line]
    shared = [line for line in shop + fulfilment if line not in own]
    assert [sum(bool(re.search(grant, line)) for line in shared) for grant in expected] == [1] * len(shared)
    assert own and ACCOUNT not in "".join(own)
