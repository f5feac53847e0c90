"""The plan of `foreach`. It is apart so that only a concurrent loop's bundle has the code for threads."""

from __future__ import annotations

from collections.abc import Sequence

from flowless.plugin import Site
from flowless.plugin.concurrency import run_concurrently
from flowless.plugin.planning import EnvSetting, SubFlow


def plan(
    site: Site, *, body: SubFlow, mode: str, parts: Sequence[int | EnvSetting] | None, concurrency: int
) -> None:
    body.resumable = body.takes_skips = True
    site.block.variant = mode
    if mode == "map":
        # A dropped element does not end the loop.
        body.returns.add("halt")
    elif parts:
        site.problem('"parts" needs mode: map', "parts")
    if concurrency > 1:
        body.resumable, body.is_concurrent = False, True
        site.provide(run_concurrently=run_concurrently)
        if mode != "map":
            why = "with iterate each pass goes on from the message that the last one left"
            site.problem(f'"concurrency" needs mode: map, since {why}', "concurrency")
