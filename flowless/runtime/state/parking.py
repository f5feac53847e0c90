"""Parking: a run ends at a top-level block, and a note on the flow's own queue starts the next there.

Notes name the block by its identity and not by its position, so they find it in a later deploy.
Notes with one id run once. So whoever cannot tell whether a note was sent simply sends it again.
"""

from __future__ import annotations

from flowless.runtime.engine import PARKED
from flowless.runtime.message import Message
from flowless.runtime.queues.limits import DAY
from flowless.runtime.queues.lineage import parent_of
from flowless.runtime.queues.own import MAX_DELAY, Note, own_queue
from flowless.runtime.state.table import digest

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any, TypeAlias

    from flowless.compiler.site import Site
    from flowless.runtime.definitions import Place
    from flowless.runtime.engine import Chain, Halt
    from flowless.runtime.host import Host
    from flowless.runtime.queues.delivery import Delivery
    from flowless.runtime.run import Invocation, Run

    Json: TypeAlias = dict[str, Any]

LONGEST_TIMEOUT = 14 * DAY
CARRIED = ("hops", "awaited", "slip")
"""The keys of `run.sys` that the resumed run keeps."""
BLOBS = "parked/"
_BLOB_DAYS = 45

_NEXT, _AGAIN = "next", "again"


def plan_blobs(site: Site) -> None:
    """For a block that stows parked messages under BLOBS."""
    site.needs.state.use_bucket(BLOBS, "GetObject", "PutObject", "ListBucket", expiry_days=_BLOB_DAYS)


def plan_something_follows(site: Site) -> None:
    if site.is_top_level and site.flow.process.blocks[-1] is site.use:
        site.problem(f"{site.use.type} hands its messages to the blocks after it, so it cannot be the last")


class Parking:
    """One block's use of the queue."""

    def __init__(self, host: Host, place: Place, identity: str) -> None:
        self.host = host
        self.place = place
        self.identity = identity
        self._queue = own_queue(host)
        self.on(_NEXT, self.run_rest)
        self.on(_AGAIN, lambda delivery: delivery.run(start=self._index()))

    def on(self, step: str, handler: Callable[[Delivery], Run | None]) -> None:
        def when_due(delivery: Delivery) -> Run | None:
            left = delivery.sys.get("due", 0) - self.host.clock.time()
            if left <= 0:
                return handler(delivery)
            # SQS delays a message by 15 minutes at most, so a longer wait takes several.
            later = Note(kind, digest(delivery.id), delivery.message(), min(left, MAX_DELAY), delivery.sys)
            self.send([later], delivery.invocation)
            return None

        kind = kind_of(self.identity, step)
        self._queue.on(kind, when_due)

    def send(self, notes: Iterable[Note], invocation: Invocation) -> None:
        self._queue.send(notes, invocation)

    def note(self, step: str, id: str, message: Message, sys: Json, data: Json, due: float = 0) -> Note:
        """For the handler of `step`, at the time `due`. It reads `data` as `delivery.sys["data"]`."""
        wait = min(max(due - self.host.clock.time(), 0), MAX_DELAY)
        return Note(kind_of(self.identity, step), id, message, wait, {**sys, "data": data, "due": due})

    def remind(self, step: str, id: str, data: Json, invocation: Invocation, by: float = 0) -> None:
        """Have the handler of `step` look at stored state at the time `by`, and in 15 minutes at most."""
        due = min(by, self.host.clock.time() + MAX_DELAY)
        self.send([self.note(step, id, Message(self.host), {}, data, due)], invocation)

    def go_on(self, id: str, message: Message, sys: Json) -> Note:
        """A note that runs the blocks after this one."""
        return self.note(_NEXT, id, message, sys, {})

    def come_back(self, id: str, message: Message, sys: Json, data: Json, due: float = 0) -> Note:
        """A note that runs this block again, which then finds `data` with `returned`."""
        return self.note(_AGAIN, id, message, sys, data, due)

    def returned(self, message: Message) -> Json | None:
        sys = message.run.sys
        return sys["data"] if sys.get("kind") == kind_of(self.identity, _AGAIN) else None

    def run_rest(self, delivery: Delivery, message: Message | None = None) -> Run:
        return delivery.run(message, start=self._index() + 1)

    def sys_of(self, message: Message) -> Json:
        carried = {key: message.run.sys[key] for key in CARRIED if key in message.run.sys}
        return {**carried, "parent": parent_of(message, self.place)}

    def freeze(self, message: Message, with_body: bool = True) -> Json:
        """The message as JSON to store. Credentials stay behind."""
        return {
            "body": message.body if with_body else None,
            "raw": message.raw and with_body,
            "vars": message.visible_vars(),
            "eventID": message.event_id,
            "correlationID": message.correlation_id,
            "sys": self.sys_of(message),
        }

    def thaw(self, frozen: Json) -> Message:
        message = Message(
            self.host, frozen["body"], frozen["vars"], frozen["eventID"], frozen["correlationID"]
        )
        message.raw = frozen["raw"]
        return message

    def park(self, message: Message, build_response: Chain) -> Halt:
        """End the run, once the message is safe elsewhere. A caller gets what `build_response` makes."""
        if build_response and "kind" not in message.run.sys:
            build_response(message)
            message.run.sys["answered"] = True
        return PARKED

    def log(self, level: str, text: str, message: Message | None, **fields: Any) -> None:
        self.host.logger.write(level, text, f"{self.place.flow}:{self.place.node}", message, fields)

    def _index(self) -> int:
        return [node.id for node in self.host.flow.process.nodes].index(self.place.node)


def kind_of(identity: str, step: str) -> str:
    return f"{identity}/{step}"
