"""Tells standard input that carries data from one that was only inherited."""

from __future__ import annotations

import os
import select
import stat
import sys
from contextlib import suppress
from pathlib import Path

from flowless_cli.output import say

_PATIENCE = 3.0


def has_piped_input() -> bool:
    if sys.stdin is None or sys.stdin.isatty():
        return False
    try:
        source = os.fstat(sys.stdin.fileno())
    except (OSError, ValueError):
        return False
    is_stream = stat.S_ISFIFO(source.st_mode) or stat.S_ISSOCK(source.st_mode)
    if not is_stream or os.name == "nt" or select.select([sys.stdin], [], [], _PATIENCE)[0]:
        return True
    if stat.S_ISFIFO(source.st_mode) and _is_from_a_shell(source):
        say("waiting for the body on standard input")
        return True
    say(f"nothing came on standard input in {_PATIENCE:g} s, so there is no body; `--data -` waits for one")
    return False


def _is_from_a_shell(pipe: os.stat_result) -> bool:
    """A shell keeps neither end of the pipe in `slow | flowless`. Only Linux can tell."""
    try:
        held = list(Path(f"/proc/{os.getppid()}/fd").iterdir())
    except OSError:
        return False
    for descriptor in held:
        with suppress(OSError):
            if os.path.samestat(descriptor.stat(), pipe):
                return False
    return True
