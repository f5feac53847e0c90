"""The outline of a service's flows in its stack, by which the next deploy knows their blocks."""

from __future__ import annotations

import re
from typing import Any

from flowless.aws.stack.builder import Stack
from flowless.aws.stack.metadata import Template, description_of, redescribed
from flowless.aws.stack.state import BUCKET_ID
from flowless.compiler.edits.keys import remember
from flowless.compiler.edits.outline import BlockOutline, ChainOutline, FlowOutline, Outline, outline_of
from flowless.runtime.queues.limits import DEFERRED_MESSAGES


def add(stack: Stack) -> None:
    if _keeps_anything(stack.description):
        stack.description["outline"] = outline_of(stack.service).to_json()


def outline_in(template: Template) -> Outline:
    """Its flows have no blocks if nothing of the service outlives a run."""
    description = description_of(template)
    return Outline.from_json(description["outline"]) if "outline" in description else _first_format(template)


def with_history_of(current: Template, earlier: Template) -> Template:
    """For a rollback: the keys of the version that it undoes must never go to other blocks."""
    if "outline" not in description_of(earlier):
        return earlier
    undone, restored = outline_in(current), outline_in(earlier)
    remember(undone, restored)
    return redescribed(earlier, outline=restored.to_json())


def _keeps_anything(description: dict[str, Any]) -> bool:
    return "table" in description or bool(description.get("queues"))


def _first_format(template: Template) -> Outline:
    """flowless 0.2 listed only the keys of the blocks that park messages."""
    description = description_of(template)
    flows = {}
    for name in description["flows"]:
        blocks = [_parking_block(name, each) for each in description.get("parking", {}).get(name, ())]
        queues = {
            "own" if queue["kind"] == "own" else "source": [key, queue["name"], queue["deadLetterName"]]
            for key, queue in description["queues"].items()
            if name in queue["flows"]
        }
        flows[name] = FlowOutline(name, name, [ChainOutline("process", blocks)], queues=queues)
    bucket = template["Resources"].get(BUCKET_ID, {}).get("Properties", {})
    rules = bucket.get("LifecycleConfiguration", {}).get("Rules", ())
    defers = any(rule["Prefix"] == DEFERRED_MESSAGES for rule in rules)
    return Outline(flows, has_old_checkpoints=defers, is_partial=_keeps_anything(description))


def _parking_block(flow: str, identity: str) -> BlockOutline:
    type, _, name = re.sub(r":\d+/\d+$", "", identity).partition(":")
    return BlockOutline(type, name, (flow, identity), waits="stored")
