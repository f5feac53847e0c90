"""What commands need to know of the runs that these blocks keep."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from flowless.components.workflow.links import LINKS
from flowless.components.workflow.operating import STATES, Runs, describe, records_in
from flowless.components.workflow.slots import SLOTS
from flowless.plugin.edits import WAIT, BlockOutline, FlowOutline, Outline, Risk, StoredState
from flowless.plugin.planning import Struct, counted
from flowless.plugin.state import key_of

if TYPE_CHECKING:
    from flowless.plugin.edits import Stores
    from flowless.plugin.state import Item

Json = dict[str, Any]


class ThrottleState(StoredState):
    lost = "its count"
    transient_items = (SLOTS,)


class SenderState(StoredState):
    transient_items = (LINKS,)


class _RunState(StoredState):
    def summary(self, stores: Stores) -> dict[str, list[Json]]:
        counts = Counter((record["flow"], record["state"]) for record in _records(stores))
        flows = sorted({flow for flow, _ in counts})
        return {
            "runs": [{"flow": flow, **{state: counts[flow, state] for state in STATES}} for flow in flows]
        }

    def discard(self, stores: Stores, flow: FlowOutline, block: BlockOutline, ids: Collection[str]) -> None:
        for record in _records(stores):
            if record["flow"] == flow.name and record["id"] in ids:
                stores.items.delete(key_of(record), "attribute_not_exists(#message)")

    def act(self, action: str, values: Json, stores: Stores, outline: Outline) -> str | None:
        runs = Runs(stores, outline)
        if action == "signal":
            id = runs.signal(values["signal"], values["key"], values.get("value"))
            return f"run {id} has the signal" if id else "no run waits for it, so the signal is kept"
        if action == "cancel":
            runs.cancel(record := runs.find_one(values["run"]))
            return f"run {record['id']} is being cancelled"
        return None


class StepState(_RunState):
    def facts(self, settings: Struct) -> Json:
        return {"compensates": 1} if settings.compensate else {}

    def risk(
        self, old: BlockOutline, new: BlockOutline, flow: FlowOutline, successor: FlowOutline
    ) -> Risk | None:
        if old.facts and not new.facts:
            remedy = f"{WAIT}, or keep a compensate chain that only logs"
            return Risk("its compensate chain is gone", remedy, only=bool, loses_block=True)
        return None

    def held(self, stores: Stores, block: BlockOutline, risk: Risk | None) -> str:
        if not (risk and risk.loses_block and (block.facts or risk.only)):
            return ""
        steps = (step for record in _records(stores) for step in describe(record)["steps"])
        count = sum(it["name"] == block.label and it["finished"] > it["compensated"] for it in steps)
        return f"{counted(count, 'run')} that may need its compensation" if count else ""

    def fate(self, is_removed: bool) -> str:
        return "that compensation fails, and makes a dead letter"


class WaitState(_RunState):
    def waiting(self, stores: Stores) -> list[Json]:
        return [describe(record) for record in _records(stores) if record["state"] == "waiting"]

    def held(self, stores: Stores, block: BlockOutline, risk: Risk | None) -> str:
        count = sum("message" in it and it["at"] == "/".join(block.key) for it in _records(stores))
        return counted(count, "waiting run") if count else ""

    def risk(
        self, old: BlockOutline, new: BlockOutline, flow: FlowOutline, successor: FlowOutline
    ) -> Risk | None:
        if flow.name != successor.name:
            return Risk("its flow is renamed, which takes their timers away", WAIT, "they never go on")
        if old.facts != new.facts:
            why = f'it would no longer hear of the signal "{old.facts["signal"]}"'
            return Risk(why, WAIT, "they wait until they time out")
        return None


class SignalState(WaitState):
    def facts(self, settings: Struct) -> Json:
        return {"signal": settings.signal}


@lru_cache(maxsize=1)
def _records(stores: Stores) -> list[Item]:
    """Each block asks, and one reading serves them all."""
    return records_in(stores)
