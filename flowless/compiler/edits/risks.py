"""Finds the waits that an edit puts at risk, from the two outlines alone."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from flowless.compiler.edits.outline import BlockOutline, FlowOutline, Outline, pack_flow
from flowless.compiler.edits.routes import Route, Tally, flows_run_by, routes_of

DEAD_LETTERS = "they become dead letters"
WAIT = "let them finish first"


@dataclass
class Risk:
    why: str
    """Ends the sentence "Messages wait at this block, and …"."""
    remedy: str
    fate: str = DEAD_LETTERS
    """What becomes of them if the edit is deployed all the same."""
    only: Callable[[dict[str, Any]], bool] | None = None
    """If set, it concerns only those items of the block's own store that pass this test."""
    loses_block: bool = False
    """Whether messages that have passed the block could not find it again either."""


def placed(block: BlockOutline) -> str:
    return f"{block} ({block.at.file}:{block.at.line})" if block.at else str(block)


def one_of(blocks: list[BlockOutline]) -> str:
    return " or ".join([*map(placed, blocks[:3]), *(["another"] if blocks[3:] else [])])


class Edit:
    def __init__(self, old: Outline, new: Outline) -> None:
        self.old, self.new = old, new
        self.now = {block.key: block for block in new.blocks}
        shared = {block.key for block in old.blocks} & self.now.keys()
        self._tallies = Tally(old, shared), Tally(new, shared)
        self._routes: dict[FlowOutline, dict[Any, Route]] = {}
        self._same = {
            name
            for name, flow in old.flows.items()
            if name in new.flows and pack_flow(flow) == pack_flow(new.flows[name])
        }

    def changes(self, flow: FlowOutline) -> bool:
        """Whether it changes the old flow, or one that this calls."""
        return self.old.is_partial or any(it.name not in self._same for it in flows_run_by(self.old, flow))

    def successors(self, flow: FlowOutline) -> list[FlowOutline]:
        """The flows that will get the old one's messages."""
        flows = self.new.flows.values()
        itself = [each for each in flows if each.origin == flow.origin]
        queue = flow.queues.get("source")
        consumers = [each for each in flows if queue and each.queues.get("source") == queue]
        return itself if not consumers or set(itself) & set(consumers) else consumers

    def risk_at(self, route: Route, flow: FlowOutline) -> Risk | None:
        """For a wait of an old flow."""
        if self.new.is_partial:
            return Risk(
                "the version that would run, flowless 0.2, cannot read them", WAIT, "they may run twice"
            )
        successors = self.successors(flow)
        if not successors:
            return Risk(
                "that flow is removed", f"{WAIT}, or rename a flow in a deploy that does nothing else"
            )
        risk = next(filter(None, (self._risk_in(route, flow, each) for each in successors)), None)
        if route.block.waits == "stored" and not route.block.state.waits_in_queue:
            return risk
        if risk and successors[0].lacks_inbox:
            return replace(risk, fate="they start again, since `delivery: at-least-once` then keeps no inbox")
        return risk or self._changed_source(flow, successors[0])

    def _changed_source(self, flow: FlowOutline, successor: FlowOutline) -> Risk | None:
        if successor.takes_batches and not flow.takes_batches and not self.old.is_partial:
            return Risk("the flow now takes batches, which cannot go on in mid-flow", WAIT)
        queue = successor.queues.get("source")
        rivals = [it for it in self.new.flows.values() if queue and it.queues.get("source") == queue]
        if successor.name != flow.name and len(rivals) > 1:
            return Risk("the flow is renamed, so another flow that reads its queue could take them", WAIT)
        return None

    def _risk_in(self, route: Route, flow: FlowOutline, successor: FlowOutline) -> Risk | None:
        if successor not in self._routes:
            self._routes[successor] = routes_of(self.new, successor)
        now = self._routes[successor].get(route.at)
        if now is None or (not self.old.is_partial and list(now.frames) != list(route.frames)):
            return self._lost_way(route, now)
        if self.old.is_partial:
            return None
        moved = next(self._moves(route, now), None)
        return moved or now.block.state.risk(route.block, now.block, flow, successor)

    def _lost_way(self, route: Route, now: Route | None) -> Risk:
        for block in (route.block, *route.frames.values()):
            if block.key not in self.now and (candidates := self.new.doubts.get(block.key)):
                which = "it" if block is route.block else f"the {block} around it"
                return Risk(
                    f"flowless cannot tell whether {which} is now {one_of(candidates)}",
                    f"first deploy only a name for that {block.type}, and keep the name in this edit",
                    loses_block=block is route.block,
                )
        if route.block.key not in self.now:
            remedy = f"{WAIT}. If it is only renamed, deploy the new name before any other change to it"
            return Risk("that block is gone", remedy, loses_block=True)
        if now is None:
            return Risk("the way to it has changed, so that they cannot go on there", WAIT)
        left = [f"no longer inside {it}" for frame, it in route.frames.items() if frame not in now.frames]
        joined = [f"now inside {placed(it)}" for frame, it in now.frames.items() if frame not in route.frames]
        if {key for key, _ in route.frames} == {key for key, _ in now.frames}:
            return Risk("a block around it now keeps other state for them", WAIT)
        return Risk(f"it is {' and '.join(left + joined)}", WAIT)

    def _moves(self, route: Route, now: Route) -> Iterator[Risk]:
        before, after = self._tallies[0].progress(route), self._tallies[1].progress(now)
        remedy = f"{WAIT}, or leave the order as it was"
        once, still_once = before.behind - before.looped, after.behind - after.looped
        repeated = (before.behind - after.behind) & (after.ahead - before.ahead)
        repeated += (once - still_once) & (after.looped - before.looped)
        for token in repeated:
            why = f"{placed(self._tallies[1].blocks[token])}, which they have passed, would run again"
            yield Risk(why, remedy, "they go on, and repeat that block")
        skipped = (before.ahead - after.ahead) & (
            after.behind + after.entered - before.behind - before.entered
        )
        skipped += (before.looped - after.looped) & (still_once - once)
        for token in skipped:
            why = f"{placed(self._tallies[1].blocks[token])}, which is still ahead of them, would be skipped"
            yield Risk(why, remedy, "they go on, and skip that block")
        branches = {block.key: (block, chain.label) for block, chain in route.around}
        for block, chain in now.around:
            was, label = branches.get(block.key, (block, chain.label))
            labels = [{each.label for each in it.chains} for it in (was, block)]
            if label != chain.label and {label, chain.label} <= labels[0] & labels[1]:
                why = f"it has moved to another branch of {placed(block)}"
                yield Risk(why, remedy, "they go on in that branch")
