"""Schedules when the clocks change, on this machine and as Scheduler would fire their template."""

import json
from contextlib import closing
from datetime import UTC, datetime, timedelta
from itertools import pairwise, takewhile
from zoneinfo import ZoneInfo

import pytest

from flowless.aws.stack.template import render
from flowless.local.schedules import firings
from tests.language.test_schedule import scheduler_matches
from tests.support.cfn import cfn_lint
from tests.support.flows import write_service
from tests.support.queue_world import QueueWorld


def world_of(folder, schedule, zone):
    source = f'{{type: cron, settings: {{schedule: "{schedule}", timezone: {zone}}}}}'
    text = f"service: {{name: app}}\nflows: [{{name: f, source: {source}, process: [{{type: log}}]}}]"
    return closing(QueueWorld(write_service(folder, text), frozen=True))


def schedules_in(template):
    found = [each for each in template["Resources"].values() if each["Type"] == "AWS::Scheduler::Schedule"]
    return [each["Properties"] for each in found if each["Properties"]["Name"].startswith("app-dev-f-")]


def deployed(world, start, hours):
    """The minutes in which the flow runs. Scheduler never sees a skipped time, and takes a repeated one once."""
    schedules, ran = schedules_in(render(world.services[0])), []
    for time in (start + timedelta(minutes=n) for n in range(hours * 60)):
        for schedule in schedules:
            wall = time.astimezone(ZoneInfo(schedule["ScheduleExpressionTimezone"]))
            if not wall.fold and scheduler_matches(schedule["ScheduleExpression"], wall):
                event = schedule["Target"]["Input"].replace(
                    "<aws.scheduler.scheduled-time>", time.isoformat()
                )
                world.runs.clear()
                world.host(world.function("f")).call(json.loads(event))
                world.settle()
                ran += [time] * len(world.runs)
    return ran


def ticks(folder, schedule, zone, start, hours):
    """Those on this machine, which must be the deployed ones too."""
    start = datetime.fromisoformat(start)
    with world_of(folder, schedule, zone) as world:
        times = (
            datetime.fromtimestamp(at, UTC) for at in firings(world.function("f"), start.timestamp() - 1)
        )
        local = list(takewhile(lambda time: time < start + timedelta(hours=hours), times))
        assert deployed(world, start, hours) == [time.replace(second=0) for time in local]
    return local


@pytest.mark.parametrize(
    ("schedule", "zone", "start", "minutes"),
    [
        ("0 */15 * * * *", "Europe/Dublin", "2027-10-30T23:00Z", 15),
        ("0 */15 * * * *", "Europe/Dublin", "2027-03-27T23:00Z", 15),
        ("0 */30 * * * SUN", "Europe/Dublin", "2027-10-30T23:00Z", 30),
        ("0 */30 0-6 * * *", "America/New_York", "2027-11-07T04:00Z", 30),
        ("0 */30 0-6 * * *", "America/New_York", "2027-03-14T05:00Z", 30),
        ("20 10 0-6 * * *", "Europe/Berlin", "2041-10-26T23:00Z", 60),
        ("0 10 * * * *", "Australia/Adelaide", "2027-04-03T14:00Z", 60),
        ("0 */30 * * * SAT,SUN", "America/Santiago", "2027-04-04T01:00Z", 30),
        ("0 */30 0-6 * * *", "Australia/Lord_Howe", "2027-04-03T13:00Z", 30),
        ("0 10 * * * *", "Asia/Kathmandu", "2027-04-03T13:00Z", 60),
    ],
)
def test_a_poll_keeps_its_interval(tmp_path, schedule, zone, start, minutes):
    times = ticks(tmp_path, schedule, zone, start, 5)
    assert {later - earlier for earlier, later in pairwise(times)} == {timedelta(minutes=minutes)}
    assert len(times) == 5 * 60 // minutes
    assert {time.astimezone(ZoneInfo(zone)).minute % minutes for time in times} <= {0, 10}


@pytest.mark.parametrize(
    ("schedule", "start", "expected"),
    [
        ("0 30 2 * * *", "2027-10-30T00:00Z", ["30 00:30", "31 00:30", "01 01:30"]),
        ("0 30 2 * * *", "2027-03-27T00:00Z", ["27 01:30", "28 01:30", "29 00:30"]),
        ("0 30 2 * * MON", "2027-03-27T00:00Z", ["29 00:30"]),
        ("0 0 2,3 * * SUN", "2027-10-30T00:00Z", ["31 00:00", "31 02:00"]),
        ("0 0 2,3 * * SUN", "2027-03-27T00:00Z", ["28 01:00"]),
    ],
)
def test_a_job_runs_once_each_night(tmp_path, schedule, start, expected):
    assert [f"{time:%d %H:%M}" for time in ticks(tmp_path, schedule, "Europe/Berlin", start, 60)] == expected


def test_only_a_schedule_that_a_change_affects_gets_a_second_one(tmp_path):
    templates = {}
    for schedule in ("0 */15 * * * *", "0 0 9 * * *", "0 30 2 * * *"):
        with world_of(tmp_path, schedule, "Europe/Berlin") as world:
            templates[schedule] = render(world.services[0])
    assert [len(schedules_in(each)) for each in templates.values()] == [1, 1, 2]
    assert cfn_lint([templates["0 30 2 * * *"]]) == []
