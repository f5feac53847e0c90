"""The functions for times, amounts and hashes."""

import random
import re
import time
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal
from email.utils import format_datetime
from types import SimpleNamespace

import pytest

from flowless import EvaluationError, ExpressionError, compile_expression
from flowless.runtime.values import from_json, to_json
from tests.cel.generated import run


def result(source, body=None):
    return run(source, SimpleNamespace(body=body))


@pytest.fixture
def far_from_utc(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "JST-9")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize(
    ("text", "expected"),
    {
        "20270301T100000-0800": "2027-03-01T18:00:00Z",
        "2027-03-01 10:00:00.123456789 +05:30": "2027-03-01T04:30:00.123456789Z",
        "2027-03-01t10:00:00,5z": "2027-03-01T10:00:00.5Z",
        "2027-03-01T10:30,5": "2027-03-01T10:30:30Z",
        "2027-03-01T10.25+01": "2027-03-01T09:15:00Z",
        "2027-03-01T10:00−03:00": "2027-03-01T13:00:00Z",
        "2027-02-28T24:00": "2027-03-01T00:00:00Z",
        "2016-12-31T23:59:60Z": "2017-01-01T00:00:00Z",
        " 2027-03-01 10:00:00 UTC\r\n": "2027-03-01T10:00:00Z",
        "2027-060": "2027-03-01T00:00:00Z",
        "2027060T10": "2027-03-01T10:00:00Z",
        "2027-W09-2": "2027-03-02T00:00:00Z",
        "2027W09": "2027-03-01T00:00:00Z",
        "2027-03": "2027-03-01T00:00:00Z",
        "2027": "2027-01-01T00:00:00Z",
        "1 Mar 2027 10:00 PST": "2027-03-01T18:00:00Z",
        "Mon, 1 Mar 2027 10:00:00 +0100 (CET)": "2027-03-01T09:00:00Z",
        "Mon, 1 Mar 2027 10:00:00 -0000": "2027-03-01T10:00:00Z",
    }.items(),
)
def test_a_standard_time_is_read(text, expected, far_from_utc):
    assert result("parseTime(body)", text) == expected


@pytest.mark.parametrize(
    "text",
    ["", "01/03/2027", "2027-02-30", "2027-366", "2027-03-01T24:01", "1803895200", "1 Mar 2027 10:00 CET"],
)
def test_a_time_is_never_guessed(text):
    with pytest.raises(EvaluationError, match=f'parseTime\\(\\): "{text}" is'):
        result("parseTime(body)", text)


def test_times_agree_with_pythons_and_make_the_round_trip(far_from_utc):
    rng = random.Random(3)
    read = compile_expression("parseTime(body)")
    again = compile_expression("parseTime(formatTime(body[0], body[1], body[2]), body[1], body[2])")
    layouts = ["%FT%T.%3f%:z", "%s", "%e %b %Y %-I:%M:%S %p %z", "%G-W%V-%u %T%z", "%Y年%j日 %R:%S %z"]
    for _ in range(300):
        zone = timezone(timedelta(minutes=rng.randrange(-720, 840, 15)))
        moment = datetime.fromtimestamp(rng.randrange(10**8, 2**32), zone)
        assert read({"body": moment.isoformat()}) == read({"body": format_datetime(moment)}) == moment
        named = rng.choice(["Europe/Berlin", "America/St_Johns", "+05:45"])
        assert again({"body": [moment.isoformat(), rng.choice(layouts), named]}) == moment.astimezone(UTC)


