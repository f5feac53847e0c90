"""The side of a barrier that runs in each awaited flow's function.

    barrier#<barrier, entry, key>   done        how the flow ended, and until when that counts
                                    wait#<id>   a message that waits for it

Each side writes its own item and then reads the other's, so at least one of them sees both.
"""

from __future__ import annotations

from flowless.plugin import COMPLETED, DEAD, DROPPED, INTERMITTENT, STOP, FlowError, Message
from flowless.plugin.limits import REMEMBERED
from flowless.plugin.state import digest, key_text, table_of
from flowless.plugin.waiting import Task, kind_of, own_queue

TYPE_CHECKING = False
if TYPE_CHECKING:
    from flowless.plugin import Host, Place, Run, TextExpr

WAKE = "wake"


def entry_of(barrier: Place, flow: str, occurrence: int) -> str:
    """What the stored records know an entry of `await` by, whatever its order among the others."""
    return digest(*barrier.key, flow, occurrence)


def partition_of(entry: str, key: str) -> str:
    return f"barrier#key#{key_text(entry, key)}"


def watch(
    host: Host, barrier: Place, occurrence: int, by: TextExpr | None, timeout: float, waiting: str
) -> None:
    """Make this flow tell a barrier, in the function of the flow `waiting`, how its messages end."""
    entry, kind = entry_of(barrier, host.config["flow"], occurrence), kind_of(barrier, waiting, WAKE)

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

    def start(message: Message) -> None:
        context = message.run.context
        # A resumed run has the key that the first one read from its input.
        if entry not in context.awaited and not message.run.is_resumed:
            context.awaited = {**context.awaited, entry: partition_for(message)}
        if context.awaited.get(entry):
            message.run.on_end(record)

    def record(run: Run) -> None:
        if run.ending != DEAD and not _has_finished(run):
            return
        partition = run.context.awaited[entry]
        try:
            table, until = table_of(host), host.clock.time() + timeout
            # It is kept for longer than it counts, since a waiter that failed is judged again when redriven.
            done = {"failed": run.ending == DEAD, "until": until, "expires": int(until + REMEMBERED)}
            table.put((partition, "done"), done)
            ids = [
                item["id"] for item in table.query(partition, "wait#") if item.get("flow", waiting) == waiting
            ]
            tasks = (
                Task(kind, digest(run.pid, entry, id), Message(host), sys={"data": {"waiter": id}})
                for id in ids
            )
            own_queue(host).send(tasks, run.invocation, waiting)
        except Exception as cause:
            # Whatever the cause, the run must be tried again, since another waits to hear of its end.
            text = f"the barrier could not be told that the message has ended: {cause}"
            raise FlowError(text, kind=INTERMITTENT) from cause

    host.starting.append(start)


def _has_finished(run: Run) -> bool:
    """A rejection never has, nor a request that is answered with an error of the flow's own."""
    is_http_error = run.recovered_with is not None and run.invocation.host.config["synchronous"]
    status = 500 if is_http_error else run.message.vars.get("httpStatus")
    is_refused = not run.transport.retries and type(status) in (int, float) and status >= 400  # type: ignore[operator]
    return run.ending in (COMPLETED, DROPPED) and run.outcome != STOP and not is_refused
