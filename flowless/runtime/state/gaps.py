"""Elements of a split that end before its `aggregate`, which would otherwise wait for them for ever."""

from __future__ import annotations

from flowless.runtime.endings import has_ended, untold, wrap_flow
from flowless.runtime.state.grouping import place_in_group

TYPE_CHECKING = False
if TYPE_CHECKING:
    from flowless.compiler.site import Site
    from flowless.compiler.tree import Block
    from flowless.runtime.engine import Flow
    from flowless.runtime.host import Host
    from flowless.runtime.message import Message

GAP = "gap"
"""In `run.sys` while the block is given an element that has ended."""


def plan_gaps(site: Site) -> None:
    if not site.is_top_level or site.settings.completion_timeout:
        return
    blocks = site.flow.process.blocks
    aggregate = next(index for index, block in enumerate(blocks) if block is site.use)
    starts: list[int] = []
    depth = 0
    # Back to its split, as to an opening bracket.
    for index in range(aggregate, -1, -1):
        block = blocks[index]
        if block.type == "aggregate" and not _joins_whole_splits(block):
            return
        depth += {"aggregate": 1, "split": -1}.get(block.type, 0)
        if depth == 0:
            site.function.additions.append((leave_gaps, {"aggregate": aggregate, "starts": starts}))
            return
        if depth == 1:
            starts.append(index)


def _joins_whole_splits(block: Block) -> bool:
    settings = block.settings
    defaults = ((settings.correlation, "vars.groupId"), (settings.completion_size, "vars.groupSize"))
    return not settings.window and all(not given or given.source.strip() == text for given, text in defaults)


def leave_gaps(host: Host, aggregate: int, starts: list[int]) -> None:
    """Runs that begin at `starts` are elements for the block at `aggregate`. Both count top-level blocks."""

    def around(flow: Flow, message: Message, start: int) -> str:
        if start not in starts:
            return flow.run(message, start)
        entered = message.copy()
        outcome = flow.run(message, start)
        # A paged run gets its variables back only inside its block.
        element = entered if place_in_group(entered.vars) else message
        if has_ended(outcome, message.run) and place_in_group(element.vars):
            node = flow.process.nodes[aggregate]
            message.run.sys[GAP] = True
            try:
                node.step(element)
            except Exception as cause:
                raise untold("the aggregate", flow, cause) from cause
        return outcome

    wrap_flow(host, around)
