"""The keys of a suite file. Data stays in nodes, so that a failure can point at its line."""

from __future__ import annotations

from datetime import datetime
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from flowless.language.entries import Entry, Raw, Seconds, Text
from flowless.language.models import Name


def _as_epoch_seconds(value: Any) -> float:
    try:
        if (moment := datetime.fromisoformat(value)).tzinfo and 1970 < moment.year < 2200:
            return moment.timestamp()
    except (TypeError, ValueError):
        pass
    raise ValueError("must be a time with its zone, such as 2027-03-01T06:30:00Z, from 1971 to 2199")


class SharedEntry(Entry):
    """What a file sets for all its cases, and a case for itself."""

    mocks: Raw = None
    env: Raw = None
    timeout: Seconds | None = Field(default=None, gt=0)
    deliver: bool | None = None
    network: bool | None = None
    now: Annotated[float, BeforeValidator(_as_epoch_seconds)] | None = None


class SuiteEntry(SharedEntry):
    flow: Name
    inputs: Raw = None
    cases: Raw


class StepEntry(Entry):
    name: Text = ""
    flow: Name | None = None
    wait: Seconds = Field(default=0, ge=0)
    within: Seconds | None = Field(default=None, ge=0)
    input: Raw = None
    request: Raw = None
    message: Raw = None
    tick: bool = False
    signal: Raw = None
    cancel: Name | None = None
    expect: Raw = None
    spies: Raw = None
    dispatched: Raw = None
    runs: Raw = None
    dead_letters: Raw = None


class CaseEntry(StepEntry, SharedEntry):
    name: Name
    skip: Text | None = None
    steps: Raw = None


class SignalEntry(Entry):
    signal: Name
    key: Name
    value: Raw = None


class RequestEntry(Entry):
    method: Name | None = None
    path: Name
    query: Raw = None
    headers: Raw = None
    data: Raw = None
    text: Text | None = None
    sign_with: Text | None = None


class MessageCheckEntry(Entry):
    body: Raw = None
    vars: Raw = None
    that: Raw = None


class ExpectEntry(MessageCheckEntry):
    dropped: bool = False
    error: Name | None = None
    status: int | None = Field(default=None, ge=100, le=599)
    headers: Raw = None


class SeriesEntry(Entry):
    count: int | None = Field(default=None, ge=0)
    records: Raw = None


class RecordEntry(Entry):
    input: Raw = None
    output: Raw = None
    dropped: bool = False
    error: Name | None = None


class DeadLetterEntry(MessageCheckEntry):
    error: Name | None = None
    attempts: int | None = Field(default=None, ge=0)
