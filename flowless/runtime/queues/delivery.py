"""One arrival of a message, and the run that it leads to."""

from __future__ import annotations

from flowless.runtime.context import DEAD, REFUSED, RETRIED, Context, Progress, Transport, trace_in
from flowless.runtime.errors import INTERMITTENT, LOGICAL, FlowError
from flowless.runtime.message import Message
from flowless.runtime.queues import envelope
from flowless.runtime.queues.inbox import DeliveryClaim, InboxClaim
from flowless.runtime.queues.limits import (
    DAY,
    FAILURE,
    LONGEST_WAIT,
    MAX_ATTRIBUTES,
    REDRIVEN,
    RESERVE,
    RETENTION,
)
from flowless.runtime.values import from_json

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from flowless.runtime.continuation import Continuation
    from flowless.runtime.run import Invocation, Run

    Json = dict[str, Any]

_IN_MID_FLOW = {"resume", "progress"}
_MARKED = {envelope.MARK: {"dataType": "String", "stringValue": str(envelope.VERSION)}}
_REPLY_TIME = 1
"""Seconds in which a reply is sure to be written and seen."""


class Delivery(Transport):
    retries = True
    is_shared = False
    """Whether others are claimed at the same time, so that a crash may be none of its doing."""
    is_queued = True
    """False for a record that another transport brings, which can stop doing so without a word."""
    unrecorded: Callable[[], None] | None = None
    """The write that failed, if it has ended and the inbox may not know."""
    waits_until = float("inf")
    """When its transport needs it out of the way."""

    def __init__(
        self, record: Json, queue: Json, invocation: Invocation, is_short_of_time: bool = False
    ) -> None:
        """If `is_short_of_time`, earlier messages of its batch used some, so a timeout is no attempt."""
        self.record = record
        self.copy = record["messageId"]
        self.queue = queue
        """The queue's part of the function's config."""
        self.invocation = invocation
        self.is_short_of_time = is_short_of_time
        self.receives = receives_of(record)
        self.attributes: Json = record.get("messageAttributes") or {}
        self.sys: Json = {}
        """The envelope's."""
        self.context = Context()
        if "traceparent" in self.attributes:
            self.context.trace = trace_in(
                {name: it.get("stringValue", "") for name, it in self.attributes.items()}
            )
        self.correlation_id = ""
        self.progress = Progress()
        self.goes_on = False
        """Set by a handler that has more to do, which its progress says, in another invocation."""
        self._envelope: Json | None = None
        self._content: Json | None = None
        self._fault: FlowError | None = None
        given = self.attributes.get(envelope.PLAIN_ID, {}).get("stringValue") or ""
        self.id: str = given if 0 < len(given) <= 128 else envelope.id_from(given or record["messageId"])
        """The same for each copy of the message. It is the run's event id."""
        if envelope.MARK in self.attributes and "plain" not in queue:
            self._open(record["body"])
        self.has_caller = "kind" not in self.sys
        self.can_defer = queue["inbox"] and "repeatable" not in self.sys
        self.claim = InboxClaim(self) if self.can_defer else DeliveryClaim(self)

    @classmethod
    def unsent(
        cls,
        id: str,
        body: str,
        queue: Json,
        invocation: Invocation,
        receives: int = 1,
        is_short_of_time: bool = False,
    ) -> Delivery:
        """Of an envelope that belongs to the queue but came another way. Its dead letter returns there."""
        sent = int(invocation.host.clock.time() * 1000)
        record = {"messageId": id, "attributes": {"ApproximateReceiveCount": receives, "SentTimestamp": sent}}
        delivery = cls(with_envelope(record, body), queue, invocation, is_short_of_time)
        delivery.is_queued = False
        return delivery

    @property
    def is_sent_again(self) -> bool:
        # SQS's own redrive keeps the failure, and a message may have no room for the mark.
        return (
            REDRIVEN in self.attributes
            or FAILURE in self.attributes
            or len(self.attributes) >= MAX_ATTRIBUTES
        )

    def content(self) -> Json:
        """Raises FlowError."""
        if self._fault:
            raise self._fault
        if self._content is None and self._envelope:
            self._content = self._envelope.get("message") or self._fetch(self._envelope["payload"])
        if self._content is None and "outside" in self.queue:
            self._content = self.queue["outside"](self.record, self._as_json)
        if self._content is None:
            self._content = {"body": self._as_json(), "raw": False, "vars": {}}
        return self._content

    def _as_json(self) -> Any:
        try:
            return from_json(self.record["body"])
        except ValueError as error:
            raise FlowError(
                f'the message is not JSON: {error}; a queue source\'s "format" reads others'
            ) from None

    def message(self) -> Message:
        """As it came. Raises FlowError."""
        message = Message(self.invocation.host, None, None, self.id, self.correlation_id)
        envelope.fill(message, self.content())
        return message

    @property
    def payload(self) -> str | None:
        """The object that holds its content, if that is large."""
        return self._envelope and self._envelope.get("payload")  # type: ignore[return-value]

    def fingerprint(self) -> str:
        """The same for copies with the same content."""
        # Read anew, since a run changes the state that a continuation brings.
        content = self._envelope and (self.payload or envelope.unpack(self.record["body"])["message"])
        return envelope.id_from(envelope.queue_json(content) if content else self.record["body"])

    def run(
        self,
        message: Message | None = None,
        timeout: float | None = None,
        resumed: Continuation | None = None,
    ) -> Run | None:
        """Run the flow, from the message's checkpoint if it has one, leaving time to record the outcome."""
        host, slip = self.invocation.host, self.context.slip
        if slip and (onward := slip["to"][0]) not in host.config.get("forwards", ()):
            advice = "if that is a subject, list it under forwardsTo on this flow's source"
            raise FlowError(f'the message\'s routing slip goes on to "{onward}"; {advice}')
        if self.claim.has_checkpoint or resumed or (not message and self.content().keys() & _IN_MID_FLOW):
            from flowless.runtime.queues.checkpoints import resume

            return resume(self, resumed, timeout)
        message = message or self.message()
        return self.invocation.run(message, self.time_to_run(timeout), self, self.context, self.progress)

    def save(self, continuation: Continuation) -> None:
        self.claim.save(continuation)

    def is_awaited(self, run: Run | None) -> bool:
        reply = self.context.reply
        return bool(reply and self.invocation.host.clock.time() + _REPLY_TIME < reply["until"])

    def ending_after(self, error: FlowError, run: Run | None) -> str:
        if error.kind == LOGICAL and self.is_awaited(run):
            return REFUSED
        if self.is_free_retry(error, run):
            return RETRIED
        # The day that `lasts_until` keeps in hand covers any backoff.
        due = self.invocation.host.clock.time() + min(error.retry_after or 0, LONGEST_WAIT)
        is_spent = self.attempt >= self.queue["maxReceives"] or not self.lasts_until(due)
        return DEAD if error.is_final or is_spent else RETRIED

    def is_free_retry(self, error: FlowError, run: Run | None) -> bool:
        """Whether the message is tried again without this failure counting as an attempt."""
        return (error.is_wait and not error.is_final) or bool(
            self.is_short_of_time and run and run.outcome == "timeout"
        )

    def lasts_until(self, moment: float) -> bool:
        """SQS deletes a message that is older than RETENTION, hidden or not."""
        sent = int(self.record["attributes"]["SentTimestamp"]) / 1000
        return moment <= min(sent + RETENTION - DAY, self.waits_until)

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
            self.context.update({"ids": 1, **self.sys})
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


def with_envelope(record: Json, text: str) -> Json:
    """A queue's record, with this envelope in place of what it held."""
    return {
        **record,
        "body": text,
        "messageAttributes": {**(record.get("messageAttributes") or {}), **_MARKED},
    }


def receives_of(record: Json) -> int:
    return int(record["attributes"]["ApproximateReceiveCount"])
