"""Reads how far flowless 0.2 had come in a file."""

from __future__ import annotations

from flowless.plugin.limits import REMEMBERED
from flowless.plugin.state import table_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from flowless.plugin.delivery import Delivery

PLACES = "file#"


def file_place(delivery: Delivery, file: str) -> dict[str, Any] | None:
    """Version 1 read a file in numbered tasks, stored as `turn`. None if another task has the rest."""
    turn = delivery.sys["data"]["turn"]
    item = table_of(delivery.invocation.host).update(
        (PLACES + file, "-"),
        "SET #v = :v, #turn = :last, #by = :turn, #expires = :expires",
        "attribute_not_exists(#turn) OR #turn <= :turn OR #by = :turn",
        turn=turn,
        last=10**12,
        expires=int(delivery.invocation.host.clock.time() + REMEMBERED),
    )
    if item is None:
        return None
    return {name: item[name] for name in ("offset", "line") if name in item} | (
        {"goesOn": True} if turn else {}
    )
