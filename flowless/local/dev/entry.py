"""One run as the inspector keeps it."""

from __future__ import annotations

import time
from typing import Any

from flowless.compiler.service import Function
from flowless.local.debug.masks import Mask
from flowless.local.debug.recorder import Recording
from flowless.local.debug.records import VALUE_BYTES, RunRecord, record_of
from flowless.local.debug.saving import Request
from flowless.runtime.run import Run
from flowless.runtime.values import to_text

OK, REJECTED, FAILED = "ok", "rejected", "failed"
MAX_ERROR_LENGTH = 2_000

_SLOW_SECONDS = 0.02
_LARGE_BYTES = 16 * 1024


class Entry:
    state = ""
    """Empty until the run has ended, and any caller has been answered."""
    status: int | None = None
    reason: str | None = None
    rejected_at: str | None = None
    error: str | None = None
    request: Request | None = None
    is_request_cut = False
    record: RunRecord | None = None
    revision = 0
    pid = shape = ""
    events: list[str]
    causes: dict[str, str]
    """The errors that it handled, by block."""
    group: str | None = None

    def __init__(self, flow: str, function: Function, recording: Recording) -> None:
        """`flow` is its id on the service map."""
        self.flow = flow
        self.function = function
        self.recording: Recording | None = recording
        """Until the journal has its events and its record."""
        self.started = recording.run.started
        self.clock_time = recording.run.deadline - recording.run.allowed
        """Its start as flows saw it, which is later than `started` once the user has skipped ahead."""

    def open(self, run: Run, shape: str) -> None:
        """As the journal first takes it up, which under load it does for few runs."""
        self.pid, self.shape, self.events, self.causes = run.pid, shape, [], {}
        self.event_id = run.event_id
        self.correlation_id = run.correlation_id
        self.is_resumed = run.is_resumed
        self.parent = run.parent and run.parent.get("parentPid")

    def close(self, request: Request | None = None, status: int | None = None) -> None:
        assert self.recording
        run = self.recording.run
        self.request, self.status = request, status
        if request and len(request.body) > VALUE_BYTES:
            self.request, self.is_request_cut = request._replace(body=b""), True
        state = OK
        if run.error:
            state, self.error = FAILED, run.error.text[:MAX_ERROR_LENGTH]
        elif run.rejection and (rejection := run.failure):
            state, self.reason = REJECTED, rejection.text[:MAX_ERROR_LENGTH]
            self.rejected_at = rejection.origin
            self.status = status or rejection.status
        elif status and status >= 400:
            state = REJECTED if status < 500 else FAILED
        # It may refer to megabytes, which must not pile up until the journal comes by.
        if (request and len(request.body) > _LARGE_BYTES) or time.time() - self.started > _SLOW_SECONDS:
            self.record = record_of(self.recording, self._body_text())
            self.recording.clear()
        self.state = state

    def _body_text(self) -> str:
        """The request's own, where that is the message's body, which saves writing it again."""
        assert self.recording
        (body, raw, _), source = self.recording.input, self.function.flow.source
        text = self.request.body if self.request else b""
        # Without escapes, so that a search finds what it holds.
        is_json = (text[:1], type(body)) in ((b"{", dict), (b"[", list)) and b"\\u" not in text and not raw
        is_decoded = source and "format" in source.settings.given
        return text.decode(errors="replace") if is_json and not is_decoded else ""

    def seal(self) -> None:
        """Let go of the run, once it is closed."""
        self.record, self.recording = self.data(), None
        if self.state != OK and not (self.error or self.reason):
            answer = to_text(self.mask().json(self.record.output.body))
            self.reason = f"the flow answered {self.status}: {answer}"[:MAX_ERROR_LENGTH]

    def data(self) -> RunRecord:
        recording = self.recording
        record = self.record or (recording and record_of(recording))
        assert record
        return record

    def mask(self, record: RunRecord | None = None) -> Mask:
        return Mask(self.function, [record or self.data()], self.request and self.request.data)

    @property
    def size(self) -> int:
        return (self.record.size if self.record else 0) + (len(self.request.body) if self.request else 0)

    def details(self) -> dict[str, Any]:
        """What the page shows beyond the events."""
        return {
            "pid": self.pid,
            "service": self.function.service.name,
            "shape": self.shape,
            "verdict": self.state,
            "status": self.status,
            "reason": self.reason,
            "rejectedAt": self.rejected_at,
            "error": self.error,
            "causes": self.causes.copy(),
        }
