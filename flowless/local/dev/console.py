"""What the terminal shows while the server runs."""

from __future__ import annotations

import io
import sys
import time
import traceback
from functools import lru_cache
from typing import Any, TextIO

from flowless.local.debug.recorder import note_log
from flowless.local.log_lines import log_text, printable


def write(text: str) -> None:
    # A closed terminal or pipe is no reason to fail a flow.
    try:
        sys.stderr.write(text)
    except OSError:
        return


def say(text: str) -> None:
    write(f"{_time_of_day(int(time.time()))} {printable(text)}\n")


@lru_cache(maxsize=1)
def _time_of_day(second: int) -> str:
    return time.strftime("%H:%M:%S", time.localtime(second))


def say_lines(text: str) -> None:
    if text:
        write("".join(f"  {printable(line)}\n" for line in text.splitlines()))


def say_crash(what: str, error: BaseException) -> None:
    say(f"{what}:")
    say_lines("".join(traceback.format_exception(error)))


class _Printed(io.RawIOBase):
    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        note_log(text := bytes(data).decode(errors="replace"))
        write(text)
        return len(data)


def printed() -> TextIO:
    """For stdout. What the project's code prints is a log, of the block that is running it."""
    return io.TextIOWrapper(io.BufferedWriter(_Printed()), "utf-8", "replace", line_buffering=True)


def say_log(line: str) -> None:
    # Only a traceback has several lines: a flow's own are JSON.
    first, _, rest = line.partition("\n")
    say(log_text(first))
    say_lines(rest)
