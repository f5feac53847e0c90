"""The sample, deployed: an operator finds the events that the CRM refused, and sends them again."""

import hmac
import json
import time

from tests.support.aws_stub import Stub
from tests.support.cli import cli
from tests.support.commands import command
from tests.support.environment import ROOT
from tests.support.waiting import eventually

SAMPLE = ROOT / "samples/webhook-intake"
SECRET = "marker-5f1c9e"
PADS = {"small": "", "large": "x" * 2_000_000, "other": ""}


def test_refused_events_are_listed_reported_and_redriven(ministack, monkeypatch):
    def report(*args):
        return command(*args, SAMPLE, "--json").ok().json()

    def listed():
        return {letter["body"]["id"]: letter for letter in report("dlq", "list")["deadLetters"]}

    def redrive(*flags):
        return command("dlq", "redrive", SAMPLE, *flags).ok()

    ministack.client("ssm").put_parameter(Name="/webhooks/secret", Value=SECRET, Type="SecureString")
    for name, value in ministack.env().items():
        monkeypatch.setenv(name, value)
    with Stub(lambda request: (400, {}, b"{}")) as crm:
        stack = (
            cli("deploy", SAMPLE, "--yes", "--json", env={**ministack.env(), "CRM_URL": crm.url}).ok().json()
        )
        for id, pad in PADS.items():
            text = json.dumps({"id": id, "sentAt": int(time.time()), "pad": pad}).encode()
            signature = hmac.new(SECRET.encode(), text, "sha256").hexdigest()
            headers = {
                "X-Signature": signature,
                "X-Request-Id": f"t-{id}",
                "Content-Type": "application/json",
            }
            assert ministack.http(stack["apiId"], "POST", "/events", text, headers).status == 202
        letters = eventually(lambda: len(found := listed()) == 3 and found, 90)
        for id, letter in letters.items():
            facts = {"block": "persist", "status": 400, "attempts": 1, "correlationID": f"t-{id}"}
            assert facts.items() <= letter.items() and letter["eventID"] and letter["time"]
        status = report("status")
        assert [(queue["subject"], queue["deadLetters"]) for queue in status["queues"]] == [("events", 3)]
        # The emulator has no metrics of queues, so the alarm can only be read.
        names = [alarm["name"] for alarm in status["alarms"] if alarm["kind"] == "dead-letters"]
        [alarm] = ministack.client("cloudwatch").describe_alarms(AlarmNames=names)["MetricAlarms"]
        sqs, count = ministack.client("sqs"), "ApproximateNumberOfMessages"
        watched = sqs.get_queue_url(QueueName=alarm["Dimensions"][0]["Value"])["QueueUrl"]
        assert sqs.get_queue_attributes(QueueUrl=watched, AttributeNames=[count])["Attributes"][count] == "3"
        assert (alarm["Threshold"], "OnCall" in alarm["AlarmActions"][0]) == (1, True)

        crm.answer = lambda request: (200, {}, b"{}")
        crm.requests.clear()
        rehearsal = redrive("--dry-run", "--filter", 'error.status == 400 && body.id != "other"').stdout
        assert [letter["eventID"] in rehearsal for letter in map(letters.get, PADS)] == [True, True, False]
        redrive("--id", letters["small"]["eventID"], "--id", letters["large"]["eventID"], "--rate", "10")
        eventually(lambda: len(crm.requests) == 2, 60)
    sent = [json.loads(request.body) for request in crm.requests]
    assert {body["id"]: len(body["pad"]) for body in sent} == {"small": 0, "large": 2_000_000}
    assert list(listed()) == ["other"]
