"""Runs the planned cases, each in a world of its own."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from flowless.language.problems import UserError
from flowless.local.testing.checks import Failure
from flowless.local.testing.coverage import Coverage
from flowless.local.testing.plan import Options, Plan, PlannedCase
from flowless.local.testing.printed import printing_to
from flowless.local.testing.reproduce import case_command, reproducing_command
from flowless.local.testing.results import CaseResult, Results
from flowless.local.testing.trial import Trial


def run_plan(plan: Plan, options: Options, on_result: Callable[[CaseResult], object]) -> Results:
    """`on_result` hears of the cases in the order that they were written."""
    started = time.perf_counter()
    results = Results()
    stopped = threading.Event()
    coverage: dict[tuple[Path, str], Coverage] = {}

    def coverage_of(planned: PlannedCase) -> Coverage | None:
        if not options.coverage or planned.mistakes:
            return None
        service = planned.services[0]
        return coverage.setdefault((service.files.root.resolve(), service.name), Coverage(service))

    def run(planned: PlannedCase) -> CaseResult:
        if planned.case.skip is not None:
            return CaseResult(planned.suite, planned.case, "skipped")
        if stopped.is_set():
            return CaseResult(planned.suite, planned.case, "not-run")
        result = _run_case(planned, options, coverage_of(planned))
        if result.is_bad and options.fail_fast:
            stopped.set()
        return result

    def collect(each: Iterable[CaseResult]) -> None:
        for result in each:
            results.cases.append(result)
            on_result(result)

    with ThreadPoolExecutor(options.parallel) as pool:
        try:
            collect(pool.map(run, plan.cases) if options.parallel > 1 else map(run, plan.cases))
        finally:
            stopped.set()
    results.seconds = time.perf_counter() - started
    results.coverage = list(coverage.values())
    return results


def _run_case(planned: PlannedCase, options: Options, coverage: Coverage | None) -> CaseResult:
    started = time.perf_counter()
    result = CaseResult(planned.suite, planned.case, "passed")
    held_messages = False
    if planned.mistakes:
        failures = [Failure(mistake.at, mistake.message) for mistake in planned.mistakes]
        return replace(result, status="errored", failures=failures, reproduce=case_command(planned, options))
    try:
        with printing_to(result.logs), Trial(planned, result.logs, coverage) as trial:
            result.failures = trial.play()
            result.outcome = trial.envelope
            held_messages = trial.held_messages
        result.status = "failed" if result.failures else "passed"
    except Exception as error:
        # A connector or a plugin that cannot start, say. The other cases may still run.
        text = str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}"
        result.status, result.failures = "errored", [Failure(planned.case.at, f"could not run: {text}")]
    result.seconds = time.perf_counter() - started
    result.reproduce = reproducing_command(planned, options, held_messages)
    return result
