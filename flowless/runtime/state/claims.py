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
        self.left_behind: Item = {}
        """The item that taking the claim has replaced."""

    def take(self, deadline: float, heir: str = "") -> Item | None:
        """Gives the item that stands in the way, if any. One that was committed with this `heir` does not."""
        condition = f"{_IS_FREE} OR #heir = :heir" if heir else _IS_FREE
        # A run is interrupted at its deadline, so a claim that outlasts it was left by a crash.
        mine = {"owner": self._owner, **_lasting(deadline + 1)}
        values = {"now": self._host.clock.time(), "owner": self._owner, "heir": heir}
        is_mine, found = table_of(self._host).replace(self._key, mine, condition, **values)
        self.left_behind = found if is_mine else {}
        return None if is_mine else found

    def hold(self, until: float, due: float, heir: str) -> None:
        """Keep it while its message waits, to be taken again by that `heir`."""
        mine = {"owner": self._owner, "heir": heir, "due": due, **_lasting(until)}
        table_of(self._host).put(self._key, mine, "#owner = :owner", owner=self._owner)

    def inherit(self, rival: Item, **facts: str | float) -> bool:
        """Make a committed key this run's, unless another run has since it was read."""
        condition = "#heir = :was OR #heir = :heir"
        return table_of(self._host).put(
            self._key, {**rival, **facts}, condition, was=rival["heir"], heir=facts["heir"]
        )

    def commit(self, ttl: float, **facts: str | float) -> None:
        table_of(self._host).put(self._key, {**facts, **_lasting(self._host.clock.time() + ttl)})

    def release(self, sent: str = "") -> None:
        """`sent` is left behind for whoever takes the claim next."""
        if sent:
            table_of(self._host).put(
                self._key, {"sent": sent, "until": 0}, "#owner = :owner", owner=self._owner
            )
        else:
            table_of(self._host).delete(self._key, "#owner = :owner", owner=self._owner)


def _lasting(until: float) -> Item:
    return {"until": until, "expires": int(until) + 1}
