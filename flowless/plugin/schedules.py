"""The ticks that a schedule sends to a function."""

from flowless.runtime.ticks import (
    CLAIMS,
    CLOCK_CHANGE,
    failure_record,
    read_tick,
    seconds_within,
    version_of,
)

__all__ = [
    "CLAIMS",
    "CLOCK_CHANGE",
    "failure_record",
    "read_tick",
    "seconds_within",
    "version_of",
]
