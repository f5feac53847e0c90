"""Timestamps and durations, both counted in nanoseconds."""

from __future__ import annotations

import time

from flowless.runtime.cel.kinds import MAX_INT, MIN_INT, Boxed
from flowless.runtime.errors import EvaluationError
from flowless.runtime.scalars import SECOND, duration_nanos

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_YEAR_1 = -62135596800 * SECOND
_YEAR_10000 = 253402300800 * SECOND


def _fraction(nanos: int) -> str:
    return f".{nanos:09}".rstrip("0") if nanos else ""


class Duration(Boxed):
    __slots__ = ()
    kind = "duration"
    ordered = True

    def __init__(self, nanos: int) -> None:
        if not MIN_INT <= nanos <= MAX_INT:
            raise EvaluationError("duration out of range: the limit is 292 years")
        self.value = nanos

    def __str__(self) -> str:
        seconds, nanos = divmod(abs(self.value), SECOND)
        return f"{'-' if self.value < 0 else ''}{seconds}{_fraction(nanos)}s"


class Timestamp(Boxed):
    __slots__ = ()
    kind = "timestamp"
    ordered = True

    def __init__(self, nanos: int) -> None:
        if not _YEAR_1 <= nanos < _YEAR_10000:
            raise EvaluationError("timestamp out of range: years run from 1 to 9999")
        self.value = nanos

    def since(self, earlier: Timestamp) -> Duration:
        return Duration(self.value - earlier.value)

    def __str__(self) -> str:
        seconds, nanos = divmod(self.value, SECOND)
        clock = "%04d-%02d-%02dT%02d:%02d:%02d" % time.gmtime(seconds)[:6]  # noqa: UP031 (twice as fast)
        return f"{clock}{_fraction(nanos)}Z"


def to_duration(value: Any) -> Duration:
    if type(value) is Duration:
        return value
    if (nanos := duration_nanos(value)) is None:
        from flowless.runtime.cel.convert import cannot_convert

        raise cannot_convert(value, "duration", 'write numbers with h, m, s, ms, us or ns, as in "1h30m"')
    return Duration(nanos)
