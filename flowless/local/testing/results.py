"""How the cases of a test run ended."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, Literal

from flowless.local.testing.checks import Failure
from flowless.local.testing.coverage import Coverage
from flowless.local.testing.suite import Case, Suite

Status = Literal["passed", "failed", "errored", "skipped", "not-run"]


@dataclass
class CaseResult:
    suite: Suite
    case: Case
    status: Status
    seconds: float = 0.0
    failures: list[Failure] = field(default_factory=list)
    reproduce: str = ""
    outcome: dict[str, Any] | None = None
    """The envelope of its last step, as `invoke --envelope` prints it."""
    logs: list[str] = field(default_factory=list)

    @property
    def is_bad(self) -> bool:
        return self.status in ("failed", "errored")

    @property
    def summary(self) -> str:
        return self.failures[0].summary if self.failures else self.case.skip or ""


@dataclass
class Results:
    cases: list[CaseResult] = field(default_factory=list)
    seconds: float = 0.0
    coverage: list[Coverage] = field(default_factory=list)
    error: str = ""
    """Why no case was run."""

    @property
    def counts(self) -> Counter[Status]:
        return Counter(result.status for result in self.cases)

    @property
    def exit_status(self) -> int:
        counts = self.counts
        return 2 if self.error or counts["errored"] else 1 if counts["failed"] else 0

    def by_suite(self) -> list[tuple[Suite, Results]]:
        parts: dict[int, tuple[Suite, Results]] = {}
        for result in self.cases:
            _, part = parts.setdefault(id(result.suite), (result.suite, Results()))
            part.cases.append(result)
            part.seconds += result.seconds
        return list(parts.values())
