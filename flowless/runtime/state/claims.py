"""The right to do one thing once. Its item has an `owner` only while that is under way."""

from __future__ import annotations

from flowless.runtime.state.table import table_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from flowless.runtime.host import Host
    from flowless.runtime.state.table import Item

ACTIONS = ("PutItem", "DeleteItem")

# The SDK's repeat of a claim that did succeed must not lose to itself.
_IS_FREE = "attribute_not_exists(#pk) OR #until <= :now OR #owner = :owner"


class Claim:
    def __init__(self, host: Host, partition: str, owner: str) -> None:
        self._host = host
        self._key = partition, "claim"
        self._owner = owner

    def take(self, deadline: float, heir: str = "") -> Item | None:
        """Gives the item that stands in the way, if any. One that was committed with this `heir` does not."""
        condition = f"{_IS_FREE} OR #heir = :heir" if heir else _IS_FREE
        # A run is interrupted at its deadline, so a claim that outlasts it was left by a crash.
        mine = {"owner": self._owner, **_lasting(deadline + 1)}
        values = {"now": self._host.clock.time(), "owner": self._owner, "heir": heir}
        return table_of(self._host).claim(self._key, mine, condition, **values)

    def commit(self, ttl: float, **facts: str) -> None:
        table_of(self._host).put(self._key, {**facts, **_lasting(self._host.clock.time() + ttl)})

    def release(self) -> None:
        table_of(self._host).delete(self._key, "#owner = :owner", owner=self._owner)


def _lasting(until: float) -> Item:
    return {"until": until, "expires": int(until) + 1}
