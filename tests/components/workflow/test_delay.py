import pytest

from flowless.runtime.queues.limits import DAY
from tests.support.aws_calls import recording
from tests.support.flows import problems_of, write_service
from tests.support.process_events import check_events
from tests.support.waiting_flows import AFTER, BEFORE, gaps, outcomes, service
from tests.support.waiting_flows import worlds as worlds
from tests.support.workflows import listed, runs_of

SINK = "- {name: sink, source: {type: queue, settings: {subject: sink}}, process: [" + AFTER + "]}\n"


@pytest.mark.parametrize("seconds", [6, 900, 901, 365 * DAY])
def test_a_delay_costs_the_same_few_calls_however_long(world, seconds):
    app = world(service(f"{BEFORE}, {{type: delay, for: {seconds}s}}, {AFTER}"), 1)
    with recording() as calls:
        app.settle()
    assert (outcomes(app), app.said("before"), app.said("after")) == (["parked", "ok"], ["before"], [[1, {}]])
    assert seconds <= gaps(app)[0] <= seconds + 1
    assert len(calls) <= 16
    assert ("scheduler" in {call.service for call in calls}) == (seconds > 900)
    assert app.items("run#") == []
    check_events(app.events())


@pytest.mark.parametrize(
    ("setting", "ends"), [("for: 2s", ["ok"]), ("until: \"'2001-01-01T00:00:00Z'\"", ["ok"])]
)
def test_a_short_delay_or_a_past_time_stores_nothing(world, setting, ends):
    app = world(service(f"{{type: delay, {setting}}}, {AFTER}"), 1)
    app.settle()
    assert outcomes(app) == ends


def test_each_element_of_a_loop_waits_until_its_own_time(world):
    body = "{type: delay, until: now + duration(vars.item)}, {type: log, name: at, message: string(int(now))}"
    app = world(service(f"{{type: foreach, items: body, body: [{body}]}}"), ["1h", "48h", "1h"])
    start = app.clock.time()
    app.settle()
    assert [round((at - start) / 3600) for at in app.said("at")] == [1, 49, 50]


@pytest.mark.parametrize(
    ("until", "error"), [("'\"soon\"'", "must be a timestamp"), ("'1e13'", "366 days ahead")]
)
def test_a_wrong_time_is_explained(world, until, error):
    assert error in world(service(f"{{type: delay, until: {until}}}")).start("work").error.text


def test_a_large_message_waits_in_the_bucket_and_leaves_nothing(world):
    app = world(service(f"{{type: delay, for: 2000h}}, {AFTER}"), "x" * 1_200_000)
    app.settle(60)
    assert len(app.objects("waiting/runs/")) == 1
    app.settle()
    assert (len(app.said("after")[0][0]), app.objects("waiting/")) == (1_200_000, [])


def test_a_cancelled_delay_ends_at_once_and_its_timer_goes(world):
    app = world(service(f"{{type: delay, for: 48h}}, {AFTER}"), 1)
    app.settle(60)
    (run,) = listed(app)
    assert (run["state"], run["until"]) == ("waiting", pytest.approx(app.clock.time() + 2 * DAY, abs=1))
    runs_of(app).cancel(runs_of(app).find_one(run["id"]))
    app.settle(60)
    assert (outcomes(app), listed(app), app.is_empty()) == (["parked", "drop"], [], True)


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (service("{type: delay}"), 'either "for" or "until"'),
        (service("{type: delay, for: 9000h}"), '"for"'),
        (service("{type: fork, branches: [[{type: delay, for: 1h}]]}"), "could not go on inside"),
        (service(AFTER, more="error: [{type: delay, for: 1h}]"), "could not go on inside the error chain"),
        (
            service("{type: delay, for: 1h}", "{type: queue, settings: {subject: w, batch: {size: 5}}}"),
            "batches",
        ),
        (
            service("{type: queue-dispatch, subject: '\"sink\"', delay: 1m, awaitReply: true}") + SINK,
            "replyTo",
        ),
    ],
)
def test_a_delay_that_cannot_work_is_refused(tmp_path, text, problem):
    assert problem in str(problems_of(write_service(tmp_path, text)))


@pytest.mark.parametrize(
    ("seconds", "fifo", "size"),
    [(60, False, 1), (60, True, 1), (90 * DAY, False, 1), (90 * DAY, True, 1_200_000)],
)
def test_a_delayed_dispatch_arrives_late_and_holds_up_nothing(world, seconds, fifo, size):
    group, top = ("groupId: '\"g\"'", "queues: [{subject: sink, fifo: true}]") if fifo else ("", "")
    dispatch = f"{{type: queue-dispatch, subject: '\"sink\"', delay: {seconds}s, {group}}}"
    app = world(service(f"{dispatch}, {BEFORE}", top=top) + SINK, "x" * size)
    app.settle(seconds - 2)
    assert (app.said("before"), app.said("after")) == (["before"], [])
    app.settle()
    assert app.said("after") == [["x" * size, {}]]
    assert app.times_of("sink")[0] - app.times_of("work")[0] == pytest.approx(seconds, abs=1.1)
    assert app.items("dispatch#") + app.objects("waiting/") == []
