"""Whether a failure is the end of a message."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from flowless.runtime.errors import FlowError
    from flowless.runtime.run import Run


def has_failed_for_good(error: FlowError, run: Run) -> bool:
    if error.is_final or "attempt" not in run.sys:
        return True
    queue = run.invocation.host.config.get("ownQueue" if "kind" in run.sys else "queue")
    return queue is not None and bool(run.sys["attempt"] >= queue["maxReceives"])
