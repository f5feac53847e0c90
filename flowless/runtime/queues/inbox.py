"""Remembers which messages have completed, which are running, and how often each was tried.

One item for each id in a queue, `inbox#<queue>#<id>`:

    v, expires     the format, and the item's time to live
    holder, lease  the run that has claimed it, and the time by which Lambda will have ended that run
    done           it completed, and is not to run again before this time
    tries:<copy>   the attempts of one SQS message; a resent or redriven copy starts anew
    wait:<copy>    how far its run had come when it was deferred (see `deferral`)
    dead:<copy>    that SQS message is in the dead-letter queue
"""

from __future__ import annotations

from os import urandom

from flowless.runtime.queues.limits import INBOX, RETENTION
from flowless.runtime.state.table import Table

TYPE_CHECKING = False
if TYPE_CHECKING:
    from flowless.runtime.queues.delivery import Delivery
    from flowless.runtime.state.table import Item

_TAKE_OVER = (
    "SET #v = :v, #expires = :expires, #holder = :holder, #lease = :lease REMOVE #done ADD #tries :one"
)
_IS_FREE = (
    "(attribute_not_exists(#done) OR #done < :now)"
    " AND (attribute_not_exists(#lease) OR #lease < :now) AND attribute_not_exists(#dead)"
)
_LEASE_MARGIN = 2
"""Seconds past the invocation's deadline, for Lambda's own last moment and for clocks that differ."""


class Claim:
    """The right to run one delivery, where the source has no inbox."""

    counts_crashes = False

    def __init__(self, delivery: Delivery) -> None:
        self._delivery = delivery
        self.attempt = 0
        """From 1, once the claim is held."""
        self.busy_for = 0.0
        """If another run holds the claim, the seconds for which it can."""
        self.kept = ""
        """What an earlier delivery asked to `keep`."""

    def take(self) -> None:
        """Afterwards, with neither an `attempt` nor `busy_for`, there is nothing left to do."""
        self.attempt = self._delivery.receives

    def complete(self) -> None:
        pass

    def release(self, *, counted: bool = True, keep: str = "") -> None:
        """Let the message be tried again."""

    def bury(self) -> None:
        """Record that this copy is a dead letter."""


class InboxClaim(Claim):
    counts_crashes = True

    def __init__(self, delivery: Delivery) -> None:
        super().__init__(delivery)
        host, copy = delivery.invocation.host, delivery.record["messageId"]
        self._names = {name: f"{name}:{copy}" for name in ("tries", "wait", "dead")}
        self._table = Table(host.aws, host.config["table"], self._names)
        self._key = (f"{INBOX}{delivery.queue['name']}#{delivery.id}", "-")
        self._holder = urandom(8).hex()

    def take(self) -> None:
        invocation, names = self._delivery.invocation, self._names
        now = invocation.host.clock.time()
        claim = {
            "expires": int(now + RETENTION),
            "holder": self._holder,
            "lease": int(invocation.deadline + _LEASE_MARGIN),
        }
        item: Item = {}
        if self._delivery.receives == 1:
            # Most messages are new, and this is the cheaper write.
            first = {**claim, names["tries"]: 1}
            obstacle = self._table.claim(self._key, first, "attribute_not_exists(pk)")
            item = first if obstacle is None else obstacle
        if item.get("holder") != self._holder and item.get("done", -1) < now:
            item = self._table.try_update(self._key, _TAKE_OVER, _IS_FREE, now=int(now), one=1, **claim)
        # A write that the SDK retried can find its own first try there.
        if item.get("holder") == self._holder:
            self.attempt = item[names["tries"]]
            self.kept = item.get(names["wait"], "")
        elif "done" not in item and names["dead"] not in item:
            self.busy_for = max(item["lease"] - now, 0) + 1

    def complete(self) -> None:
        until = int(self._delivery.invocation.host.clock.time() + RETENTION)
        self._table.put(self._key, {"done": until, "expires": until})

    def release(self, *, counted: bool = True, keep: str = "") -> None:
        change = "SET #wait = :keep ADD #tries :refund" if keep else "ADD #tries :refund"
        self._let_go(change, keep=keep, refund=0 if counted else -1)

    def bury(self) -> None:
        self._let_go("SET #dead = :dead", dead=True)

    def _let_go(self, change: str, **values: object) -> None:
        change += " REMOVE #holder, #lease"
        self._table.update(self._key, change, "#holder = :holder", holder=self._holder, **values)