@pytest.mark.parametrize(
    ("source", "expected"),
    {
        "parseTime('31.10.2027 02:30', '%d.%m.%Y %R', 'Europe/Berlin')": "2027-10-31T00:30:00Z",
        "parseTime('28.03.2027 02:30', '%d.%m.%Y %R', 'Europe/Berlin')": "2027-03-28T01:30:00Z",
        "parseTime('2027-03-01 10:00 GMT', '%F %R %Z', 'Asia/Tokyo')": "2027-03-01T10:00:00Z",
        "parseTime('1/3/27', '%d/%m/%y')": "2027-03-01T00:00:00Z",
        "formatTime(timestamp(0), '%s %%s %Z', 'Europe/Berlin')": "0 %s CET",
        "formatTime('0099-01-02T00:00:00.999999Z', '%Y %e %3f')": "0099  2 999",
        "hexEncode(sha256('abc'))": "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad",
        # RFC 4231, case 2.
        "hexEncode(hmacSha512('Jefe', 'what do ya want for nothing?')).substring(0, 16)": "164b7a7bfcf819e2",
        "[sum([]), sum([1, 2u, 0.5]), sum([1.5, 1.5]) / 2]": [0, 3.5, 1.5],
    }.items(),
)
def test_a_function_gives_its_result(source, expected, far_from_utc):
    assert result(source) == expected


@pytest.mark.parametrize(
    ("source", "message"),
    {
        "formatTime(now, 'yyyy-MM-dd')": "has no directive",
        "formatTime(now, '%Q')": 'unknown directive "%Q"',
        "formatTime(now, '%F', 'Berlin')": "unknown time zone",
        "parseTime(body, '%F %H:%M %p')": "needs both %I and %p",
        "parseTime(body, '%d %b')": "a day but no year",
        "parseTime(body, '%j')": "a day but no year",
        "parseTime(body, '%d/%M/%Y')": "a day but no month",
        "parseTime(body, '%d %b %Y %H:%m')": "the minute is %M",
        "parseTime(body, '%Y-%W')": "a week but no day",
        "parseTime(body, '%Y-%M-%d %H:%M')": "the month is %m",
        "parseNumber(body, 'de')": "the decimal mark is",
    }.items(),
)
def test_a_mistake_is_found_before_the_run(source, message):
    with pytest.raises(ExpressionError, match=re.escape(message)):
        compile_expression(source)


def test_only_a_leap_year_has_a_day_366():
    read = compile_expression("string(parseTime(body, '%Y-%j'))")
    assert read({"body": "2028-366"}) == "2028-12-31T00:00:00Z"
    with pytest.raises(EvaluationError, match="is no time"):
        read({"body": "2027-366"})


def test_the_machines_own_zone_name_is_not_read_as_utc(far_from_utc):
    with pytest.raises(EvaluationError, match="only UTC and GMT"):
        result("parseTime(body, '%F %R %Z')", "2027-03-01 10:00 JST")


@pytest.mark.parametrize(
    ("text", "mark", "expected"),
    [
        ("1\u202f234\u202f567,89", ",", "1234567.89"),
        ("1’234.50", ".", "1234.5"),
        ("12,34,567.00", ".", "1234567"),
        ("1.234,5-", ",", "-1234.5"),
        (" +,5 ", ",", "0.5"),
        ("007", ".", "7"),
        ("1,5E+03", ",", "1500"),
        ("١٢٣.٥", ".", "123.5"),
        ("12.345.678.901,123456789", ",", "12345678901.123456789"),
        (2.5, ",", "2.5"),
    ],
)
def test_a_number_is_read_as_people_write_it(text, mark, expected):
    assert to_json(result("parseNumber(body[0], body[1])", [text, mark])) == expected


@pytest.mark.parametrize("text", ["", "-", ",", "1.5", "0.125", "1.234.56", "1,234.5", "5 €", "--1", "1e999"])
def test_a_number_is_never_guessed(text):
    with pytest.raises(EvaluationError, match="parseNumber"):
        result("parseNumber(body, ',')", text)


def test_amounts_add_up_as_decimals_do():
    rng = random.Random(5)
    for _ in range(100):
        amounts = [
            Decimal(rng.randrange(-(10**18), 10**18) // 10 ** rng.randrange(18)) / 100 for _ in range(9)
        ]
        body = from_json(f"[{','.join(map(str, amounts))}]")
        assert Decimal(to_json(result("sum(body)", body))) == sum(amounts)


@pytest.mark.parametrize("item", ["2", True, None])
def test_only_numbers_are_added(item):
    with pytest.raises(EvaluationError, match=r"each item of sum\(\) must be"):
        result("sum(body)", [1, item])
