"""Remembers which messages have completed, which are running, and how far each has come.

One item for each id in a queue, `inbox#<queue>#<id>`:

    v, expires       the format, and the item's time to live. It has none while a message needs it to go on
    holder, lease    the run that has claimed it, and the time by which Lambda will have ended that run
    done             it completed, and is not to run again before this time
    attempts:<copy>  those of one SQS message; a redriven copy starts anew
    dead:<copy>      that SQS message is in the dead-letter queue
    resume           its checkpoint, a continuation; `at`, `until` and `flow` say where and when it goes on
    progress         its finished sends and its counters
    buried           it is a dead letter, with content that has this fingerprint
    restarted        a redrive has given up its checkpoint

flowless 0.2 wrote `tries:<copy>` and `wait:<copy>`, which `state.version1` reads.
"""

from __future__ import annotations

from flowless.runtime.queues.limits import INBOX, RETENTION, WAITING
from flowless.runtime.state.leases import Lease, lease_end
from flowless.runtime.state.table import Table, digest

TYPE_CHECKING = False
if TYPE_CHECKING:
    from flowless.runtime.continuation import Continuation
    from flowless.runtime.queues.delivery import Delivery
    from flowless.runtime.queues.objects import Bucket
    from flowless.runtime.state.table import Item, Key

_TAKE_OVER = (
    "SET #v = :v, #expires = :expires, #holder = :holder, #lease = :lease REMOVE #done ADD #attempts :counted"
)
_IS_NOT_BURIED = "(attribute_not_exists(#buried) OR attribute_exists(#attempts))"
_IS_FREE = (
    "(attribute_not_exists(#done) OR #done < :now)"
    " AND (attribute_not_exists(#lease) OR #lease < :now) AND attribute_not_exists(#dead)"
)
BLOB_FIELDS = ("resume", "progress")
"""The attributes that can stand for an object."""


class DeliveryClaim:
    """The right to run one delivery, where the source has no inbox."""

    counts_crashes = False
    has_checkpoint = False

    def __init__(self, delivery: Delivery) -> None:
        self.delivery = delivery
        self.busy_for = 0.0
        """If another run holds the claim, the seconds for which it can."""
        self.item: Item = {}

    def take(self) -> None:
        """Gives the delivery its `attempt`. With neither that nor `busy_for`, there is nothing left to do."""
        self.delivery.attempt = self.delivery.receives

    def complete(self) -> None:
        pass

    def save(self, continuation: Continuation | None = None) -> None:
        """Store the delivery's progress, and a new checkpoint if there is one."""

    def release(self, *, counted: bool, continuation: Continuation | None = None) -> None:
        """Save, and let the message be tried again."""

    def hand_over(self) -> None:
        """Release it to the copy that has been sent in this one's place."""

    def keep_for_dead_letter(self) -> None:
        """Before the dead letter is sent, since it must not exist without what its redrive needs."""

    def mark_dead(self) -> None:
        """Record that this copy is a dead letter."""


