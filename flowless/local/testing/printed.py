"""Puts what a project's code prints into the log of the case that is running it."""

from __future__ import annotations

import io
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any

_case = threading.local()


class _ToTheCase(io.RawIOBase):
    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        getattr(_case, "write", sys.stderr.write)(bytes(data).decode(errors="replace"))
        return len(data)


# One for all cases, since a logger keeps the stream that it first saw.
_STDOUT = io.TextIOWrapper(io.BufferedWriter(_ToTheCase()), "utf-8", "replace", line_buffering=True)


def capturing() -> redirect_stdout[Any]:
    """What is printed outside a case, or on a thread that the case started, goes to stderr."""
    return redirect_stdout(_STDOUT)


@contextmanager
def printing_to(logs: list[str]) -> Iterator[None]:
    _case.write = logs.append
    try:
        yield
    finally:
        _STDOUT.flush()
        del _case.write
