"""Reads a cron source's schedule, in the six-field dialect that Octo uses."""

from __future__ import annotations

import re
from dataclasses import dataclass

from flowless.language.problems import nearest, unknown
from flowless.runtime.scalars import parse_duration

MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
WEEKDAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")

_LONGEST_MONTHS = (31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31)
_LONGEST_PERIOD = 366 * 86400
_DESCRIPTORS = {
    "@yearly": "0 0 0 1 1 *",
    "@annually": "0 0 0 1 1 *",
    "@monthly": "0 0 0 1 * *",
    "@weekly": "0 0 0 * * 0",
    "@daily": "0 0 0 * * *",
    "@midnight": "0 0 0 * * *",
    "@hourly": "0 0 * * * *",
}


@dataclass(frozen=True)
class Field:
    label: str
    first: int
    last: int
    names: tuple[str, ...] = ()

    @property
    def every(self) -> tuple[int, ...]:
        return tuple(range(self.first, self.last + 1))

    def read(self, text: str) -> tuple[int, ...]:
        return tuple(sorted({value for term in text.split(",") for value in self._term(term)}))

    def write(self, values: tuple[int, ...]) -> str:
        """In words that every cron dialect reads alike: `*`, or names, numbers and ranges."""
        if values == self.every:
            return "*"
        starts = [value for value in values if value - 1 not in values]
        ends = [value for value in values if value + 1 not in values]
        return ",".join(
            self._word(start) if start == end else f"{self._word(start)}-{self._word(end)}"
            for start, end in zip(starts, ends, strict=True)
        )

    def _word(self, value: int) -> str:
        return self.names[value - self.first] if self.names else str(value)

    def _term(self, term: str) -> range:
        span, slash, step = term.partition("/")
        if slash and not re.fullmatch("0*[1-9][0-9]{0,8}", step):
            raise ValueError(f'the step in {self.label} "{term}" must be a whole number above 0')
        start, end = self.first, self.last
        if span not in ("*", "?"):
            low, dash, high = span.partition("-")
            start = self._value(low)
            end = self._value(high) if dash else self.last if slash else start
        if end < start:
            halves = f"{self._word(start)}-{self._word(self.last)},{self._word(self.first)}-{self._word(end)}"
            raise ValueError(f'{self.label} "{term}" runs backwards; a range that wraps is written {halves}')
        return range(start, end + 1, int(step or 1))

    def _value(self, text: str) -> int:
        if text.upper() in self.names:
            return self.first + self.names.index(text.upper())
        if re.fullmatch("[0-9]{1,9}", text) and self.first <= int(text) <= self.last:
            return int(text)
        names = f", or {self.names[0]} to {self.names[-1]}" if self.names else ""
        raise ValueError(f'{self.label} "{text}" must be {self.first} to {self.last}{names}')


SECOND = Field("second", 0, 59)
MINUTE = Field("minute", 0, 59)
HOUR = Field("hour", 0, 23)
DAY = Field("day of month", 1, 31)
MONTH = Field("month", 1, 12, MONTHS)
WEEKDAY = Field("day of week", 0, 6, WEEKDAYS)


@dataclass(frozen=True)
class Calendar:
    """Fires when a clock in `timezone` matches every field. Only one day field is ever restricted."""

    seconds: tuple[int, ...]
    minutes: tuple[int, ...]
    hours: tuple[int, ...]
    days: tuple[int, ...]
    months: tuple[int, ...]
    weekdays: tuple[int, ...]
    timezone: str

    @property
    def is_in_minutes(self) -> bool:
        return self.seconds == (0,)

    @property
    def expression(self) -> str:
        """For EventBridge Scheduler, which has no seconds and wants `?` in one day field."""
        day, weekday = DAY.write(self.days), WEEKDAY.write(self.weekdays)
        day, weekday = (day, "?") if weekday == "*" else ("?", weekday)
        minute, hour, month = MINUTE.write(self.minutes), HOUR.write(self.hours), MONTH.write(self.months)
        return f"cron({minute} {hour} {day} {month} {weekday} *)"


