"""One run's hold on an item of the table. The inbox, `dedupe`, `cron` and `paginate` all build on it."""

from __future__ import annotations

from os import urandom

from flowless.runtime.state.table import setting

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from flowless.runtime.state.table import Item, Key, Table


def lease_end(deadline: float) -> float:
    """A run is interrupted at its deadline, so a lease that outlasts it was left by a crash."""
    return deadline + 1


class Lease:
    """The item names its owner in `attribute`, so a run that has lost the lease cannot write to it."""

    def __init__(self, table: Table, key: Key, owner: str = "", attribute: str = "owner") -> None:
        self.table = table
        self.key = key
        self.owner = owner or urandom(8).hex()
        self.is_mine = f"#{attribute} = :me"

    def update(self, changes: Item, or_else: str = "", /, **values: Any) -> Item | None:
        """Gives the changed item, or None if it has another owner and `or_else` does not hold either."""
        condition = f"{self.is_mine} OR {or_else}" if or_else else self.is_mine
        return self.table.update(self.key, setting(changes), condition, me=self.owner, **changes, **values)
