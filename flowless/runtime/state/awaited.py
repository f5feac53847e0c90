"""The side of a barrier that runs in each awaited flow's function.

    barrier#<barrier, entry, key>   done        how the flow ended, and until when that counts
                                    wait#<id>   a message that waits for it

Each side writes its own item and then reads the other's, so at least one of them sees both.
"""

from __future__ import annotations

from flowless.runtime.endings import (
    has_ended,
    has_failed_for_good,
    unheard_rejection,
    untold,
    wrap_flow,
)
from flowless.runtime.errors import FlowError
from flowless.runtime.message import Message
from flowless.runtime.queues.limits import REMEMBERED
from flowless.runtime.queues.own import Note, own_queue
from flowless.runtime.state.table import digest, key_text, table_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from flowless.runtime.definitions import TextExpr
    from flowless.runtime.engine import Flow
    from flowless.runtime.host import Host


def partition_of(entry: str, key: str) -> str:
    return f"barrier#key#{key_text(entry, key)}"


def watch(host: Host, entry: str, by: TextExpr | None, timeout: float, waiting: str, kind: str) -> None:
    """Make the function's flow tell a barrier in the flow `waiting` how its runs end."""

    def partition_for(message: Message) -> str:
        try:
            key = by(message) if by else message.correlation_id
        except FlowError as error:
            # The barrier is another flow's business, and must not break this one.
            host.logger.write(
                "warn", "no barrier hears of this run", "barrier", message, {"error": error.text}
            )
            return ""
        return key and partition_of(entry, key)

    def record(flow: Flow, message: Message, partition: str, failed: bool) -> None:
        def wake(waiter: str) -> Note:
            id = digest(message.run.pid, entry, waiter)
            return Note(kind, id, Message(host), sys={"data": {"waiter": waiter}})

        try:
            table, until = table_of(host), host.clock.time() + timeout
            # It is kept for longer than it counts, since a waiter that failed is judged again when redriven.
            done = {"failed": failed, "until": until, "expires": int(until + REMEMBERED)}
            table.put((partition, "done"), done)
            waiters = [item["id"] for item in table.query(partition, "wait#")]
            own_queue(host).send(map(wake, waiters), message.run.invocation, waiting)
        except Exception as cause:
            raise untold("the barrier", flow, cause) from cause

    def around(flow: Flow, message: Message, start: int) -> str:
        # A resumed run has the key that the first one read from its input.
        keys = message.run.sys.setdefault("awaited", {})
        if entry not in keys and not start:
            keys[entry] = partition_for(message)
        try:
            outcome = flow.run(message, start)
        except FlowError as error:
            if keys.get(entry) and has_failed_for_good(error, message.run):
                record(flow, message, keys[entry], failed=True)
            raise
        failed = unheard_rejection(outcome, message.run) is not None
        if keys.get(entry) and (failed or has_ended(outcome, message.run)):
            record(flow, message, keys[entry], failed)
        return outcome

    wrap_flow(host, around)
