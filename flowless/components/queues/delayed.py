"""Dispatches that SQS cannot delay: those of over 15 minutes, and those to a FIFO queue.

The copy waits in the table, as `dispatch#<id>`, until a timer has the sender's function pass it on.
"""

from __future__ import annotations

from os import urandom

from flowless.components.queues.short_delay import in_queue
from flowless.plugin.limits import MAX_DELAY, WAITING
from flowless.plugin.sending import lineage, transmit
from flowless.plugin.state import blobs, digest, table_of
from flowless.plugin.waiting import own_queue, set_timer

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from flowless.plugin import Host, Message
    from flowless.plugin.delivery import Delivery

    Json = dict[str, Any]

ITEMS, OBJECTS = "dispatch#", f"{WAITING}dispatches/"
_KIND = "dispatch"


def with_timer(host: Host, delay: float) -> Callable[[Message, Json], None]:
    def pass_on(delivery: Delivery) -> None:
        table, key = table_of(host), (ITEMS + delivery.sys["data"]["id"], "-")
        if not (item := table.get(key)) or item["due"] != delivery.sys["data"]["due"]:
            return
        try:
            copy = blobs.load(host, item["copy"])
        except blobs.MissingBlob:
            # A second copy of the timer may have just sent it.
            if table.get(key):
                raise
            return
        target = lineage.find_target(host, "subjects", copy["subject"])
        transmit(host, target, copy, delivery.invocation.time_left())
        table.delete(key)
        blobs.discard(host, item["copy"])

    def send(message: Message, copy: Json) -> None:
        target, id = host.config["subjects"][copy["subject"]], copy["id"]
        if delay <= MAX_DELAY and "fifo" not in target:
            in_queue(host, delay)(message, copy)
            return
        item: Json = {
            "copy": blobs.store(host, copy, OBJECTS + urandom(16).hex()),
            "due": host.clock.time() + delay,
        }
        # A repeat keeps the time of the first.
        _, first = table_of(host).replace((ITEMS + id, "-"), item, "attribute_not_exists(#pk)")
        if first and first["copy"] != item["copy"]:
            blobs.discard(host, item["copy"])
        due = (first or item)["due"]
        set_timer(message.run.invocation, _KIND, digest(id, due), {"id": id, "due": due}, due)

    own_queue(host).on(_KIND, pass_on)
    return send
