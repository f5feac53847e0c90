"""What a driver uses to play its source under `flowless dev`. No bundle can import it."""

from flowless.local.dev import console
from flowless.local.schedules import fire, firings
from flowless.local.world import World

__all__ = ["World", "console", "fire", "firings"]
