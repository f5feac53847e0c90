"""A test run's results as text, JSON and JUnit XML."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from textwrap import indent
from typing import Any
from xml.etree import ElementTree

from flowless.language.problems import counted
from flowless.local.log_lines import log_text, printable
from flowless.local.testing.checks import Failure
from flowless.local.testing.coverage import Coverage
from flowless.local.testing.results import CaseResult, Results

_LABELS = {"passed": "ok", "failed": "FAIL", "errored": "ERROR", "skipped": "skip", "not-run": "not run"}
_MOST_LOG_LINES = 10
_MARGIN = " " * 6
_NOT_IN_XML = "[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]"


class CaseLines:
    """Describes each case as it ends."""

    def __init__(self, write: Callable[[str], object], verbose: bool) -> None:
        self._write = write
        self._verbose = verbose
        self._mistakes: set[Failure] = set()

    def __call__(self, result: CaseResult) -> None:
        if result.status in ("passed", "not-run") and not self._verbose:
            return
        reason = f" ({result.case.skip})" if result.status == "skipped" else ""
        lines = [f"{_LABELS[result.status]:<5} {result.suite.path}: {result.case.name}{reason}"]
        if result.status == "errored" and self._mistakes.issuperset(result.failures):
            lines[0] += " (for the same reason)"
        elif result.is_bad:
            lines += indent(_explanation(result), _MARGIN).split("\n")
            lines += [*self._log(result.logs), ""]
        elif self._verbose:
            lines += self._log(result.logs)
        if result.status == "errored":
            self._mistakes.update(result.failures)
        self._write("\n".join(map(printable, lines)))

    def _log(self, logs: list[str]) -> Iterator[str]:
        hidden = 0 if self._verbose else max(len(logs) - _MOST_LOG_LINES, 0)
        if hidden:
            yield f"{_MARGIN}log: … (-v shows {counted(hidden, 'earlier line')})"
        for text in map(log_text, logs[hidden:]):
            yield from (
                f"{_MARGIN}log: {line if self._verbose else line[:400]}" for line in text.splitlines()
            )


def _explanation(result: CaseResult) -> str:
    lines = []
    for failure in result.failures:
        lines.append(f"{failure.at}: {failure.summary}")
        lines += [indent(failure.detail, "  ")] * bool(failure.detail)
    return "\n".join([*lines, f"reproduce: {result.reproduce}"])


def totals_text(results: Results) -> str:
    counts = results.counts
    parts = [
        f"{counts[status]} {status.replace('-', ' ')}"
        for status in ("passed", "failed", "errored", "skipped", "not-run")
        if counts[status] or status == "passed"
    ]
    return f"{counted(len(results.cases), 'case')} in {results.seconds:.2f} s: {', '.join(parts)}"


def coverage_lines(coverage: Coverage) -> Iterator[str]:
    totals = coverage.totals()
    yield (
        f"coverage of {coverage.service.name}: {totals['blocksReached']} of {totals['blocks']} blocks, "
        f"{totals['branchesTaken']} of {totals['branches']} branches"
    )
    yield from (f"  {gap.at}: {gap.reason}: {gap.address}" for gap in coverage.gaps())


def json_report(results: Results) -> dict[str, Any]:
    counts = results.counts
    report: dict[str, Any] = {
        "wallMs": _milliseconds(results.seconds),
        "totals": {
            "cases": len(results.cases),
            "passed": counts["passed"],
            "failed": counts["failed"],
            "errored": counts["errored"],
            "skipped": counts["skipped"],
            "notRun": counts["not-run"],
            "elapsedMs": _milliseconds(sum(result.seconds for result in results.cases)),
        },
        "suites": [
            {
                "path": str(suite.path),
                "config": str(suite.config),
                "flow": suite.flow,
                "elapsedMs": _milliseconds(part.seconds),
                "cases": [_case_json(result) for result in part.cases],
            }
            for suite, part in results.by_suite()
        ],
    }
    if results.error:
        report["error"] = results.error
    if results.coverage:
        report["coverage"] = [_coverage_json(coverage) for coverage in results.coverage]
    return report


def _milliseconds(seconds: float) -> int:
    return round(seconds * 1000)


def _case_json(result: CaseResult) -> dict[str, Any]:
    return {
        "name": result.case.name,
        "status": result.status,
        "elapsedMs": _milliseconds(result.seconds),
        "summary": result.summary,
        "failures": [
            {"summary": each.summary, "detail": each.detail, "file": each.at.file, "line": each.at.line}
            for each in result.failures
        ],
        "reproduce": result.reproduce,
        "outcome": result.outcome,
    }


def _coverage_json(coverage: Coverage) -> dict[str, Any]:
    gaps = [
        {"address": gap.address, "reason": gap.reason, "file": gap.at.file, "line": gap.at.line}
        for gap in coverage.gaps()
    ]
    return {"service": coverage.service.name, **coverage.totals(), "gaps": gaps}


def junit_report(results: Results) -> str:
    root = ElementTree.Element("testsuites", _junit_totals(results))
    for suite, part in results.by_suite():
        parent = ElementTree.SubElement(root, "testsuite", _junit_totals(part), name=str(suite.path))
        for result in part.cases:
            place = {"classname": suite.flow, "file": str(suite.path), "line": str(result.case.at.line)}
            case = ElementTree.SubElement(
                parent, "testcase", place, name=result.case.name, time=f"{result.seconds:.3f}"
            )
            if result.is_bad:
                tag = "failure" if result.status == "failed" else "error"
                ElementTree.SubElement(case, tag, message=result.summary).text = _explanation(result)
                ElementTree.SubElement(case, "system-err").text = "".join(result.logs)
            elif result.status != "passed":
                ElementTree.SubElement(case, "skipped", message=result.summary or "not run")
    if results.error:
        root.attrib.update(tests="1", errors="1")
        parent = ElementTree.SubElement(root, "testsuite", root.attrib, name="flowless")
        case = ElementTree.SubElement(parent, "testcase", name="the suites can be read")
        ElementTree.SubElement(case, "error", message=results.error.partition("\n")[0]).text = results.error
    ElementTree.indent(root)
    text = ElementTree.tostring(root, "unicode")
    # XML has no way to write these characters, not even escaped.
    return '<?xml version="1.0" encoding="UTF-8"?>\n' + re.sub(_NOT_IN_XML, "\ufffd", text) + "\n"


def _junit_totals(results: Results) -> dict[str, str]:
    counts = results.counts
    return {
        "tests": str(len(results.cases)),
        "failures": str(counts["failed"]),
        "errors": str(counts["errored"]),
        "skipped": str(counts["skipped"] + counts["not-run"]),
        "time": f"{results.seconds:.3f}",
    }
