"""The groups of one `aggregate` block, in the table.

A correlation key has a partition, and each group that the key has had is a generation in it:

    head#<generation>          count, size, deadline, acc; `reason` once closed, `collected` once sent on
    part#<generation>#<order>  a message's body; the group's first has the rest of its message too

A part with `gap` stands for an element that ended on its way. A head is `bare` while it has no others.
For `vars.group`, a head may also have `arrived`, its count without the gaps, and the time of the `last`.

A part, its group's count and the decision to close are one transaction. The task that must follow
it, a timer or the order to collect, is `pending` in the head until it is sent, and whoever sees that
sends it. Nothing expires before it has been collected.
"""

from __future__ import annotations

from os import urandom

from flowless.components.joining.grouping import leave_group
from flowless.components.joining.shared_writes import SharedWrites
from flowless.plugin import Message
from flowless.plugin.limits import REMEMBERED
from flowless.plugin.state import MAX_BATCH, Conflict, blobs, bucket_of, digest, key_of, key_text, table_of
from flowless.plugin.waiting import kind_of, own_queue, spawning

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from flowless.plugin import Host, Invocation, Place
    from flowless.plugin.delivery import Delivery
    from flowless.plugin.planning import Site
    from flowless.plugin.state import Item, Key, Write

ADDED, REPEATED, OVERTAKEN = "added", "repeated", "overtaken"
TAKEN = "taken"
"""The group has a part with that index, and has not seen this one's id."""

_BLOBS = "groups/"
_IS_NEW = "attribute_not_exists(#pk)"
_TIMER, _COLLECT = "timer", "collect"
_SPARE_SECONDS = 3
_REMOVED_AT_ONCE = 2000


def plan_groups(site: Site) -> None:
    actions = ("GetItem", "Query", "PutItem", "UpdateItem", "DeleteItem", "BatchWriteItem")
    site.needs.state.use_table("group#", *actions)
    site.needs.state.use_bucket(_BLOBS, "GetObject", "PutObject", "DeleteObject", "ListBucket")


