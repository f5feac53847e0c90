"""The side of a barrier that runs in each awaited flow's function.

    barrier#<barrier, entry, key>   done        how the flow ended, and until when that counts
                                    wait#<id>   a message that waits for it

Each side writes its own item and then reads the other's, so at least one of them sees both.
"""

from __future__ import annotations

from flowless.runtime.engine import DEFERRED, PARKED, Flow
from flowless.runtime.errors import INTERMITTENT, FlowError
from flowless.runtime.message import Message
from flowless.runtime.queues.own import Note, own_queue
from flowless.runtime.state.endings import has_failed_for_good
from flowless.runtime.state.table import digest, key_text, table_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from flowless.runtime.definitions import TextExpr
    from flowless.runtime.host import Host

_KEPT = 29 * 86400
"""Past the time for which it counts: a waiter that failed is judged again when it is redriven."""


def partition_of(entry: str, key: str) -> str:
    return f"barrier#key#{key_text(entry, key)}"


def watch(host: Host, entry: str, by: TextExpr | None, timeout: float, waiting: str, kind: str) -> None:
    """Make the function's flow tell a barrier in the flow `waiting` how its runs end."""
    name = host.config["flow"]
    host.flows[name] = _Watched(host.flows[name], entry, by, timeout, waiting, kind)


class _Watched(Flow):
    def __init__(
        self, flow: Flow, entry: str, by: TextExpr | None, timeout: float, waiting: str, kind: str
    ) -> None:
        super().__init__(flow.name, flow.process, flow.error)
        self._flow = flow
        self._entry = entry
        self._by = by
        self._timeout = timeout
        self._waiting = waiting
        self._kind = kind

    def run(self, message: Message, start: int = 0) -> str:
        sys = message.run.sys
        # A resumed run has the key that the first one read from its input.
        keys = sys.setdefault("awaited", {})
        if self._entry not in keys and not start:
            keys[self._entry] = self._partition(message)
        try:
            outcome = self._flow.run(message, start)
        except FlowError as error:
            if has_failed_for_good(error, message.run):
                self._record(message, keys.get(self._entry), failed=True)
            raise
        if outcome not in (PARKED, DEFERRED):
            self._record(message, keys.get(self._entry), failed=False)
        return outcome

    def _partition(self, message: Message) -> str:
        try:
            key = self._by(message) if self._by else message.correlation_id
        except FlowError as error:
            # The barrier is another flow's business, and must not break this one.
            message.host.logger.write(
                "warn", "no barrier hears of this run", "barrier", message, {"error": error.text}
            )
            return ""
        return key and partition_of(self._entry, key)

    def _record(self, message: Message, partition: str | None, failed: bool) -> None:
        if not partition:
            return
        host = message.host

        def wake(waiter: str) -> Note:
            id = digest(message.run.pid, self._entry, waiter)
            return Note(self._kind, id, Message(host), sys={"data": {"waiter": waiter}})

        try:
            table, until = table_of(host), host.clock.time() + self._timeout
            table.put((partition, "done"), {"failed": failed, "until": until, "expires": int(until + _KEPT)})
            waiters = [item["id"] for item in table.query(partition, "wait#")]
            own_queue(host).send(map(wake, waiters), message.run.invocation, self._waiting)
        except Exception as cause:
            error = FlowError(
                f"the barrier could not be told that the flow has ended: {cause}", kind=INTERMITTENT
            )
            error.origin = f"{self.name}:end"
            raise error from cause
