"""Work that runs side by side."""

from flowless.runtime.concurrent_passes import run_concurrently
from flowless.runtime.locks import one_at_a_time

__all__ = ["one_at_a_time", "run_concurrently"]
