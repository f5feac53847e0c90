"""One record of an SQS event, and the run that it leads to."""

from __future__ import annotations

from flowless.runtime.errors import INTERMITTENT, FlowError
from flowless.runtime.message import Message
from flowless.runtime.queues import envelope
from flowless.runtime.queues.limits import DAY, RESERVE, RETENTION
from flowless.runtime.values import from_json

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from flowless.runtime.queues.deferral import Deferral
    from flowless.runtime.run import Invocation, Run

    Json = dict[str, Any]


class Delivery:
    def __init__(self, record: Json, queue: Json, invocation: Invocation) -> None:
        self.record = record
        self.queue = queue
        """The queue's part of the function's config."""
        self.invocation = invocation
        self.receives = receives_of(record)
        self.sys: Json = {}
        """The envelope's, and `attempt`. It becomes the run's."""
        self.correlation_id = ""
        self.deferral: Deferral | None = None
        """Set once it is claimed, if the flow has blocks that wait."""
        self._envelope: Json | None = None
        self._fault: FlowError | None = None
        attributes = record.get("messageAttributes") or {}
        given = attributes.get(envelope.PLAIN_ID, {}).get("stringValue") or ""
        self.id: str = given if 0 < len(given) <= 128 else envelope.id_from(given or record["messageId"])
        """The same for each copy of the message. It is the run's event id."""
        if envelope.MARK in attributes and "plain" not in queue:
            self._open(record["body"])

    def message(self) -> Message:
        """Raises FlowError."""
        if self._fault:
            raise self._fault
        if self._envelope is None:
            try:
                return Message(self.invocation.host, from_json(self.record["body"]), None, self.id)
            except ValueError as error:
                raise FlowError(f"the message is not JSON: {error}") from None
        message = Message(self.invocation.host, None, None, self.id, self.correlation_id)
        envelope.fill(message, self._envelope.get("message") or self._fetch(self._envelope["payload"]))
        return message

    def run(self, message: Message | None = None, start: int = 0, timeout: float | None = None) -> Run:
        """Run the flow from its top-level block at `start`, leaving time to record the outcome."""
        sys, host = self.sys, self.invocation.host
        if "slip" in sys and (onward := sys["slip"]["to"][0]) not in host.config.get("forwards", ()):
            advice = "if that is a subject, list it under forwardsTo on this flow's source"
            raise FlowError(f'the message\'s routing slip goes on to "{onward}"; {advice}')
        if self.deferral:
            sys = {**sys, "deferral": self.deferral}
            message, start = self.deferral.resume(sys) or (message, start)
        message = message or self.message()
        return self.invocation.run(message, self.time_to_run(timeout), sys.get("parent"), start, sys)

    def lasts_until(self, moment: float) -> bool:
        """SQS deletes a message that is older than RETENTION, hidden or not."""
        return moment <= int(self.record["attributes"]["SentTimestamp"]) / 1000 + RETENTION - DAY

    def time_to_run(self, timeout: float | None = None) -> float:
        left = self.invocation.time_left()
        left -= min(RESERVE, left / 4)
        return min(timeout or self.queue["timeout"] or left, left)

    def _open(self, text: str) -> None:
        try:
            found = envelope.unpack(text)
        except FlowError as error:
            self._fault = error
            return
        if envelope.is_whole(found):
            self._envelope, self.id, self.sys = found, found["id"], found["sys"]
            self.correlation_id = found["correlationID"]
        else:
            self._fault = FlowError("the message is marked as flowless's, but is not an envelope")

    def _fetch(self, key: str) -> Json:
        from flowless.runtime.queues.objects import bucket_of

        try:
            text = bucket_of(self.invocation.host).get(key)
        except FlowError as error:
            # This is no verdict on the message, which a caller could take for the flow's answer.
            error.kind = INTERMITTENT
            error.within(f"reading the message's payload, {key}")
            raise
        return envelope.unpack(text)["message"]  # type: ignore[no-any-return]


def receives_of(record: Json) -> int:
    return int(record["attributes"]["ApproximateReceiveCount"])
