"""Work that runs side by side."""

from flowless.runtime.concurrent_passes import run_concurrently

__all__ = ["run_concurrently"]
