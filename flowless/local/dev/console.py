"""What the terminal shows while the server runs."""

from __future__ import annotations

import asyncio
import io
import sys
import threading
import time
import traceback
from contextlib import suppress
from functools import lru_cache
from typing import Any, TextIO

from flowless.local.debug.recorder import record_log
from flowless.local.log_lines import log_text, printable

_GATHER_SECONDS = 0.02

_gathered: list[str] = []
_writing = threading.RLock()


def write(text: str = "") -> None:
    """After any lines that have been gathered."""
    # A closed terminal or pipe is no reason to fail a flow.
    with _writing, suppress(OSError):
        text = "".join(_gathered) + text
        _gathered.clear()
        sys.stderr.write(text)


def say(text: str) -> None:
    write(_stamped(text))


def say_soon(text: str) -> None:
    """For the event loop. Under load, many requests' lines then share one system call."""
    with _writing:
        _gathered.append(_stamped(text))
        is_first = len(_gathered) == 1
    if is_first:
        asyncio.get_running_loop().call_later(_GATHER_SECONDS, write)


def _stamped(text: str) -> str:
    return f"{_time_of_day(int(time.time()))} {printable(text)}\n"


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
        record_log(text := bytes(data).decode(errors="replace"))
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
