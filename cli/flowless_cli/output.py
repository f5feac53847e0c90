"""Results go to stdout; logs, progress and errors go to stderr."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from typing import Any

from flowless.language.problems import LoadError, Problem, UserError
from flowless.runtime.values import dumps


def print_json(value: Any) -> None:
    indent = 2 if sys.stdout.isatty() else None
    print(dumps(value, indent=indent, ensure_ascii=False, separators=None if indent else (",", ":")))


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def problems_as_json(problems: Iterable[Problem]) -> list[dict[str, Any]]:
    return [
        {
            "file": p.at.file,
            "line": p.at.line,
            "column": p.at.column,
            "severity": p.severity,
            "message": p.message,
        }
        for p in problems
    ]


def print_failure(error: UserError, as_json: bool) -> None:
    located = isinstance(error, LoadError)
    say(str(error) if located else f"error: {error}")
    if as_json:
        problems = {"problems": problems_as_json(error.problems)} if isinstance(error, LoadError) else {}
        print_json({"ok": False, "error": str(error), **problems})
