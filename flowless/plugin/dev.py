"""What a driver uses to play its source under `flowless dev`. No bundle can import it."""

from flowless.language.problems import UserError
from flowless.local.dev import console
from flowless.local.dev.drivers import record_bytes
from flowless.local.schedules import fire, firings
from flowless.local.world import World

__all__ = ["UserError", "World", "console", "fire", "firings", "record_bytes"]