class InboxClaim(DeliveryClaim):
    counts_crashes = True

    def __init__(self, delivery: Delivery) -> None:
        super().__init__(delivery)
        host, copy = delivery.invocation.host, delivery.record["messageId"]
        self._names = {name: f"{name}:{copy}" for name in ("attempts", "dead")}
        self._host = host
        self.key = key_of(delivery.queue["name"], delivery.id)
        self._table = Table(host.aws, host.config["table"], self._names)
        self._lease = Lease(self._table, self.key, attribute="holder")
        self.changes: Item = {}
        """For the next write. None removes an attribute."""
        self.stored_progress = "{}"
        """The JSON of the progress as it was last read or written."""

    def take(self) -> None:
        delivery, names, table = self.delivery, self._names, self._table
        now = self._host.clock.time()
        claim = {
            "expires": int(now + RETENTION),
            "holder": self._lease.owner,
            "lease": int(lease_end(delivery.invocation.deadline)) + 1,
        }
        item: Item = {}
        # What a crash leaves in the item. A release writes the true count.
        counted = int(not delivery.is_shared)
        is_spare = "racing" in delivery.sys and not delivery.is_sent_again
        if delivery.receives == 1:
            # Most messages are new, and this is the cheaper write.
            first = {**claim, names["attempts"]: counted}
            is_new, item = table.replace(self.key, first, "attribute_not_exists(pk)")
            if is_new:
                self.item, delivery.attempt = {**first, names["attempts"]: 1}, 1
                return
        if item.get("holder") != self._lease.owner and item.get("done", -1) < now:
            is_free = f"{_IS_FREE} AND {_IS_NOT_BURIED}" if is_spare else _IS_FREE
            item = table.try_update(self.key, _TAKE_OVER, is_free, now=int(now), counted=counted, **claim)
        # A write that the SDK retried can find its own first try there.
        if item.get("holder") == self._lease.owner:
            from flowless.runtime.queues.checkpoints import recall

            item[names["attempts"]] += 1 - counted
            self.item, delivery.attempt = item, item[names["attempts"]]
            recall(self)
        elif is_spare and "buried" in item and names["attempts"] not in item:
            return
        elif "done" not in item and names["dead"] not in item:
            self.busy_for = max(item["lease"] - now, 0) + 1

    def complete(self) -> None:
        until = int(self._host.clock.time() + RETENTION)
        self._table.put(self.key, {"done": until, "expires": until})
        if "resume" in self.item or "progress" in self.item:
            self._discard_objects({})

    def save(self, continuation: Continuation | None = None) -> None:
        self._write(continuation, {})

    def release(self, *, counted: bool, continuation: Continuation | None = None) -> None:
        attempts = self.item[self._names["attempts"]] - (not counted)
        self._write(continuation, {"attempts": attempts, "holder": None, "lease": None})

    def hand_over(self) -> None:
        # Its attempts are in the progress. A count for each of thousands of copies would fill the item.
        self._write(None, dict.fromkeys(("attempts", "holder", "lease")))

    def mark_dead(self) -> None:
        self._write(
            None, {"dead": True, "buried": self.delivery.fingerprint(), "holder": None, "lease": None}
        )

    def keep_for_dead_letter(self) -> None:
        if self.delivery.progress.sent or self.delivery.progress.source or self.has_checkpoint:
            self._write(None, {"buried": self.delivery.fingerprint()})

    def _write(self, continuation: Continuation | None, more: Item) -> None:
        from flowless.runtime.queues.checkpoints import store_progress

        progress, stored = store_progress(self, continuation)
        changes = {**self.changes, **stored, **more}
        after = {name: value for name, value in {**self.item, **changes}.items() if value is not None}
        has_checkpoint = self.has_checkpoint or continuation is not None
        is_needed = has_checkpoint or "progress" in after
        if (has_checkpoint and self.delivery.is_queued) or (is_needed and "buried" in after):
            changes["expires"] = None
        self._lease.update(changes)
        self.stored_progress = progress
        self._discard_objects(after)
        self.item, self.changes, self.has_checkpoint = after, {}, has_checkpoint

    def _discard_objects(self, after: Item) -> None:
        from flowless.runtime.state.blobs import discard

        for name in BLOB_FIELDS:
            if self.item.get(name, "") != after.get(name):
                discard(self._host, self.item.get(name, ""))


def key_of(queue: str, id: str) -> Key:
    return f"{INBOX}{queue}#{id}", "-"


def object_of(key: Key, attribute: str) -> str:
    """Each write replaces the last, so a crash leaves no pile of them."""
    queue = key[0].removeprefix(INBOX).partition("#")[0]
    return f"{WAITING}queues/{queue}/{digest(*key)}/{attribute}"


def forget(table: Table, bucket: Bucket | None, queue: str, id: str, copy: str = "") -> None:
    """Drop the checkpoint and the record of sends of a discarded dead letter, by its envelope's id.

    A letter that SQS itself moved was never buried, but still has the id of the `copy` that ran.
    """
    key = key_of(queue, id)
    item = table.get(key) or {}
    if "buried" in item:
        # A copy of the message may be under way.
        is_gone = table.delete(key, "attribute_exists(#buried) AND attribute_not_exists(#holder)")
    else:
        is_gone = f"attempts:{copy}" in item and table.delete(key, "attribute_not_exists(#done)")
    if is_gone:
        for name in BLOB_FIELDS:
            if bucket and item.get(name) == f"@{object_of(key, name)}":
                bucket.delete(object_of(key, name))