@dataclass(frozen=True)
class Period:
    """Fires every so many seconds."""

    length: int
    timezone: str = "UTC"

    @property
    def is_in_minutes(self) -> bool:
        return self.length % 60 == 0

    @property
    def expression(self) -> str:
        if not self.is_in_minutes:
            return "cron(* * * * ? *)"
        unit, size = next(
            u for u in (("day", 86400), ("hour", 3600), ("minute", 60)) if not self.length % u[1]
        )
        count = self.length // size
        return f"rate({count} {unit}{'s' if count > 1 else ''})"


Schedule = Calendar | Period


def read_schedule(text: str, timezone: str = "") -> Schedule:
    """Raises ValueError, with the reason."""
    words = text.split()
    if words and words[0].startswith(("CRON_TZ=", "TZ=")):
        prefixed = check_timezone(words.pop(0).partition("=")[2])
        if timezone not in ("", prefixed):
            raise ValueError(f'it is in {prefixed}, but "timezone" says {timezone}; keep one of them')
        timezone = prefixed
    if words and words[0] == "@every":
        return _period(" ".join(words[1:]))
    if words and words[0].startswith("@"):
        if " ".join(words) not in _DESCRIPTORS:
            raise ValueError(unknown("descriptor", " ".join(words), [*_DESCRIPTORS, "@every"]))
        words = _DESCRIPTORS[words[0]].split()
    return _calendar(words, timezone or "UTC")


def check_timezone(name: str) -> str:
    # Not ZoneInfo(name): that takes any letter case on some file systems, and AWS does not.
    from importlib.resources import files

    zones = files("tzdata").joinpath("zones").read_text(encoding="ascii").split()
    if name not in zones:
        raise ValueError(f'unknown time zone "{name}"{_zone_hint(name, zones)}')
    return name


def _zone_hint(name: str, zones: list[str]) -> str:
    cities = [zone for zone in zones if zone.lower().rpartition("/")[2] == name.lower()]
    near = cities[0] if cities else nearest(name, zones)
    return f'; did you mean "{near}"?' if near else "; zones are IANA names, such as Europe/Berlin"


def _period(text: str) -> Period:
    try:
        seconds = parse_duration(text)
    except ValueError as error:
        raise ValueError(f"what follows @every {error}") from None
    if not 0 < seconds <= _LONGEST_PERIOD:
        raise ValueError("a period must be above zero, and a year at most")
    # As in Octo, a period is cut to whole seconds.
    return Period(max(1, int(round(seconds, 6))))


def _calendar(words: list[str], timezone: str) -> Calendar:
    if len(words) != 6:
        hint = f'; did you mean "0 {" ".join(words)}"?' if len(words) == 5 else ""
        fields = "second, minute, hour, day of month, month, day of week"
        raise ValueError(f"it has {len(words)} fields, and needs six ({fields}){hint}")
    seconds, minutes, hours, days, months, weekdays = (
        field.read(word)
        for field, word in zip((SECOND, MINUTE, HOUR, DAY, MONTH, WEEKDAY), words, strict=True)
    )
    if not (_is_star(words[3]) or _is_star(words[5])):
        # Either day may match.
        if days != DAY.every and weekdays != WEEKDAY.every:
            raise ValueError(
                "it restricts both the day of month and the day of week, and EventBridge Scheduler cannot"
                ' express "either day"; put * in one of them, or give each day a flow of its own'
            )
        days, weekdays = DAY.every, WEEKDAY.every
    if days[0] > max(_LONGEST_MONTHS[month - 1] for month in months):
        raise ValueError(f"it never fires: there is no day {days[0]} in {MONTH.write(months)}")
    return Calendar(seconds, minutes, hours, days, months, weekdays, timezone)


def _is_star(word: str) -> bool:
    return any(re.fullmatch(r"[*?](/0*1)?", term) for term in word.split(","))
