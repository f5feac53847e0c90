"""The sample, deployed with IAM enforced: approved, refused, timed out, cancelled, and edited while it waits."""

import json
from collections import defaultdict

import pytest

from tests.support.aws_stub import Stub
from tests.support.environment import ROOT
from tests.support.services import Project
from tests.support.waiting import eventually

TEXT = (ROOT / "samples/order-approval/orders.yaml").read_text()
CHARGE = "      - type: step\n        name: charge\n"
AUDIT = "      - {type: step, name: audit, process: [{ref: post, name: note, settings: {path: /audit}}]}\n"
FORM = {"content-type": "application/x-www-form-urlencoded"}


class Shop:
    """The other systems."""

    def __init__(self):
        self.calls, self.keys, self.links = defaultdict(list), defaultdict(set), {}
        self.refuses = {("/ship", "lost")}

    def __call__(self, request):
        body = json.loads(request.body)
        id = body.get("order", body)["id"]
        self.calls[id].append(request.path[1:])
        self.keys[id, request.path[1:]].add(request.headers["idempotency-key"])
        if "links" in body:
            self.links[id] = body["links"]
        status = 400 if (request.path, id) in self.refuses else 200
        return status, {"content-type": "application/json"}, json.dumps({"id": id}).encode()


@pytest.mark.slow
def test_each_way_in_which_an_order_ends(tmp_path, ministack, monkeypatch):
    project, shop = Project(tmp_path), Shop()

    def deploy(text):
        (tmp_path / "flows.yaml").write_text(text)
        return project.deploy()

    def runs(*args):
        return project.run("runs", *args, "--json").ok().json()

    def states():
        return {run["correlationID"]: run["state"] for run in runs("list")["runs"]}

    def place(id):
        assert ministack.http(api, "POST", "/orders", {"id": id}, {"X-Order-Id": id}).status == 202

    def follow(id, choice, method="POST"):
        path = "/signals/" + shop.links[id][choice].rpartition("/")[2]
        return ministack.http(api, method, path, b"confirm=yes" if method == "POST" else None, FORM).status

    with Stub(shop) as server:
        for name, value in {**ministack.env(), "SHOP_API": server.url}.items():
            monkeypatch.setenv(name, value)
        stack = deploy(TEXT).ok().json()
        api, ids = stack["apiId"], ["approved", "refused", "cancelled", "lost"]
        for id in ids:
            place(id)
        eventually(lambda: states() == dict.fromkeys(ids, "waiting"), 60)
        assert shop.links["lost"]["Approve"].startswith(f"{stack['apiUrl']}/signals/")
        assert project.run("status", "--json").ok().json()["runs"][0]["waiting"] == 4
        shown = project.run("runs", "show", "--id", "approved").ok().stdout
        assert 'signal approval with key "approved"' in shown and "reserve  1" in shown

        refusal = deploy(TEXT.replace("signal: approval", "signal: consent"))
        assert refusal.returncode == 1 and "4 waiting runs" in refusal.stderr
        assert "4 timers" in project.run("destroy", "--yes").stderr
        deploy(TEXT.replace(CHARGE, AUDIT + CHARGE).replace("timeout: 72h", "timeout: 6s")).ok()

        place("late")
        assert [follow("approved", "Approve", "GET"), follow("refused", "Refuse")] == [200, 200]
        assert [follow("approved", "Approve"), follow("approved", "Refuse")] == [200, 410]
        project.run("signal", "--signal", "approval", "--key", "lost", "--data", "true").ok()
        runs("cancel", "--id", "cancelled", "--yes")
        eventually(lambda: states() == dict.fromkeys(["refused", "lost", "late"], "failed"), 90)
        undone = ["reserve", "mail", "release"]
        assert shop.calls == {
            "approved": ["reserve", "mail", "audit", "charge", "ship"],
            "lost": ["reserve", "mail", "audit", "charge", "ship", "refund", "release"],
            **dict.fromkeys(["refused", "cancelled", "late"], undone),
        }

        shop.refuses.clear()
        runs("retry", "--id", "lost")
        eventually(lambda: "lost" not in states(), 60)
        assert shop.calls["lost"][7:] == ["reserve", "charge", "ship"]
        assert [len(shop.keys["lost", name]) for name in ("charge", "ship")] == [2, 1]
        project.run("dlq", "discard", "--yes").ok()
        assert states() == {}
        project.run("destroy", "--yes").ok()
