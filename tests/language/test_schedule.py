"""Schedules: what is refused, what Scheduler is told, and when they fire on this machine."""

import itertools
import random
import re
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
from cronsim import CronSim

from flowless.compiler.needs.schedules import ScheduleNeeds
from flowless.language.schedule import read_schedule
from flowless.local.schedules import firings


def fired(text, after, count, deployed=None):
    function = SimpleNamespace(needs=SimpleNamespace(schedules=ScheduleNeeds(read_schedule(text))))
    times = itertools.islice(firings(function, datetime.fromisoformat(after).timestamp(), deployed), count)
    return [datetime.fromtimestamp(time, UTC) for time in times]


@pytest.mark.parametrize(
    ("text", "expression"),
    [
        ("0 * * * * *", "cron(* * * * ? *)"),
        ("0 30 6 * * 0", "cron(30 6 ? * SUN *)"),
        ("0 30 6 ? * 0-2,6", "cron(30 6 ? * SUN-TUE,SAT *)"),
        (" 0\t15 06  * * mon-Fri\n", "cron(15 6 ? * MON-FRI *)"),
        ("0 0 0 * * */3", "cron(0 0 ? * SUN,WED,SAT *)"),
        ("0 */20 20/2 1,15 1-3 ?", "cron(0,20,40 20,22 1,15 JAN-MAR ? *)"),
        ("0 0 0 1-31 * MON", "cron(0 0 * * ? *)"),
        ("0 0 0 29 2 *", "cron(0 0 29 FEB ? *)"),
        ("*/5 0 9 * * *", "cron(0 9 * * ? *)"),
        ("@weekly", "cron(0 0 ? * SUN *)"),
        ("@hourly", "cron(0 * * * ? *)"),
        ("CRON_TZ=Asia/Tokyo @yearly", "cron(0 0 1 JAN ? *)"),
        ("@every 1m", "rate(1 minute)"),
        ("@every 1h30m", "rate(90 minutes)"),
        ("@every 48h", "rate(2 days)"),
        ("@every 90s", "cron(* * * * ? *)"),
    ],
)
def test_translation(text, expression):
    assert read_schedule(text).expression == expression


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("30 6 * * 0", 'did you mean "0 30 6 * * 0"'),
        ("", "it has 0 fields"),
        ("0 0 0 1 * MON", "cannot express"),
        ("0 0 0 */2 * MON", "cannot express"),
        ("0 0 0 30 2 *", "never fires"),
        ("0 0 0 * * 7", "must be 0 to 6, or SUN to SAT"),
        ("0 0 0 * * FRI-MON", "FRI-SAT,SUN-MON"),
        ("0 0 0 L * *", 'day of month "L"'),
        ("0 */0 * * * *", "above 0"),
        ("0 ٣ * * * *", "must be 0 to 59"),
        ("@dayly", 'did you mean "@daily"'),
        ("@every 5", "with a unit"),
        ("@every 0s", "above zero"),
        ("CRON_TZ=berlin @daily", 'did you mean "Europe/Berlin"'),
        ("TZ=../../etc @daily", "unknown time zone"),
    ],
)
def test_refusals(text, reason):
    with pytest.raises(ValueError, match=re.escape(reason)):
        read_schedule(text)


def test_periods():
    assert [f"{time:%M:%S}" for time in fired("@every 5m", "2027-01-01T00:01:07Z", 2)] == ["06:07", "11:07"]
    assert [f"{time:%M:%S}" for time in fired("@every 5m", "2027-01-01T00:01:07Z", 2, 3)] == [
        "05:03",
        "10:03",
    ]
    assert [f"{time:%M:%S}" for time in fired("@every 45s", "2027-01-01T00:00:01Z", 2)] == ["00:45", "01:30"]


def scheduler_matches(expression, time):
    """Scheduler's dialect, read from its manual: no seconds, Sunday is 1, and one day field is `?`."""
    minute, hour, day, month, weekday, year = expression.removeprefix("cron(").removesuffix(")").split()
    assert year == "*" and [day, weekday].count("?") == 1
    months = ["JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC"]
    weekdays = ["SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"]
    numbers = {name: number for names in (months, weekdays) for number, name in enumerate(names, 1)}

    def holds(field, value):
        spans = [[numbers.get(end) or int(end) for end in term.split("-")] for term in field.split(",")]
        return any(span[0] <= value <= span[-1] for span in spans)

    values = (time.minute, time.hour, time.day, time.month, time.isoweekday() % 7 + 1)
    fields = (minute, hour, day, month, weekday)
    return all(field in "*?" or holds(field, value) for field, value in zip(fields, values, strict=True))


def random_field(chance, first, last):
    def term():
        low, high = sorted(chance.randint(first, last) for _ in range(2))
        return chance.choice([f"{low}", f"{low}-{high}", f"{low}-{high}/{chance.randint(1, 4)}"])

    return chance.choice(["*", f"*/{chance.randint(2, 7)}", term(), f"{term()},{term()}"])


@pytest.mark.slow
def test_the_written_the_local_and_the_deployed_schedule_fire_alike():
    chance, start = random.Random(7), datetime(2027, 12, 20, tzinfo=UTC)
    for _ in range(150):
        fields = [random_field(chance, *span) for span in ((0, 59), (0, 23), (1, 28), (1, 12), (0, 6))]
        fields[chance.choice([2, 4])] = "*"
        text = f"0 {' '.join(fields)}"
        local = fired(text, start.isoformat(), 25)
        assert local == list(itertools.islice(CronSim(text, start), 25)), text
        shifts = [
            timedelta(0),
            timedelta(minutes=1),
            timedelta(hours=1),
            timedelta(days=1),
            timedelta(days=31),
        ]
        for time in (time + shift for time in local for shift in shifts):
            is_due = next(CronSim(text, time - timedelta(seconds=1))) == time
            assert scheduler_matches(read_schedule(text).expression, time) == is_due, (text, time)
