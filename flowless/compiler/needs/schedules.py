"""The schedules that fire a function."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from flowless.language.problems import Problems

if TYPE_CHECKING:
    from flowless.compiler.service import Service


@dataclass
class ScheduleNeeds:
    pass


def finish(service: Service, problems: Problems) -> None:
    """Check the service as a whole, and add to each function's config."""