class Groups:
    def __init__(self, host: Host, place: Place) -> None:
        self.place = place
        self._host = host
        self.shared = SharedWrites(self)
        self._roster = f"group#roster#{key_text(*place.key)}"
        """Lists the open groups, oldest first, and holds the block's counters."""
        self._queue = own_queue(host)
        self._kinds = {step: kind_of(place, host.config["flow"], step) for step in (_TIMER, _COLLECT)}
        self._queue.on(self._kinds[_TIMER], self._on_timer)
        self._queue.on(self._kinds[_COLLECT], self._collect)

    def partition(self, *key: str) -> str:
        return f"group#key#{key_text(*self.place.key, *key)}"

    def first_of(self, message: Message) -> Item:
        """What the group's result takes from its first message."""
        sys = spawning.inherited(message, self.place)
        return {"vars": message.stored_vars(), "correlationID": message.correlation_id, "sys": sys}

    def store(self, head: Item, value: Any) -> str:
        return blobs.store(self._host, value, _blobs_prefix(head) + urandom(16).hex())

    def latest(self, partition: str, is_split: bool, invocation: Invocation) -> Item | None:
        """The head of the key's newest group. A split only ever has one."""
        table = table_of(self._host)
        if is_split:
            head = table.get((partition, _head_of(0)))
        else:
            head = next(iter(table.query(partition, "head#", limit=1, descending=True)), None)
        if head:
            self._announce(head, invocation)
        return head

    def start(self, partition: str, previous: Item | None, **facts: Any) -> Item:
        """The head of a group that `add` will open."""
        generation = previous["generation"] + 1 if previous else 0
        head = {"pk": partition, "sk": _head_of(generation), "generation": generation, "count": 0}
        return {**head, "id": urandom(16).hex(), "opened": self._host.clock.time(), **facts}

    def add(self, head: Item, changes: Item, part: Item, leeway: int, invocation: Invocation) -> str:
        """Add the part and make the changes, if at most `leeway` others have come since the head was read.

        A part has an `index` in its split, an `id` that its copies share, or both.
        """
        table, count = table_of(self._host), head["count"]
        changes = {name: value for name, value in changes.items() if value is not None}
        if "reason" in changes:
            changes["pending"], leeway = _COLLECT, 0
        elif "deadline" in changes and "deadline" not in head:
            changes["pending"] = _TIMER
        order = f"{part['index']:012}" if "index" in part else f"{count:012}#{part['id']}"
        writes = [table.putting((head["pk"], f"{_parts_prefix(head)}{order}"), part, _IS_NEW)]
        if "id" in part:
            seen = {"group": head["pk"], "head": head["sk"], "expires": self._expiry()}
            writes.insert(0, table.putting(_seen(part["id"]), seen, _IS_NEW))
        writes += self._changing(head, changes, leeway) if count else self._opening(head, changes)
        try:
            failed = table.transact(writes)
        except Conflict:
            failed = len(writes)
        if failed is None:
            self._announce({**head, "pending": None, **changes}, invocation)
            if "acc" in changes and "acc" in head:
                blobs.discard(self._host, head["acc"])
            return ADDED
        for stored in (part.get("body"), part.get("message"), changes.get("acc")):
            blobs.discard(self._host, stored or "")
        return (
            REPEATED
            if failed == 0
            else TAKEN
            if failed == 1 and part.keys() >= {"id", "index"}
            else OVERTAKEN
        )

    def add_to_split(self, partition: str, bodies: dict[int, str], count: int, leeway: int) -> int | None:
        """Add parts by index, if the group is open and has from `count` to `leeway` more.

        Gives the position of a part that is there already, or their number if the group is otherwise.
        """
        table = table_of(self._host)
        head = {"pk": partition, "sk": _head_of(0), "generation": 0, "count": count}
        writes = [
            table.putting(
                (partition, f"{_parts_prefix(head)}{index:012}"), {"index": index, "body": body}, _IS_NEW
            )
            for index, body in bodies.items()
        ]
        return table.transact(writes + self._changing(head, {}, leeway, added=len(writes)))

    def bodies_with(self, head: Item, body: Any, index: int | None) -> list[Any]:
        """Those that the group has and one more, in the order of their split or else as they came."""
        parts = table_of(self._host).query(head["pk"], _parts_prefix(head)) if head["count"] else []
        if len(parts) != head["count"]:
            raise Conflict
        ranked = [
            (part.get("index") or part.get("rank") or 0, blobs.load(self._host, part["body"]))
            for part in parts
            if "gap" not in part
        ]
        return [each for _, each in sorted([*ranked, (index or 0, body)], key=lambda pair: pair[0])]

    def has_other(self, head: Item, index: int | None) -> bool:
        """Whether the part with that index is known to be another message's. flowless 0.2 gave it no id."""
        part = table_of(self._host).get((head["pk"], f"{_parts_prefix(head)}{index:012}"))
        return part is None or "id" in part

    def has_seen(self, id: str, invocation: Invocation) -> bool:
        """Whether a copy of the part is in some group, whose task its sender may have left unsent."""
        table = table_of(self._host)
        if (seen := table.get(_seen(id))) and (head := table.get((seen["group"], seen["head"]))):
            self._announce(head, invocation)
        return seen is not None

    def close(self, head: Item, reason: str, invocation: Invocation) -> bool:
        """Gives False if the group has changed since the head was read."""
        changes = {"reason": reason, "pending": _COLLECT}
        if table_of(self._host).transact(self._changing(head, changes, 0, added=0)) is not None:
            return False
        self._announce({**head, **changes}, invocation)
        return True

    def oldest_if_full(self, limit: int, partition: str) -> Item | None:
        """Call it before opening a group. Gives the oldest open one, if `limit` others are open."""
        table = table_of(self._host)
        # The counter only rises, so a crash cannot make it too low. At the limit it is put right.
        if self.count("opened") <= limit:
            return None
        others = [entry for entry in table.query(self._roster, "open#", limit) if entry["group"] != partition]
        table.update((self._roster, "counts"), "SET #opened = :count", count=len(others) + 1)
        return table.get((others[0]["group"], others[0]["head"])) if len(others) >= limit else None

    def count(self, name: str) -> int:
        counts = table_of(self._host).update((self._roster, "counts"), f"SET #v = :v ADD #{name} :one", one=1)
        return int(counts[name]) if counts else 0

    def _opening(self, head: Item, changes: Item) -> list[Write]:
        table = table_of(self._host)
        writes = [table.putting(key_of(head), {**head, **changes, "count": 1}, _IS_NEW)]
        if "reason" not in changes:
            writes.append(table.putting(self._entry(head), {"group": head["pk"], "head": head["sk"]}))
        return writes

    def _changing(self, head: Item, changes: Item, leeway: int, added: int = 1) -> list[Write]:
        table = table_of(self._host)
        change = "SET #count = #count + :added" + "".join(f", #{name} = :{name}" for name in changes)
        is_as_read = "attribute_not_exists(#reason) AND #count BETWEEN :least AND :most"
        counts = {"added": added, "least": head["count"], "most": head["count"] + leeway}
        writes = [table.updating(key_of(head), change, is_as_read, **counts, **changes)]
        if "reason" in changes:
            writes.append(table.deleting(self._entry(head)))
        return writes

    def _announce(self, head: Item, invocation: Invocation) -> None:
        if step := head.get("pending"):
            due = head["deadline"] if step == _TIMER else 0
            self._queue.schedule_check(
                self._kinds[step], digest(head["id"], step), {"head": key_of(head)}, invocation, due
            )
            try:
                table_of(self._host).update(key_of(head), "REMOVE #pending", "#pending = :step", step=step)
            except Conflict:
                # The next part to arrive sends the task again, which is harmless.
                return

    def _on_timer(self, delivery: Delivery) -> None:
        data, invocation = delivery.sys["data"], delivery.invocation
        head = table_of(self._host).get(tuple(data["head"]))
        if head is None:
            return
        if "reason" in head:
            self._announce(head, invocation)
            return
        try:
            is_due = head["deadline"] <= self._host.clock.time()
            if is_due and self.close(head, "window" if "window" in head else "timeout", invocation):
                return
        except Conflict:
            pass
        self._queue.schedule_check(
            self._kinds[_TIMER], digest(delivery.id), data, invocation, head["deadline"]
        )

    def _collect(self, delivery: Delivery) -> None:
        table = table_of(self._host)
        head = table.get(tuple(delivery.sys["data"]["head"]))
        if head is None:
            return
        is_sent = "collected" in head
        parts = table.query(head["pk"], _parts_prefix(head), _REMOVED_AT_ONCE if is_sent else 0)
        if not is_sent:
            self._send_on(head, parts, delivery.invocation)
            self._retire(head)
        stored = (item.get(name, "") for item in (head, *parts) for name in ("acc", "body", "message"))
        calls = self._remove(head, parts, has_blobs=is_sent or any(map(blobs.is_in_bucket, stored)))
        is_cut_short = any(delivery.invocation.time_left() < _SPARE_SECONDS for _ in calls)
        if is_cut_short or (is_sent and len(parts) == _REMOVED_AT_ONCE):
            self._queue.schedule_check(
                self._kinds[_COLLECT], digest(delivery.id), delivery.sys["data"], delivery.invocation
            )

    def _retire(self, head: Item) -> None:
        """The newest group of a split that is not spent stays, since it has the count that the next needs."""
        table, generation = table_of(self._host), head["generation"]
        is_unspent = head.get("before", 0) + head["count"] < head.get("of", 0)
        stays = is_unspent and not table.get((head["pk"], _head_of(generation + 1)))
        change = f"SET #collected = :yes{'' if stays else ', #expires = :expires'} REMOVE #pending"
        if generation and "of" in head:
            before = (head["pk"], _head_of(generation - 1))
            table.update(
                before, "SET #expires = :expires", "attribute_exists(#collected)", expires=self._expiry()
            )
        table.update(key_of(head), change, yes=True, expires=self._expiry())

    def _remove(self, head: Item, parts: list[Item], has_blobs: bool) -> Iterator[None]:
        """Yields after each call, since a large group can take longer than one invocation."""
        # The list also has what was uploaded just before a crash, and is in no item.
        while has_blobs and (names := bucket_of(self._host).first_keys(_blobs_prefix(head))):
            for name in names:
                bucket_of(self._host).delete(name)
                yield
        for start in range(0, len(parts), MAX_BATCH):
            table_of(self._host).delete_batch(parts[start : start + MAX_BATCH])
            yield

    def _send_on(self, head: Item, parts: list[Item], invocation: Invocation) -> None:
        host = self._host
        arrived = [part for part in parts if "gap" not in part]
        if not arrived and "span" not in head:
            return
        first = blobs.load(host, next(part["message"] for part in arrived or parts if "message" in part))
        message = Message(host, None, first["vars"], head["id"], first["correlationID"])
        if "acc" in head:
            message.body = blobs.load(host, head["acc"])
        elif "span" in head:
            bodies = {part["index"]: blobs.load(host, part["body"]) for part in arrived}
            message.body = [bodies.get(index) for index in range(head["span"])]
        else:
            ranked = sorted(arrived, key=lambda part: part.get("rank", 0))
            message.body = [blobs.load(host, part["body"]) for part in ranked]
        if "span" in head:
            leave_group(message.vars)
        else:
            message.vars.pop("groupIndex", None)
        message.vars.update(aggregateReason=head["reason"], aggregateCount=len(arrived))
        self._queue.send(
            [spawning.after(self.place, head["id"], message, {"ids": 1, **first["sys"]})], invocation
        )

    def _entry(self, head: Item) -> Key:
        return self._roster, f"open#{round(head['opened'] * 1000):016}#{head['id']}"

    def _expiry(self) -> int:
        return int(self._host.clock.time() + REMEMBERED)


def _head_of(generation: int) -> str:
    return f"head#{generation:012}"


def _parts_prefix(head: Item) -> str:
    return f"part#{head['generation']:012}#"


def _blobs_prefix(head: Item) -> str:
    return f"{_BLOBS}{digest(*key_of(head))}/"


def _seen(id: str) -> Key:
    return f"group#seen#{id}", "seen"
