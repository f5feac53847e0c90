"""What the terminal shows while the server runs."""

from __future__ import annotations

import json
import sys
import time
import traceback
from contextlib import suppress

_SHOWN_ELSEWHERE = {"level", "location", "message", "timestamp", "service", "flow", "pid"}
_IDS = {"event_id", "correlation_id", "function_request_id"}


def printable(text: str) -> str:
    """A request or a log line must not be able to steer the terminal, or to forge a line."""
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def write(text: str) -> None:
    # A closed terminal or pipe is no reason to fail a flow.
    with suppress(OSError):
        sys.stderr.write(text)


def say(text: str) -> None:
    write(f"{time.strftime('%H:%M:%S')} {printable(text)}\n")


def say_lines(text: str) -> None:
    write("".join(f"  {printable(line)}\n" for line in text.splitlines()))


def say_crash(what: str, error: BaseException) -> None:
    say(f"{what}:")
    say_lines("".join(traceback.format_exception(error)))


def say_log(line: str) -> None:
    """A flow's log line, without the fields that only a log search needs."""
    try:
        record = json.loads(line)
        own = {key: value for key, value in record.items() if key not in _SHOWN_ELSEWHERE | _IDS}
        fields = "".join(f" {key}={_plain(value)}" for key, value in own.items())
        say(f"{record['level']} {record['flow']}: {record['message']}{fields}")
    except (ValueError, KeyError, AttributeError):
        say(line.rstrip("\n"))


def _plain(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
