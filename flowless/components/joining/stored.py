"""What an edit does to open groups and to the messages at a barrier."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING, Any

from flowless.plugin.edits import WAIT, BlockOutline, FlowOutline, Risk, StoredState, fingerprint
from flowless.plugin.planning import Struct, counted
from flowless.plugin.state import key_text

if TYPE_CHECKING:
    from flowless.plugin.edits import Stores

Json = dict[str, Any]

MOST_GROUPS = 10_000
"""That `status` counts for one block."""
_HEAD = ("count", "deadline", "size", "span", "of", "opened")


class BarrierState(StoredState):
    lost = "its record of the flows that have finished"

    def facts(self, settings: Struct) -> Json:
        return {"awaits": sorted(each.flow for each in settings.await_)}

    def risk(
        self, old: BlockOutline, new: BlockOutline, flow: FlowOutline, successor: FlowOutline
    ) -> Risk | None:
        if unheard := Counter[str](old.facts.get("awaits")) - Counter(new.facts.get("awaits")):
            why = f'it would no longer hear of flow "{min(unheard)}"'
            return Risk(why, WAIT, "they wait until they time out")
        return None


class AggregateState(StoredState):
    has_checkpoints = False
    section = "groups"

    def facts(self, settings: Struct) -> Json:
        values = {
            "correlation": settings.correlation,
            "window": settings.window and {**settings.window.given, "allowed_lateness": None},
            "completionSize": settings.completion_size,
            "storeKey": settings.store_key,
        }
        flags = {
            "completionTimeout": settings.completion_timeout,
            "completionExpression": settings.completion_expression,
            "strategy": settings.expression,
        }
        facts: Json = {name: fingerprint(value) for name, value in values.items() if value}
        return facts | {name: 1 for name, value in flags.items() if value}

    def risk(
        self, old: BlockOutline, new: BlockOutline, flow: FlowOutline, successor: FlowOutline
    ) -> Risk | None:
        changed = {name for name in old.facts | new.facts if old.facts.get(name) != new.facts.get(name)}
        remedy = "let those groups close first, or undo that change"
        fate = "those with a timeout or a window close with what they have, and the rest stay open"
        if names := sorted(changed & {"correlation", "window", "strategy"}):
            why = f"with another {' and '.join(names)}, no message could join their groups"
            return Risk(why, remedy, fate, lambda head: True)

        has_other_splits = _splits_before(old, flow) != _splits_before(new, successor)
        closes_by_count = new.facts.keys() & {"completionSize", "completionExpression"}

        def is_stuck(head: Json) -> bool:
            if "span" in head or "of" in head:
                # With a timeout, an element that ends on its way leaves no gap.
                loses_gaps = "completionTimeout" in changed and "deadline" not in head
                return has_other_splits or "completionSize" in changed or loses_gaps
            return not (closes_by_count or "deadline" in head or "size" in head)

        if has_other_splits or changed - {"storeKey"}:
            what = "the splits before it" if has_other_splits else " and ".join(sorted(changed))
            why = f"after the change to {what}, their groups could not be completed"
            return Risk(why, remedy, fate, is_stuck)
        return None

    def held(self, stores: Stores, block: BlockOutline, risk: Risk | None) -> str:
        if not (heads := list(filter(risk.only if risk else None, _open_groups(stores, block)))):
            return ""
        return f"{counted(_messages(heads), 'message')} in {counted(len(heads), 'open group')}"

    def fate(self, is_removed: bool) -> str:
        stay = "the groups stay in the table, where `flowless status` lists them, until the block is back"
        return stay if is_removed else ""

    def status(self, stores: Stores, flow: str, blocks: list[BlockOutline]) -> list[Json]:
        return [
            {
                "flow": flow,
                "block": block.label,
                "groups": len(heads),
                "messages": _messages(heads),
                "hasMore": len(heads) == MOST_GROUPS,
                "oldest": float(min(head["opened"] for head in heads)) if heads else None,
                "removed": block.is_removed,
            }
            for block in blocks
            if (heads := _open_groups(stores, block, MOST_GROUPS)) or not block.is_removed
        ]


def _open_groups(stores: Stores, block: BlockOutline, most: int = 0) -> list[Json]:
    entries = stores.query(f"group#roster#{key_text(*block.key)}", "open#", most)
    return list(stores.get_all(((it["group"], it["head"]) for it in entries), _HEAD))


def _messages(heads: list[Json]) -> int:
    return int(sum(head["count"] for head in heads))


def _splits_before(block: BlockOutline, flow: FlowOutline) -> list[Any]:
    earlier = flow.process.blocks[: flow.process.blocks.index(block)]
    return [each.key for each in earlier if each.type in ("split", "aggregate")]
