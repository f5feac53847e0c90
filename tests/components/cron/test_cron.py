import json
from functools import partial

import pytest

from flowless.local.host import LocalContext
from flowless.runtime.errors import FlowError
from flowless.runtime.ticks import SCHEDULER_INPUT, single_tick
from tests.support.aws_calls import intercepting
from tests.support.flows import problems_of, write_service
from tests.support.queue_world import Crash
from tests.support.state_world import StateWorld, fault_at, misbehave


def cron(settings, process="{type: log, name: out, message: '[body, vars, correlationID]'}"):
    return f"flows: [{{name: f, source: {{type: cron, settings: {{{settings}}}}}, process: [{process}]}}]"


def fire(world, time="2027-01-04T06:30:00Z"):
    world.host(world.function("f")).call({**SCHEDULER_INPUT, "time": time})


def test_the_payload_sees_the_time_and_the_settings(tmp_path):
    world = StateWorld(
        tmp_path, cron("schedule: '@daily', correlationID: c, payload: '[int(now), settings.schedule]'")
    )
    fire(world)
    assert world.said("out") == [[[int(world.clock.time()), "@daily"], {}, "c"]]


def test_a_tick_runs_once_and_is_known_by_its_scheduled_time_or_else_by_the_minute(tmp_path):
    world = StateWorld(tmp_path, cron("schedule: '@daily'"))
    unread, runs = SCHEDULER_INPUT["time"], []
    for time in ("2027-01-04T00:00:00Z", "2027-01-04T00:00:00Z", "2027-01-05T00:00:00Z", unread, unread):
        fire(world, time)
        runs.append(len(world.runs))
    world.clock.advance(60)
    world.host(world.function("f")).call({})
    assert runs == [1, 1, 2, 3, 3] and len({run.event_id for run in world.runs}) == 4
    assert len(world.logged("tick dropped")) == 2


def test_after_a_crash_lambdas_own_retry_runs_at_once_and_a_copy_is_kept_waiting(tmp_path):
    world = StateWorld(tmp_path, cron("schedule: '@daily'"))
    host, tick = world.host(world.function("f")), {**SCHEDULER_INPUT, "time": "2027-01-04T06:30:00Z"}
    first = LocalContext(host, 300)
    with fault_at(0, "crash after"), pytest.raises(Crash):
        host.handle(tick, first)
    with pytest.raises(FlowError, match="still running"):
        host.call(tick)
    host.handle(tick, first)
    host.call(tick)
    assert len(world.runs) == 1


def test_a_tick_runs_although_the_table_is_out_of_reach(tmp_path):
    world = StateWorld(tmp_path, cron("schedule: '@daily'"))
    with intercepting(partial(misbehave, "refused")):
        fire(world)
    assert len(world.runs) == 1 and world.logged("tick not recorded")


def test_a_tick_whose_payload_fails_is_kept(tmp_path):
    world, sent = StateWorld(tmp_path, cron("schedule: '@daily', payload: settings.nothing")), []
    world.host(world.function("f")).local = False
    with intercepting(lambda call, proceed: sent.append(call.params) if call.service == "sqs" else proceed()):
        fire(world)
    assert world.runs == [] and "nothing" in world.logged("the tick's payload failed")[0]["error"]
    assert ["failed-ticks" in letter["QueueUrl"] for letter in sent] == [True]

    world.redeploy(cron("schedule: '15 * * * * *', payload: settings.nothing"))
    fire(world)
    world.settle()
    assert ["nothing" in letter.error for letter in world.dead_letters()] == [True]


def test_lambda_is_asked_to_retry_only_what_may_pass(tmp_path):
    failing = "{type: if, condition: 'int(now) % 2 == 0', then: [{type: fail}], else: [{type: fail, kind: intermittent}]}"
    world = StateWorld(tmp_path, cron("schedule: '@daily'", failing))
    world.host(world.function("f")).local = False
    sent = []
    world.clock.advance(int(world.clock.time()) % 2)
    with intercepting(lambda call, proceed: sent.append(call.params) if call.service == "sqs" else proceed()):
        fire(world)
        world.clock.advance(1)
        with pytest.raises(FlowError):
            fire(world)
    (letter,) = sent
    assert "failed-ticks" in letter["QueueUrl"]
    assert json.loads(letter["MessageBody"])["requestPayload"]["time"] == "2027-01-04T06:30:00Z"


@pytest.mark.parametrize(
    ("schedule", "seconds"),
    [
        ("*/20 * * * * *", [0, 20, 40, 60, 80, 100]),
        ("15 * * * * *", [15, 75]),
        ("@every 45s", [0, 45, 90]),
        ("@every 90s", [0, 90]),
    ],
)
def test_seconds_become_delayed_messages_that_run_once(tmp_path, schedule, seconds):
    world = StateWorld(tmp_path, cron(f"schedule: '{schedule}'"))
    began = world.clock.time()
    for minute in range(2):
        world.clock.advance(began + 60 * minute - world.clock.time())
        for _ in range(2):
            fire(world, f"2027-01-04T06:3{minute}:00Z")
        world.settle()
    assert [round(time - began) for time in world.times_of("f")] == seconds
    assert len({run.event_id for run in world.runs}) == len(seconds)


def test_a_local_tick_is_one_run(tmp_path):
    world = StateWorld(tmp_path, cron("schedule: '* * * * * *'"))
    world.host(world.function("f")).call(single_tick(world.clock.time()))
    world.settle()
    assert len(world.runs) == 1


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ("schedule: '0 0 0 1 * MON'", '1:61: cron schedule "0 0 0 1 * MON": it restricts both'),
        ("schedule: '@daily', timezone: Mars", '1:81: cron timezone "Mars": unknown time zone'),
        ("schedule: 'CRON_TZ=UTC @daily', timezone: Asia/Tokyo", "keep one of them"),
        ("schedule: '@daily', payload: body", "body"),
    ],
)
def test_mistakes_are_located(tmp_path, settings, problem):
    (found,) = problems_of(write_service(tmp_path, cron(settings)))
    assert problem in found
