"""The messages that wait in a deployed stack."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection
from typing import Any

from flowless.aws.account import at_once
from flowless.aws.deployed import DeployedStack
from flowless.aws.sqs import depths
from flowless.aws.stack.outline import outline_in
from flowless.aws.stack.state import TABLE_ID
from flowless.compiler.edits.routes import flows_run_by
from flowless.compiler.edits.state import built_in_states
from flowless.compiler.edits.stores import Stores
from flowless.runtime.queues.objects import Bucket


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

    described, account = stack.description, stack.account
    table = described["table"] if "table" in described and TABLE_ID in stack.physical_ids else None
    name = described.get("bucket")
    bucket = Bucket(account, name, account.id, account.region) if name else None
    return Stores(account, table, depth, bucket, lambda queue: stack.queue_url(ids[queue]))


def stored_status(stack: DeployedStack, flow: str | None = None) -> dict[str, list[dict[str, Any]]]:
    """What the blocks keep outside the queues, by section. Blocks that were removed may have left some."""
    outline, stores = outline_in(stack.template), stores_of(stack)
    names = {each.origin: each.name for each in outline.flows.values()}
    blocks = defaultdict(list)
    for block in (*outline.blocks, *outline.retired) if stores.table else ():
        name = names.get(block.key[0], block.key[0])
        if block.state.section and flow in (None, name):
            blocks[block.state, name].append(block)
    found = at_once(lambda key: key[0].status(stores, key[1], blocks[key]), blocks)
    status: dict[str, list[dict[str, Any]]] = {
        it.section: [] for it in built_in_states("block") if it.section
    }
    for (state, _), rows in zip(blocks, found, strict=True):
        status[state.section] += rows
    for state in {block.state for block in outline.blocks} if stores.table and not flow else ():
        status |= state.summary(stores)
    return status


def forget_discarded(stack: DeployedStack, flow: str, event_ids: Collection[str]) -> None:
    """Let go of what blocks keep for the redrive of these dead letters."""
    outline = outline_in(stack.template)
    if flow in outline.flows:
        stores, flows = stores_of(stack), list(flows_run_by(outline, outline.flows[flow]))
        origins = {each.origin for each in flows}
        for block in (*outline.blocks, *outline.retired):
            if block.key[0] in origins:
                block.state.discard(stores, flows[0], block, event_ids)
