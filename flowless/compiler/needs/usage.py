"""What plans say that their blocks and sources use on a run that succeeds. `flowless cost` prices it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

Count = float | Callable[[int], float]
"""A number, or a function of the number of elements that the estimate assumes for a list or a group."""


@dataclass(frozen=True)
class Calls:
    operation: str
    """As `service:Operation`."""
    times: Count = 1
    units: Count = 1
    """The billed units of each call, such as the write units of a DynamoDB transaction."""


STORE_CALLS = {
    "read": [Calls("dynamodb:GetItem")],
    "write": [Calls("dynamodb:UpdateItem")],
    "update": [Calls("dynamodb:GetItem", 2), Calls("dynamodb:TransactWriteItems", units=4)],
    "delete": [Calls("dynamodb:DeleteItem")],
}
"""For one use of the object store. A transaction takes two units for each item."""


@dataclass
class Usage:
    """Of one pass through a block, or of one message from a source."""

    calls: list[Calls] = field(default_factory=list)
    store_calls: list[Calls] = field(default_factory=list)
    tasks: Count = 0
    """Messages on the function's internal queue that start no run, such as timers."""
    runs: Count | None = None
    """If the rest of the flow goes on from the internal queue: in how many runs."""
    log_lines: int = 0
    log_events: int = 0


def number(count: Count, elements: int) -> float:
    return count(elements) if callable(count) else count
