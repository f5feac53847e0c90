"""Says what an edit does to the messages that are waiting now."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from flowless.compiler.edits.outline import BlockOutline, FlowOutline, Outline
from flowless.compiler.edits.risks import WAIT, Edit, Risk, one_of, placed
from flowless.compiler.edits.routes import Route, routes_of
from flowless.compiler.edits.state import state_of
from flowless.compiler.edits.stores import Stores
from flowless.compiler.registry import built_in
from flowless.language.problems import counted

_UPGRADE = (
    "flowless 0.2 deployed this stack and kept no outline of its flows, so this deploy can follow no edit; "
    "if you have edited them, first deploy them as they were"
)


@dataclass(frozen=True)
class Stranding:
    """Messages that would not go on as they should."""

    place: str
    messages: str
    why: str
    remedy: str
    fate: str
    """What becomes of them if the edit is deployed all the same."""

    def __str__(self) -> str:
        return f"{self.place} holds {self.messages}, and {self.why}"


@dataclass
class Effects:
    stranded: list[Stranding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def effects_of(old: Outline, new: Outline, stores: Stores) -> Effects:
    """It reads the table only if the edit puts some wait at risk."""
    if old.is_partial and new.is_partial:
        return Effects()
    return _Survey(Edit(old, new), stores).run()


class _Survey:
    def __init__(self, edit: Edit, stores: Stores) -> None:
        self._edit = edit
        self._stores = stores
        self._effects = Effects()

    def run(self) -> Effects:
        edit, notes = self._edit, self._effects.notes
        if edit.old.is_partial:
            notes.append(_UPGRADE)
        for flow in filter(edit.changes, edit.old.flows.values()):
            risks = {route: edit.risk_at(route, flow) for route in routes_of(edit.old, flow).values()}
            count = len(self._effects.stranded)
            self._check_first_format(flow)
            if any(risks.values()):
                for route, risk in risks.items():
                    self._check(flow, route, risk)
            elif risks and len(self._effects.stranded) == count:
                notes.append(f'in flow "{flow.name}", all that waits goes on where it is')
            for block in flow.blocks:
                if block.key not in edit.now and not edit.new.is_partial and block.state.lost:
                    notes.append(f"warning: {self._forgetting(flow, block)}")
        return self._effects

    def _forgetting(self, flow: FlowOutline, block: BlockOutline) -> str:
        text = f'{block} in flow "{flow.name}" is gone, and with it {block.state.lost}'
        if candidates := self._edit.new.doubts.get(block.key):
            text += f"; if it is now {one_of(candidates)}, first deploy only a name for it"
        return text

    def _check(self, flow: FlowOutline, route: Route, risk: Risk | None) -> None:
        place, stores = self._place(flow, route), self._stores
        block, is_narrow = self._edit.now.get(route.block.key, route.block), bool(risk and risk.only)
        found = self._checkpoints(flow, route.at) if block.state.has_checkpoints and not is_narrow else []
        if held := block.state.held(stores, block, risk):
            found.append(held)
        if risk and not is_narrow and not found and (stored := self._stored(flow, route)):
            found.append(stored)
        if risk and found:
            fate = (held and block.state.fate(block.key not in self._edit.now)) or risk.fate
            self._effects.stranded.append(Stranding(place, " and ".join(found), risk.why, risk.remedy, fate))
        elif found:
            self._effects.notes.append(
                f"{place} holds {' and '.join(found)}, which the edit leaves as they are"
            )
        elif risk and not is_narrow:
            self._effects.notes.append(
                f"no message waits at {place}; if one comes before the change, {risk.why}"
            )

    def _place(self, flow: FlowOutline, route: Route) -> str:
        block = self._edit.now.get(route.block.key, route.block)
        calls = "".join(f', which calls "{each.calls}"' for each, _ in route.around if each.calls)
        if block.at or block.name or self._edit.old.is_partial:
            return f'{placed(block)} in flow "{flow.name}"{calls}{calls and ","}'
        position = ".".join(str(step.chain.blocks.index(step.block) + 1) for step in route.steps)
        return f'{block} (block {position}) in flow "{flow.name}"{calls}{calls and ","}'

    def _checkpoints(self, flow: FlowOutline, at: tuple[Any, ...]) -> list[str]:
        if not flow.queues:
            return []
        if self._stores.checkpoints is None:
            held = sum(self._stores.depth(name) for _, *names in flow.queues.values() for name in names)
            return (
                [f"up to {counted(held, 'message')} (the table is too large to look through)"] if held else []
            )
        queues = [name for _, name, _ in flow.queues.values()]
        counts = Counter(it.is_dead for it in self._stores.checkpoints if it.at == at and it.queue in queues)
        return [
            counted(counts[is_dead], "dead letter" if is_dead else "message") for is_dead in sorted(counts)
        ]

    def _stored(self, flow: FlowOutline, route: Route) -> str:
        """Only by receiving them could those in the internal queue be told apart."""
        source = state_of(built_in("source", flow.source))
        can_store = source.uses_own_queue or any(step.block.waits == "stored" for step in route.steps)
        if not (can_store and "own" in flow.queues):
            return ""
        key, *names = flow.queues["own"]
        held = sum(map(self._stores.depth, names))
        return f"up to {counted(held, 'message')} (those in queue {key} and its dead letters)" if held else ""

    def _check_first_format(self, flow: FlowOutline) -> None:
        """A checkpoint of flowless 0.2 finds its top-level block by its label, and not by a key."""
        edit = self._edit
        if not (edit.old.has_old_checkpoints and flow.queues):
            return
        successor = next(iter(edit.successors(flow)), None)
        now = _labels(successor) if successor else {}
        if edit.old.is_partial:
            found = {it.at for it in self._stores.checkpoints or () if isinstance(it.at[0], str)}
            lost = {at: f'"{at[0]}"' for at in sorted(found) if at not in now}
        else:
            waiting = {route.steps[0].block for route in routes_of(edit.old, flow).values()}
            lost = {
                at: placed(edit.now.get(block.key, block))
                for at, block in _labels(flow).items()
                if block in waiting
                and block.waits != "stored"
                and (at not in now or now[at].key != block.key)
            }
        for at, block in lost.items():
            if messages := " and ".join(self._checkpoints(flow, at)):
                why = "flowless 0.2 deferred them, so they find that block only by its name and its order"
                remedy = f"{WAIT}, or leave the top-level blocks called {at[0]} as they were"
                place = f'{block} in flow "{flow.name}"'
                self._effects.stranded.append(Stranding(place, messages, why, remedy, Risk.fate))


def _labels(flow: FlowOutline) -> dict[tuple[Any, ...], BlockOutline]:
    labels = [block.label for block in flow.process.blocks]
    return {
        (block.label, labels[:index].count(block.label), labels.count(block.label)): block
        for index, block in enumerate(flow.process.blocks)
    }
