"""The messages that wait in a deployed stack."""

from __future__ import annotations

from typing import Any

from flowless.aws.account import at_once
from flowless.aws.deployed import DeployedStack
from flowless.aws.sqs import depths
from flowless.aws.stack.outline import outline_in
from flowless.aws.stack.state import TABLE_ID
from flowless.compiler.edits.outline import BlockOutline
from flowless.compiler.edits.stores import Stores

MOST_GROUPS = 10_000
"""That are counted for one block."""


def stores_of(stack: DeployedStack) -> Stores:
    ids = {
        queue[name]: queue[id]
        for queue in stack.description.get("queues", {}).values()
        for name, id in (("name", "logicalId"), ("deadLetterName", "deadLetterLogicalId"))
    }

    def depth(queue: str) -> int:
        # A queue can be another's, or one that a deploy has yet to make.
        url = stack.physical_ids.get(ids[queue])
        return sum(depths(stack.account, url).values()) if url else 0

    return Stores(stack.account.client, stack.description.get("table"), depth)


def open_groups_of(stack: DeployedStack) -> list[dict[str, Any]]:
    """For each `aggregate`, and each removed one that has left groups. Their messages are in no queue."""
    if TABLE_ID not in stack.physical_ids:
        return []
    outline, stores = outline_in(stack.template), stores_of(stack)
    names = {flow.origin: flow.name for flow in outline.flows.values()}

    def count(block: BlockOutline) -> dict[str, Any]:
        heads = stores.open_groups(block.key, MOST_GROUPS)
        return {
            "flow": names.get(block.key[0], block.key[0]),
            "block": block.label,
            "groups": len(heads),
            "messages": int(sum(head["count"] for head in heads)),
            "hasMore": len(heads) == MOST_GROUPS,
            "oldest": float(heads[0]["opened"]) if heads else None,
            "removed": block in outline.retired,
        }

    blocks = [block for block in (*outline.blocks, *outline.retired) if block.type == "aggregate"]
    return [row for row in at_once(count, blocks) if row["groups"] or not row["removed"]]
