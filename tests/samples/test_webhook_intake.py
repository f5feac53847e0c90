"""What the sample's own suite cannot show: real calls to a CRM, rival requests and faults of AWS."""

import hmac
import itertools
import json
from email.utils import formatdate

import pytest

from flowless.aws.stack.alarms import alarm_id
from flowless.aws.stack.template import render
from flowless.compiler.compile import compile_service
from tests.support.aws_stub import HANG_UP, Stub
from tests.support.environment import ROOT
from tests.support.lambda_events import http_event
from tests.support.process_events import check_events
from tests.support.queue_world import Crash
from tests.support.state_world import StateWorld, fault_at, interleave

SAMPLE = ROOT / "samples/webhook-intake"
SECRET = "marker-5f1c9e"
OK = (200, {}, b"{}")


@pytest.fixture
def crm():
    with Stub(lambda request: OK) as stub:
        yield stub


@pytest.fixture
def app(crm, tmp_path, monkeypatch):
    monkeypatch.setenv("SECRET", SECRET)
    monkeypatch.setenv("CRM_URL", crm.url)
    world = StateWorld(tmp_path, (SAMPLE / "webhooks.yaml").read_text())
    assert world.aws
    yield world
    world.close()


def post(app, id, **more):
    """As bytes, which API Gateway hands over in base64."""
    text = json.dumps({"id": id, "sentAt": int(app.clock.time()), **more}, ensure_ascii=False).encode()
    headers = {"X-Signature": hmac.new(SECRET.encode(), text, "sha256").hexdigest(), "X-Request-Id": "t-1"}
    return app.host(app.function("intake")).call(http_event("POST", "/events", text, headers=headers))[
        "statusCode"
    ]


def keys(crm):
    return [
        {name.lower(): value for name, value in each.headers.items()}["idempotency-key"]
        for each in crm.requests
    ]


def test_twenty_simultaneous_copies_queue_one_message(app, crm):
    statuses = interleave(1, *[lambda: post(app, "evt", payer="Zoë")] * 20)
    assert (set(statuses), post(app, "evt"), len(app.sent), crm.requests) == ({202, 503}, 202, 1, [])
    app.settle()
    assert keys(crm) == ["evt"]


@pytest.mark.parametrize("fault", ["crash before", "crash after", "refused", "answer lost"])
def test_a_fault_at_any_call_loses_no_event_that_is_sent_until_it_is_accepted(app, crm, fault):
    for position in itertools.count():
        with fault_at(position, fault) as calls:
            try:
                status = post(app, f"evt-{position}")
            except (Crash, RuntimeError):
                status = 503
        # A claim that could not be settled lasts as long as its request could have.
        app.clock.advance(31)
        assert status == 202 or (status, post(app, f"evt-{position}")) == (503, 202)
        if len(calls) <= position:
            break
    app.settle()
    assert position > 2 and sorted(keys(crm)) == [f"evt-{n}" for n in range(position + 1)]


def test_retry_after_may_be_a_date(app, crm):
    later = int(app.clock.time()) + 120
    crm.answer = lambda _: (
        OK if crm.requests[1:] else (429, {"Retry-After": formatdate(later, usegmt=True)}, b"")
    )
    post(app, "evt")
    app.settle()
    assert [run.outcome for run in app.runs_of("deliver")] == ["deferred", "ok"]
    assert later - 1 <= app.times_of("deliver")[1] < later + 3


def test_one_bad_event_of_ten_is_called_eight_times_and_the_others_once(app, crm):
    faults = itertools.cycle([HANG_UP, (503, {}, b"")])
    crm.answer = lambda request: next(faults) if b"evt-4" in request.body else OK
    for number in range(10):
        post(app, f"evt-{number}")
    app.settle()
    assert sorted(keys(crm)) == sorted([f"evt-{n}" for n in range(10)] + ["evt-4"] * 7)
    [letter] = app.dead_letters()
    assert (letter.body["id"], letter.block, letter.status, letter.attempts) == ("evt-4", "persist", 503, 8)
    check_events(app.events(), forbid=[SECRET])
    template = render(compile_service(SAMPLE, purpose="build"))
    assert SECRET not in "".join(app.lines) + json.dumps(template)
    assert alarm_id("events", "dead-letters") in template["Resources"]


@pytest.mark.slow
def test_a_large_event_that_is_redriven_on_day_13_has_its_body_and_all_its_attempts(app, crm):
    crm.answer = lambda _: (503, {}, b"")
    post(app, "evt", pad="x" * 2_000_000)
    app.settle()
    app.clock.advance(13 * 86400)
    crm.answer = lambda _: OK if len(crm.requests) == 16 else (503, {}, b"")
    app.redrive()
    app.settle()
    assert (len(json.loads(crm.requests[-1].body)["pad"]), len(crm.requests)) == (2_000_000, 16)
    assert (app.dead_letters(), app.runs[-1].correlation_id) == ([], "t-1")
