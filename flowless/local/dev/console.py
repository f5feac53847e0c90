"""What the terminal shows while the server runs."""

from __future__ import annotations

import sys
import time
import traceback
from contextlib import suppress

from flowless.local.log_lines import log_text, printable


def write(text: str) -> None:
    # A closed terminal or pipe is no reason to fail a flow.
    with suppress(OSError):
        sys.stderr.write(text)


def say(text: str) -> None:
    write(f"{time.strftime('%H:%M:%S')} {printable(text)}\n")


def say_lines(text: str) -> None:
    if text:
        write("".join(f"  {printable(line)}\n" for line in text.splitlines()))


def say_crash(what: str, error: BaseException) -> None:
    say(f"{what}:")
    say_lines("".join(traceback.format_exception(error)))


def say_log(line: str) -> None:
    # Only a traceback has several lines: a flow's own are JSON.
    first, _, rest = line.partition("\n")
    say(log_text(first))
    say_lines(rest)
