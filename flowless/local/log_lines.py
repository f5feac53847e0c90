"""Structured log lines, as a person at a terminal wants them."""

from __future__ import annotations

import json

from flowless.runtime.values import dumps, read_number

_SHOWN_ELSEWHERE = {"level", "location", "message", "timestamp", "service", "flow", "pid"}
_IDS = {"event_id", "run_event_id", "correlation_id", "function_request_id"}


def printable(text: str) -> str:
    """A request or a log line must not be able to steer the terminal, or to forge a line."""
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def log_text(line: str) -> str:
    """A flow's log line, without the fields that only a log search needs."""
    try:
        record = json.loads(line, parse_float=read_number)
        own = {key: value for key, value in record.items() if key not in _SHOWN_ELSEWHERE | _IDS}
        fields = "".join(f" {key}={field_text(value)}" for key, value in own.items())
        return f"{record['level']} {record['flow']}: {record['message']}{fields}"
    except (ValueError, KeyError, AttributeError):
        return line.rstrip("\n")


def field_text(value: object) -> str:
    return value if isinstance(value, str) else dumps(value, ensure_ascii=False)
