"""Routing slips and return addresses."""

import pytest

from tests.support.aws_calls import intercepting, refused
from tests.support.lambda_events import http_event
from tests.support.process_events import check_events
from tests.support.state_world import random_faults
from tests.support.waiting_flows import retry, service, until_attempt
from tests.support.waiting_flows import worlds as worlds


def stop(name, first="", more=""):
    sign = f"""{{type: set-payload, value: 'body + "{name}"'}}"""
    return f"- {{name: {name}, source: {{type: queue, settings: {{subject: {name}, {more}}}}}, process: [{first}{sign}]}}\n"


def route(settings, *stops):
    dispatch = f"""{{type: queue-dispatch, subject: '"a"', {settings}}}"""
    return service(dispatch) + "".join(stops)


@pytest.mark.parametrize("slip", ["""'["b", "a"]'""", "vars.route"])
def test_a_slip_is_followed_through_waits_and_ends_at_the_return_address(world, slip):
    parks = (
        "{type: aggregate, correlation: '1', completionSize: '1'}, {type: set-payload, value: 'body[0]'}, "
    )
    stops = (stop("a"), stop("b", f"{parks}{retry(until_attempt(2))}, "), stop("c"))
    app = world(route(f"""slip: {slip}, replyTo: '"c"'""", *stops))
    app.start("work", "", {"route": ["b", "a"], "slip": "vars cannot steer it"})
    app.settle()
    assert (app.inputs_of("c"), app.dead_letters()) == (["aba"], [])
    check_events(app.events())


@pytest.mark.parametrize(
    ("first", "reply"),
    [("", "abc"), ("{type: filter, condition: 'false'}, ", "a"), ("{type: fail}, ", None)],
    ids=["completed", "dropped", "failed"],
)
def test_a_waiting_sender_hears_from_where_the_slip_ended(world, first, reply):
    app = world(route("""slip: '["b", "c"]', awaitReply: true""", stop("a"), stop("b", first), stop("c")))
    run = app.start("work", "")
    assert (None if run.error else run.message.body) == reply
    assert len(app.runs_of("c")) == (reply == "abc")


def test_a_slip_that_cannot_go_on_is_kept_and_does_not_run(world):
    app = world(route("slip: vars.route", stop("a")))
    app.start("work", "", {"route": ["nowhere"]})
    app.settle()
    assert app.runs_of("a") == [] and 'goes on to "nowhere"' in app.dead_letters()[0].error
    assert "must be text" in app.start("work", "", {"route": [7]}).error.text


def test_a_slip_from_another_service_goes_where_the_source_allows(make):
    sender = route("""slip: '["b"]'""").replace("flows:", "queues: [{subject: a, service: far}]\nflows:")
    both = make(sender, "service: {name: far}\nflows:\n" + stop("a", more="forwardsTo: [b]") + stop("b"))
    both.run("work", "")
    both.settle()
    assert both.inputs_of("b") == ["a"]


def test_a_failed_forward_after_a_final_dedupe_does_not_end_the_route(world):
    once = "{type: dedupe, key: body, process: [{type: set-payload, value: body + 1}]}"
    last = f"- {{name: a, source: {{type: queue, settings: {{subject: a}}}}, process: [{once}]}}\n"
    app, faults = world(route("""replyTo: '"b"'""", last, stop("b"))), [refused]
    app.start("work", 1)

    def refuse_once(call, proceed):
        if call.operation == "SendMessage" and faults:
            raise faults.pop()(call)
        return proceed()

    with intercepting(refuse_once):
        app.settle()
    assert ([run.outcome for run in app.runs_of("a")], app.inputs_of("b")) == (["error", "ok"], [2])


@pytest.mark.parametrize("seed", range(2))
def test_with_faults_nothing_is_lost_between_a_durable_request_a_slip_and_a_batch(world, seed):
    dispatch = """{type: queue-dispatch, subject: '"a"', slip: '["b"]', replyTo: '"last"'}"""
    batches = "{type: queue, settings: {subject: last, batch: {size: 12, period: 30s}}}"
    last = f"- {{name: last, source: {batches}, process: [{{type: log, name: done, message: toJson(body)}}]}}"
    text = service(dispatch, "{type: http, settings: {path: /in, durable: true}}")
    app = world(text + stop("a", f"{retry(until_attempt(2))}, ") + stop("b") + last)
    for number in range(6):
        app.host(app.function("work")).call(http_event("POST", "/in", f'"{number}"'))
    with random_faults(seed, rate=0.1) as faults:
        app.settle()
    app.redrive()
    app.settle()
    assert faults and {body for batch in app.said("done") for body in batch} == {f"{n}ab" for n in range(6)}
    assert len({run.event_id for run in app.runs_of("b")}) == 6
