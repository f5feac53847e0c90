"""The `aws:` key of a service or a flow."""

from __future__ import annotations

from typing import Literal

from pydantic import Field

from flowless.language.entries import Entry, Seconds, Text


class EventsSettings(Entry):
    level: Literal["full", "lifecycle", "off"] = "full"
    topic: Text | None = None


class AwsSettings(Entry):
    """What holds for one function in one stage: the service's settings under the flow's."""

    runtime: Literal["python3.13", "python3.14"] = "python3.13"
    architecture: Literal["x86_64", "arm64"] = "x86_64"
    memory: int = Field(default=1024, ge=128, le=10240)
    timeout: Seconds | None = Field(default=None, ge=1, le=1800)
    events: EventsSettings = Field(default_factory=EventsSettings)
