"""Says how a run ended."""

from __future__ import annotations

from flowless.runtime.engine import DEFERRED, EXIT, PARKED, STOP
from flowless.runtime.errors import FlowError
from flowless.runtime.run import Run


def errors_in(run: Run) -> list[FlowError]:
    """The failures of blocks that no event has reported yet, handled ones too."""
    return [entry[-1] for entry in run.trace.copy() if isinstance(entry[-1], FlowError)]


def ending_of(run: Run) -> str:
    """A rejected message and a handled error also complete a run, and should not pass unseen."""
    if run.outcome == STOP:
        stoppers = (node for kind, _, node, _, halt in run.trace.copy() if kind == EXIT and halt == STOP)
        node = next(stoppers, None)
        return f'stopped by block "{node.label}"' if node else "stopped"
    if run.outcome == "recovered":
        errors = errors_in(run)
        return f"recovered from: {run.message.redact(errors[-1].text)}" if errors else "recovered"
    return run.outcome if run.outcome in (PARKED, DEFERRED) else run.status
