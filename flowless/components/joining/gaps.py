"""Pairs an `aggregate` with its `split`, and tells it of the elements that end on their way to it."""

from __future__ import annotations

from flowless.components.joining.grouping import place_in_group, record_element
from flowless.plugin import COMPLETED, DROPPED, INTERMITTENT, FlowError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from flowless.plugin import Host, Message, Place, Run
    from flowless.plugin.planning import Block, Expression, Site


def element_starts(site: Site) -> list[int]:
    """The top-level blocks at which a run is an element of the split that this aggregate joins."""
    if (
        not (site.is_top_level and is_default(site.settings.correlation, "vars.groupId"))
        or site.settings.window
    ):
        return []
    blocks = site.flow.process.blocks
    starts: list[int] = []
    depth = 0
    # Back to its split, as to an opening bracket.
    for index in range(blocks.index(site.block), -1, -1):
        block = blocks[index]
        if block.type == "aggregate" and block is not site.block and not _joins_whole_splits(block):
            break
        depth += {"aggregate": 1, "split": -1}.get(block.type, 0)
        if depth == 0:
            return starts
        if depth == 1:
            starts.append(index)
    return []


def is_default(given: Expression | None, text: str) -> bool:
    return not given or given.source.strip() == text


def _joins_whole_splits(block: Block) -> bool:
    settings = block.settings
    is_by_split = is_default(settings.correlation, "vars.groupId") and not settings.window
    return is_by_split and is_default(settings.completion_size, "vars.groupSize")


def leave_gaps(host: Host, place: Place, starts: Sequence[int]) -> None:
    """The block's step is then also called for an element that has ended, as `run.ending` tells it."""

    def watch(message: Message) -> None:
        if message.run.start in starts:
            record_element(message)
            message.run.on_end(leave_gap)

    def leave_gap(run: Run) -> None:
        element = run.message.copy()
        element.vars.update((run.context.element or {}).get("vars", ()))
        if run.ending in (COMPLETED, DROPPED) and place_in_group(element.vars):
            try:
                next(node for node in host.flow.process.nodes if node.id == place.node).step(element)
            except FlowError as error:
                # Whatever the cause, the run must be tried again, since the group waits to hear of it.
                error.kind = INTERMITTENT
                raise error.within("the aggregate could not be told that the element has ended") from None

    host.starting.append(watch)
