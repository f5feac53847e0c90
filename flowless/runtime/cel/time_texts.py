"""Times as other systems write them: ISO 8601, RFC 2822, and `strftime`'s layouts."""

from __future__ import annotations

import re
from datetime import UTC, date, datetime, timedelta, tzinfo
from functools import lru_cache
from time import strptime

from flowless.runtime.cel.dates import EPOCH, to_datetime
from flowless.runtime.cel.kinds import brief
from flowless.runtime.cel.times import Timestamp
from flowless.runtime.errors import EvaluationError
from flowless.runtime.scalars import SECOND

# `datetime.fromisoformat` lacks ordinal dates and 24:00, and misreads a fraction of a minute.
_ISO_8601 = re.compile(
    r"""(?P<year>\d{4})
    (?: -?(?P<month>\d\d)-?(?P<day>\d\d) | -?(?P<week>W\d\d(?:-?\d)?) | -?(?P<ordinal>\d{3})
        | -(?P<only_month>\d\d)$ | $ )
    (?: [T ](?P<hour>\d\d) (?: :?(?P<minute>[0-5]\d) (?: :?(?P<second>[0-5]\d|60) )? )?
        (?: [.,](?P<fraction>\d+) )?
        [ ]? (?: Z | UTC | GMT
            | (?P<sign>[-+−])(?P<zone_hours>[01]\d|2[0-3]) (?: :?(?P<zone_minutes>[0-5]\d) )? )? )?""",
    re.ASCII | re.IGNORECASE | re.VERBOSE,
)
# The standard library takes a zone that it does not know, such as CET, for UTC.
_RFC_2822 = (
    r"(?ai)(?:[a-z]{3},\s*)?\d\d?\s+[a-z]{3}\s+(?:\d\d|[1-9]\d{3})\s+\d\d?:\d\d(?::\d\d)?"
    r"(?:\s+(?:[-+]\d\d[0-5]\d|UTC?|GMT|Z|[ECMP][SD]T))?(?:\s*\([^()]*\))?"
)
_DIRECTIVE = re.compile(r"%(?:-[dmHIMSj]|:z|3f|.?)", re.DOTALL)
_SHORTHANDS = {"%F": "%Y-%m-%d", "%T": "%H:%M:%S", "%R": "%H:%M", "%D": "%m/%d/%y"}
_PORTABLE = {f"%{letter}" for letter in "aAbBdfGHIjmMpSuUVwWyYzZ%"}
_OWN = {"%e": "%d", "%3f": "%f", "%:z": "%z", "%s": "%s", **{f"%-{each}": f"%{each}" for each in "dmHIMSj"}}
"""Those that differ between systems, with what reads each."""


def parse_time(text: str) -> Timestamp:
    trimmed = text.strip()
    try:
        if match := _ISO_8601.fullmatch(trimmed):
            return _from_iso(match)
        if re.fullmatch(_RFC_2822, trimmed):
            from email.utils import parsedate_to_datetime

            return _from_datetime(parsedate_to_datetime(trimmed), UTC)
    except (ValueError, OverflowError) as error:
        raise EvaluationError(f'parseTime(): "{brief(text)}" is no time: {error}') from None
    raise EvaluationError(
        f'parseTime(): "{brief(text)}" is neither ISO 8601 nor RFC 2822; give a layout, as in "%d/%m/%Y"'
    )


def _from_iso(match: re.Match[str]) -> Timestamp:
    year = int(match["year"])
    if match["week"]:
        day = date.fromisoformat(f"{year:04}{match['week'].upper().replace('-', '')}")
    elif match["ordinal"]:
        day = date(year, 1, 1) + timedelta(int(match["ordinal"]) - 1)
        if day.year != year:
            raise ValueError("the year has no such day")
    else:
        day = date(year, int(match["month"] or match["only_month"] or 1), int(match["day"] or 1))
    hour, minute, second, zone_hours, zone_minutes = (
        int(part or 0) for part in match.group("hour", "minute", "second", "zone_hours", "zone_minutes")
    )
    digits = (match["fraction"] or "0")[:15]
    unit = 1 if match["second"] else 60 if match["minute"] else 3600
    clock = (hour * 3600 + minute * 60 + second) * SECOND + int(digits) * unit * SECOND // 10 ** len(digits)
    if hour > 23 and clock != 86400 * SECOND:
        raise ValueError("the hour must be from 0 to 23")
    offset = (zone_hours * 3600 + zone_minutes * 60) * (1 if match["sign"] == "+" else -1)
    return Timestamp(((day - EPOCH.date()).days * 86400 - offset) * SECOND + clock)


