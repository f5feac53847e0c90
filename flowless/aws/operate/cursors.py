"""Where a deployed service's `paginate` blocks stand."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING, Any, cast

from flowless.aws.account import at_once
from flowless.aws.deployed import DeployedStack
from flowless.language.problems import UserError
from flowless.runtime.state import cursors

if TYPE_CHECKING:
    from flowless.runtime.aws.clients import Aws


def cursors_of(stack: DeployedStack, flow: str | None = None) -> list[dict[str, Any]]:
    def read(name: str) -> list[dict[str, Any]]:
        found = cursors.read_cursors(*_table_of(stack), name, time.time())
        return [{"flow": name, **cursor} for cursor in found]

    return [cursor for found in at_once(read, _paging_flows(stack, flow)) for cursor in found]


def reset_cursors(stack: DeployedStack, flow: str, key: str | None) -> int:
    [name] = _paging_flows(stack, flow)
    return cursors.reset_cursors(*_table_of(stack), name, key)


def _table_of(stack: DeployedStack) -> tuple[Aws, str]:
    # The table's code asks only for a client.
    return cast("Aws", stack.account), stack.description["table"]


def _paging_flows(stack: DeployedStack, chosen: str | None) -> list[str]:
    parking = stack.description.get("parking", {})
    flows = [flow for flow, blocks in parking.items() if any(each.startswith("paginate") for each in blocks)]
    if chosen and chosen not in flows:
        stack.function_name(chosen)
        raise UserError(f'stack {stack.name}: flow "{chosen}" has no paginate block')
    return [chosen] if chosen else flows
