"""Where a deployed service's `paginate` blocks stand."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING, Any, cast

from flowless.aws.account import at_once
from flowless.aws.deployed import DeployedStack
from flowless.aws.stack.outline import outline_in
from flowless.components.paging import cursors
from flowless.language.problems import UserError

if TYPE_CHECKING:
    from flowless.runtime.aws.clients import Aws


def cursors_of(stack: DeployedStack, flow: str | None = None) -> list[dict[str, Any]]:
    def read(paging: tuple[str, str]) -> list[dict[str, Any]]:
        found = cursors.read_cursors(*_table_of(stack), paging[1], time.time())
        return [{"flow": paging[0], **cursor} for cursor in found]

    return [cursor for found in at_once(read, _paging_flows(stack, flow).items()) for cursor in found]


def reset_cursors(stack: DeployedStack, flow: str, key: str | None) -> int:
    return cursors.reset_cursors(*_table_of(stack), _paging_flows(stack, flow)[flow], key)


def _table_of(stack: DeployedStack) -> tuple[Aws, str]:
    # The table's code asks only for a client.
    return cast("Aws", stack.account), stack.description["table"]


def _paging_flows(stack: DeployedStack, chosen: str | None) -> dict[str, str]:
    """Each with the name that its cursors are stored under, which is an earlier one if it was renamed."""
    outline = outline_in(stack.template)
    flows = {
        flow.name: flow.origin
        for flow in outline.flows.values()
        if any(block.type == "paginate" for block in flow.blocks)
    }
    if chosen and chosen not in flows:
        stack.function_name(chosen)
        raise UserError(f'stack {stack.name}: flow "{chosen}" has no paginate block')
    return {chosen: flows[chosen]} if chosen else flows