def _from_datetime(moment: datetime, zone: tzinfo) -> Timestamp:
    aware = moment if moment.tzinfo else moment.replace(tzinfo=zone)
    return Timestamp((aware - EPOCH) // timedelta(microseconds=1) * 1000)


@lru_cache(maxsize=64)
def checked_layout(layout: str) -> str:
    """The layout without its shorthands. The C library would pass an unknown directive through."""
    layout = _DIRECTIVE.sub(lambda found: _SHORTHANDS.get(found[0], found[0]), layout)
    directives = _DIRECTIVE.findall(layout)
    if not directives:
        raise EvaluationError(f'the layout "{brief(layout)}" has no directive; write it as in "%Y-%m-%d"')
    for directive in directives:
        if directive not in _PORTABLE and directive not in _OWN:
            raise EvaluationError(f'the layout "{brief(layout)}" has the unknown directive "{directive}"')
    return layout


@lru_cache(maxsize=64)
def reading_layout(layout: str) -> str:
    """As `strptime` takes it."""
    layout = _DIRECTIVE.sub(lambda found: _OWN.get(found[0], found[0]), checked_layout(layout))
    directives = [each for each in _DIRECTIVE.findall(layout) if each != "%%"]

    def count(letters: str) -> int:
        return sum(each[1] in letters for each in directives)

    # `strptime` would fill in January or 1900, or ignore the week.
    if bool(count("I")) != bool(count("p")):
        problem = "needs both %I and %p for a 12-hour clock"
    elif count("djUW") and not count("Yy"):
        problem = f"has a {'day' if count('dj') else 'week'} but no year"
    elif count("d") and not count("mbB"):
        problem = "has a day but no month; the month is %m, and the minute is %M"
    elif count("UWV") and not count("aAuw"):
        problem = "has a week but no day of the week"
    elif "%s" in directives and layout != "%s":
        problem = "can have nothing beside %s"
    elif len(set(directives)) < len(directives) or (count("mbB") > 1 and not count("M")):
        problem = "has a directive twice; the month is %m, and the minute is %M"
    else:
        return layout
    raise EvaluationError(f'parseTime(): the layout "{brief(layout)}" {problem}')


def parse_with_layout(text: str, layout: str, zone: tzinfo = UTC) -> Timestamp:
    known, trimmed = reading_layout(layout), text.strip()
    directives = _DIRECTIVE.findall(known)
    if "%Z" in directives and "%z" not in directives:
        # `strptime` also takes this machine's own zone names, and then ignores whichever it read.
        if not re.search("(?i)UTC|GMT", trimmed):
            raise EvaluationError(f'parseTime(): %Z reads only UTC and GMT, and "{brief(text)}" has neither')
        zone = UTC
    try:
        if known == "%s":
            return Timestamp(int(trimmed) * SECOND)
        moment = datetime.strptime(trimmed, known.strip())
        # It takes day 366 of a common year for the first of the next.
        if "%j" in directives and strptime(trimmed, known.strip()).tm_yday != moment.timetuple().tm_yday:
            raise ValueError
        return _from_datetime(moment, zone)
    except ValueError:
        raise EvaluationError(
            f'parseTime(): "{brief(text)}" is no time with the layout "{brief(layout)}"'
        ) from None


def format_time(time: Timestamp | str, layout: str, zone: tzinfo = UTC) -> str:
    """A time is text once it has been in a body or a variable."""
    timestamp = parse_time(time) if isinstance(time, str) else time
    moment = to_datetime(timestamp).astimezone(zone)

    def field(found: re.Match[str]) -> str:
        directive = found[0]
        text = str(timestamp.value // SECOND) if directive == "%s" else ""
        text = text or moment.strftime(_OWN.get(directive, directive))
        if directive in ("%Y", "%G"):
            return text.zfill(4)
        if directive == "%:z":
            return f"{text[:3]}:{text[3:5]}"
        if directive == "%e":
            return f"{int(text):2}"
        return text[:3] if directive == "%3f" else str(int(text)) if directive[1] == "-" else text

    return _DIRECTIVE.sub(field, checked_layout(layout))
