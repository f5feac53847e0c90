"""Describes a failing case: the violations, the service and its edit, and what happened."""

import difflib

from tests.invariants.tree import AFTER, BEFORE
from tests.invariants.writer import as_yaml

_MOST_VIOLATIONS, _MOST_STEPS = 6, 80


def report(verdict):
    case = verdict.case
    settings = {name: value for name, value in vars(case).items() if name not in ("process", "error")}
    before, after = as_yaml(case, BEFORE), as_yaml(case, AFTER)
    lines = [f"==== seed {case.seed}"]
    lines += [f"{each.kind}: {each.detail}" for each in verdict.violations[:_MOST_VIOLATIONS]]
    lines += [str(settings), before]
    lines += difflib.unified_diff(before.splitlines(), after.splitlines(), BEFORE, AFTER, lineterm="")
    lines += map(describe, verdict.history.story[:_MOST_STEPS])
    return "\n".join(lines)


def describe(step):
    if isinstance(step, str):
        return f"-- {step}"
    lines = [f"{abs(step.time):.1f}s {step.flow} {'; '.join(step.faults)}"]
    for run, records in step.runs:
        lines.append(f"  run {run.event_id[:6]}: {run.outcome or 'crashed'}")
        lines += [f"    {record['message'][:160]} {record.get('error', '')}" for record in records]
    return "\n".join(lines)
