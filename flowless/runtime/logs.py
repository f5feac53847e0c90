"""Structured log lines, in the format of Powertools' Logger but without its import time."""

from __future__ import annotations

import os
import time

from flowless.runtime.env import redact_within
from flowless.runtime.values import to_json

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from flowless.runtime.host import Host
    from flowless.runtime.message import Message

LEVEL_VARIABLE = "POWERTOOLS_LOG_LEVEL"
LEVELS = {"debug": 10, "info": 20, "warn": 30, "error": 40}
_NAMES = {"debug": "DEBUG", "info": "INFO", "warn": "WARNING", "error": "ERROR"}
_OWN_IDS = ("event_id", "function_request_id")


class Logger:
    def __init__(
        self,
        host: Host,
        write: Callable[[str], object],
        level: str = "",
        format: Callable[[dict[str, Any]], str] = to_json,
    ) -> None:
        self._format = format
        self._host = host
        self._write = write
        level = level or host.env.get(LEVEL_VARIABLE) or os.environ.get(LEVEL_VARIABLE, "")
        level = level.lower().removesuffix("ing")
        self._threshold = LEVELS.get(level, LEVELS["info"])

    def wants(self, level: str) -> bool:
        return LEVELS[level] >= self._threshold

    def record(
        self, level: str, text: str, location: str, message: Message | None, fields: dict[str, Any] | None
    ) -> dict[str, Any]:
        host = self._host
        now = time.time()
        record: dict[str, Any] = {
            "level": _NAMES[level],
            "location": location,
            "message": text,
            "timestamp": time.strftime(f"%Y-%m-%d %H:%M:%S,{int(now % 1 * 1000):03}+0000", time.gmtime(now)),
            "service": host.service,
            "flow": host.config["flow"],
        }
        if message is not None:
            record["event_id"] = message.event_id
            if message.correlation_id:
                record["correlation_id"] = message.correlation_id
            if run := getattr(message, "run", None):
                record["pid"] = run.pid
                if run.event_id != message.event_id:
                    # So that a search for the run's id also finds the lines of the flows that it calls.
                    record["run_event_id"] = run.event_id
                record["function_request_id"] = run.invocation.request_id
        if trace := os.environ.get("_X_AMZN_TRACE_ID"):
            record["xray_trace_id"] = trace.partition(";")[0].removeprefix("Root=")
        if fields:
            record.update(fields)
        return record

    def write(
        self,
        level: str,
        text: str,
        location: str = "flowless",
        message: Message | None = None,
        fields: dict[str, Any] | None = None,
    ) -> None:
        if self.wants(level):
            record = self.record(level, text, location, message, fields)
            line, redact = self._format(record), message.redact if message else self._host.redact
            if redact(line) != line:
                # Masking the line itself could break its syntax, or an id that a search depends on.
                for key in ("message", "correlation_id", *(fields or ())):
                    if key in record and key not in _OWN_IDS:
                        record[key] = redact_within(record[key], redact)
                line = self._format(record)
            self._write(line + "\n")
