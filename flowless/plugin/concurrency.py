"""Work that runs side by side."""

from flowless.runtime import threads
from flowless.runtime.concurrent_passes import run_concurrently
from flowless.runtime.locks import one_at_a_time
from flowless.runtime.run_window import RunWindow

__all__ = ["RunWindow", "one_at_a_time", "run_concurrently", "threads"]
