"""Decides how many of a batch's messages a function runs at once."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from flowless.compiler.tree import Use, values_in
from flowless.runtime.queues.limits import SQS_BATCH

if TYPE_CHECKING:
    from flowless.compiler.needs.queues import Queue
    from flowless.compiler.service import Function
    from flowless.compiler.site import Site


def settle_concurrency(queue: Queue) -> None:
    """Set its `concurrency`, and share a stated bound on the messages in flight among its invocations."""
    function = queue.function
    # An internal queue follows the source's settings, since its messages run the same blocks.
    source = function.needs.queues.source or queue
    workers = function.flow.entry.workers
    bound = queue.listeners if workers or queue.has_stated_listeners else None
    stated = queue.concurrency or source.concurrency
    if queue.fifo or queue.batch or source.fifo:
        queue.runs_at_once = 1
    elif stated:
        queue.runs_at_once = stated
        queue.listeners = bound // stated if bound else queue.listeners
    elif not (bound or source.has_stated_listeners) and _gains_safely(queue):
        queue.runs_at_once = SQS_BATCH


def invocations_within(site: Site, bound: int, concurrency: int) -> int:
    """How many keep the runs in flight within a bound. Reports a source's `concurrency` that cannot."""
    if bound < 2 * concurrency:
        text = f"at most {bound} runs may be in flight, and Lambda allows two invocations at least"
        site.problem(f'{text}, so "concurrency" can be {max(bound // 2, 1)} at most', "concurrency")
    return bound // concurrency


def _gains_safely(queue: Queue) -> bool:
    function = queue.function
    registry, uses = function.service.registry, list(_uses_of(function))

    def is_safe(use: Use) -> bool:
        declared = use.definition.concurrent
        return not registry.plugin_of(use.definition) if declared is None else declared

    waits = (
        queue.gains_from_overlap or function.needs.queues.sends or any(use.definition.network for use in uses)
    )
    return bool(waits) and all(map(is_safe, uses))


def _uses_of(function: Function) -> Iterator[Use]:
    """Its source, its blocks and their connectors."""
    blocks = [block for flow in function.flows for block in flow.walk()]
    for use in filter(None, [function.flow.source, *blocks]):
        yield use
        yield from (value for value in values_in(use.settings) if isinstance(value, Use))
