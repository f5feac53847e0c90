"""Checks and grants for `aggregate`."""

from __future__ import annotations

import re
from collections.abc import Callable

from flowless.components.joining.gaps import element_starts, is_default
from flowless.components.joining.group_variable import with_group
from flowless.components.joining.groups import plan_groups
from flowless.plugin.planning import Site, reads_in, reads_of
from flowless.plugin.state import MAX_BATCH


def plan(site: Site) -> None:
    settings = site.settings
    site.needs.waits.spawn(site)
    if settings.store_key:
        site.block.key = (site.flow.name, f"aggregate:{settings.store_key}")
    if settings.max_groups and site.known(settings.on_overflow) in ("fail", None):
        # A message can then wait in its queue for as long as the groups stay open.
        site.needs.waits.defers = True
    plan_groups(site)
    size = settings.completion_size
    starts = [] if _plan_group_reads(site) else element_starts(site)
    # An element that has ended may have any body.
    has_gaps = not settings.completion_timeout and not (size and "body" in size.source)
    site.provide(starts=starts, has_gaps=bool(starts) and has_gaps)
    looks_at_each = (
        size or settings.completion_timeout or settings.completion_expression or settings.expression
    )
    if starts and not looks_at_each and site.flow.process.blocks[starts[-1] - 1].settings.on_error != "abort":
        # Such elements share their writes if they arrive side by side. An abort should spare all that it can.
        site.needs.queues.own_queue(site).gains_from_overlap = True
    _count_usage(site, joins_split=bool(starts))
    is_never_known = size and size.is_constant and type(size.constant) in (int, float) and size.constant <= 0
    if is_never_known and not (
        starts or settings.completion_timeout or settings.completion_expression or settings.window
    ):
        site.problem('a size of 0 or less means "not known yet", so no group could close', "completionSize")
    closes = size or settings.completion_timeout or settings.completion_expression or settings.window
    if not closes and not is_default(settings.correlation, "vars.groupId"):
        site.problem(
            "nothing says when a group with this key is complete, so it could wait for ever; add "
            "completionTimeout or completionSize (which is vars.groupSize if a whole split has one key)",
            "correlation",
        )
    if settings.strategy == "expression" and not settings.expression:
        site.problem('strategy: expression needs "expression"', "strategy")
    elif settings.strategy == "append" and settings.expression:
        site.problem('"expression" needs strategy: expression', "expression")
    if settings.window and settings.completion_timeout:
        site.problem("a window closes at its own time, so it takes no completionTimeout", "completionTimeout")


def _plan_group_reads(site: Site) -> bool:
    """Provide only what its expressions read of the group. Gives whether `completionSize` reads it."""
    settings = site.settings
    size, is_complete = settings.completion_size, settings.completion_expression
    size_reads_group = bool(size) and any(read.path[0] == "group" for read in reads_in(size))
    reads = [read for read in reads_of(site.block, site.service) if read.path[0] == "group"]
    sources = [each.source for each in (is_complete, size_reads_group and size) if each]
    site.provide(
        is_size_constant=bool(size and size.is_constant),
        size_reads_group=size_reads_group,
        reads_bodies=not settings.expression and any(re.search(r"\bacc\b", each) for each in sources),
    )
    if reads:
        site.provide(with_group=with_group)
    for read in reads_in(is_complete) if is_complete else ():
        if read.path == ("group", "idleMs"):
            text = "this is tested as a message arrives, when idleMs is 0; "
            site.problems.add(read.at, text + "use completionTimeout with timeoutFrom: last", "warning")
    return size_reads_group


def _count_usage(site: Site, *, joins_split: bool) -> None:
    """For a group that closes by its size, and whose messages share no transaction."""
    settings = site.settings
    size = settings.completion_size
    stated = size.constant if size and size.is_constant and type(size.constant) is int else 0
    is_split = joins_split and not stated
    timers = int(bool(settings.completion_timeout or settings.window))
    is_tracked = bool(not is_split or timers or settings.completion_expression)

    def size_of(elements: int) -> int:
        return max(stated or elements, 1)

    def for_each_group(times: int) -> Callable[[int], float]:
        return lambda elements: times / size_of(elements)

    def deletions(elements: int) -> int:
        return -(-size_of(elements) // MAX_BATCH)

    reads_always = is_tracked or settings.expression
    site.count_calls(
        "dynamodb:GetItem" if is_split else "dynamodb:Query", 1 if reads_always else for_each_group(2)
    )
    # Two units each for the part, the head and a tracked id, and for the roster's entry at either end.
    site.count_calls("dynamodb:TransactWriteItems", units=lambda n: 4 + 2 * is_tracked + 4 / size_of(n))
    site.count_calls("dynamodb:GetItem", for_each_group(1 + timers))
    site.count_calls("dynamodb:Query", for_each_group(1))
    site.count_calls("dynamodb:UpdateItem", for_each_group(2 + timers))
    site.count_calls("sqs:SendMessageBatch", for_each_group(2 + timers))
    site.count_calls(
        "dynamodb:BatchWriteItem",
        lambda n: deletions(n) / size_of(n),
        units=lambda n: size_of(n) / deletions(n),
    )
    site.usage.tasks, site.usage.runs = for_each_group(1 + timers), for_each_group(1)
