"""Sends ticks through the flow's internal queue, where they can be delayed and can wait."""

from __future__ import annotations

from flowless.plugin import Host, Invocation, Message, Run
from flowless.plugin.delivery import Delivery
from flowless.plugin.waiting import Task, own_queue

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable


def through_queue(
    host: Host, message_of: Callable[[int], Message], id_of: Callable[[int], str], correlation_id: str
) -> Callable[[dict[int, int], int, Invocation], None]:
    """Gives the function that queues ticks, whose times it takes by their delays."""
    queue = own_queue(host)

    def run(delivery: Delivery) -> Run | None:
        has_begun = delivery.claim.has_checkpoint
        return delivery.run(None if has_begun else message_of(delivery.sys["data"]["time"]))

    def enqueue(ticks: dict[int, int], ids: int, invocation: Invocation) -> None:
        blank = Message(host, correlation_id=correlation_id)
        tasks = [
            Task("tick", id_of(at), blank, delay, {"ids": ids, "data": {"time": at}})
            for delay, at in ticks.items()
        ]
        queue.send(tasks, invocation)

    queue.on("tick", run)
    return enqueue
