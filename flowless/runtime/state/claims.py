"""The right to do one thing once. Its item has an `owner` only while that is under way."""

from __future__ import annotations

from flowless.runtime.state.leases import Lease, lease_end
from flowless.runtime.state.table import table_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from flowless.runtime.host import Host
    from flowless.runtime.state.table import Item

ACTIONS = ("PutItem", "DeleteItem")
SUCCESSOR = "heir"
"""The stored attribute that says who may take a claim over."""

# The SDK's repeat of a claim that did succeed must not lose to itself.
_IS_FREE = "attribute_not_exists(#pk) OR #until <= :now OR #owner = :me"
_IS_SUCCESSOR = f"#{SUCCESSOR} = :successor"


class Claim(Lease):
    def __init__(self, host: Host, partition: str, owner: str = "") -> None:
        super().__init__(table_of(host), (partition, "claim"), owner)
        self._clock = host.clock
        self.left_behind: Item = {}
        """The item that taking the claim has replaced."""

    def take(self, deadline: float, successor: str = "") -> Item | None:
        """Gives the item that stands in the way, if any. One that names this `successor` does not."""
        condition = f"{_IS_FREE} OR {_IS_SUCCESSOR}" if successor else _IS_FREE
        mine = {"owner": self.owner, **_valid_until(lease_end(deadline))}
        values = {"now": self._clock.time(), "me": self.owner, "successor": successor}
        is_mine, found = self.table.replace(self.key, mine, condition, **values)
        self.left_behind = found if is_mine else {}
        return None if is_mine else found

    def hold(self, until: float, due: float, successor: str) -> None:
        """Keep it while its message waits, to be taken again by that `successor`."""
        mine = {"owner": self.owner, SUCCESSOR: successor, "due": due, **_valid_until(until)}
        self.table.put(self.key, mine, self.is_mine, me=self.owner)

    def take_over(self, other_claim: Item, **facts: str | float) -> bool:
        """Make a committed key this run's, unless another run has since it was read."""
        values = {"was": other_claim[SUCCESSOR], "successor": facts[SUCCESSOR]}
        return self.table.put(
            self.key, other_claim | facts, f"#{SUCCESSOR} = :was OR {_IS_SUCCESSOR}", **values
        )

    def commit(self, ttl: float, **facts: str | float) -> None:
        self.table.put(self.key, {**facts, **_valid_until(self._clock.time() + ttl)})

    def release(self, sent: str = "") -> None:
        """`sent` is left behind for whoever takes the claim next."""
        if sent:
            self.table.put(self.key, {"sent": sent, "until": 0}, self.is_mine, me=self.owner)
        else:
            self.table.delete(self.key, self.is_mine, me=self.owner)


def _valid_until(until: float) -> Item:
    return {"until": until, "expires": int(until) + 1}
