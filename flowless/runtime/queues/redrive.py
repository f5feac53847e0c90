"""Reads dead letters and sends them again, for `flowless dlq` and for local runs."""

from __future__ import annotations

import uuid
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from flowless.runtime.aws.errors import AwsError
from flowless.runtime.credentials import MASK, conceal, mask_parameters
from flowless.runtime.env import redact_within
from flowless.runtime.errors import INTERMITTENT, FlowError
from flowless.runtime.queues import envelope
from flowless.runtime.queues.dead_letters import NOT_PASSED_ON, fits
from flowless.runtime.queues.limits import FAILURE, FROM_START, OVERTAKE, PARKED_MESSAGES, PAYLOADS, REDRIVEN
from flowless.runtime.queues.renewal import first_copy, sendable_attributes
from flowless.runtime.utc import utc_text
from flowless.runtime.values import from_json

if TYPE_CHECKING:
    from flowless.runtime.env import Redact
    from flowless.runtime.queues.objects import Bucket

Json = dict[str, Any]

OBJECT_PREFIXES = (PAYLOADS, PARKED_MESSAGES)
"""Of the objects that a message refers to, which the bucket would let expire."""


@dataclass
class DeadLetter:
    subject: str
    flow: str
    message: Json = field(repr=False)
    """As ReceiveMessage gave it, or would have before it was renewed."""
    received: Json = field(repr=False)
    """The copy that is in the queue now."""
    event_id: str = ""
    inbox_id: str = ""
    """The same as its event id, except for some of an internal queue's messages."""
    correlation_id: str = ""
    body: Any = None
    vars: Json = field(default_factory=dict)
    block: str = ""
    error: str = "no failure was recorded: the function kept crashing or could not start; see its log"
    kind: str = INTERMITTENT
    status: int | None = None
    attempts: int | None = None
    time: float = 0
    group: str | None = None
    order: float = 0
    """What a redrive sorts by: the time, or in a held group the time of its first dead letter."""
    payload: str | None = None
    """The key of an oversized message, whose body and variables `load` reads."""
    objects: list[str] = field(default_factory=list)
    """The keys of all that it needs in the bucket: its payload, and the variables that a split shares."""

    @property
    def id(self) -> str:
        return str(self.message["MessageId"])

    @property
    def rank(self) -> tuple[float, int]:
        """Sorts the oldest first. SQS can move several of a FIFO group within one millisecond."""
        return self.order, int(self.message["Attributes"].get("SequenceNumber", 0))

    def load(self, bucket: Bucket) -> None:
        """Raises FlowError."""
        if self.payload:
            content = envelope.unpack(bucket.get(self.payload))["message"]
            self.body, self.vars = content["body"], content["vars"]

    def renew_objects(self, bucket: Bucket, renewed: set[str]) -> None:
        """All but those in `renewed`, to which it adds. A split's elements share one. Raises FlowError."""
        for key in set(self.objects) - renewed:
            try:
                bucket.renew(key)
            except AwsError as error:
                # A message that goes on from a checkpoint may not need it.
                if error.aws_code != "NoSuchKey":
                    raise
            renewed.add(key)

    def to_dict(self, redact: Redact = str) -> Json:
        """For people to read, so without credentials, the cursor of a page, or what `redact` masks."""

        def shown(value: Any) -> Any:
            return redact_within(conceal(value), lambda text: mask_parameters(redact(text)))

        cursor = {"cursor": MASK} if self.vars.get("cursor") and "page" in self.vars else {}
        return {
            "id": self.id,
            "subject": self.subject,
            "flow": self.flow,
            "eventID": self.event_id,
            "correlationID": self.correlation_id,
            "block": self.block,
            "error": shown(self.error),
            "kind": self.kind,
            "status": self.status,
            "attempts": self.attempts,
            "time": utc_text(self.time),
            "groupId": self.group,
            "body": shown(self.body),
            "vars": shown(self.vars | cursor),
        }


def read_dead_letter(subject: str, flow: str, received: Json) -> DeadLetter:
    """Whatever cannot be understood is shown as text, and can still be sent again."""
    message = first_copy(received)
    attributes, system = message.get("MessageAttributes", {}), message["Attributes"]
    letter = DeadLetter(subject, flow, message, received, body=message["Body"])
    letter.group = system.get("MessageGroupId")
    letter.order = letter.time = int(system["SentTimestamp"]) / 1000
    # When SQS itself moves a message, it keeps its id.
    letter.event_id = attributes.get(envelope.PLAIN_ID, {}).get("StringValue") or envelope.id_from(letter.id)
    with suppress(ValueError, LookupError, TypeError):
        failure = from_json(attributes[FAILURE]["StringValue"])
        letter.event_id = failure["id"]
        for name in ("flow", "block", "error", "kind", "status", "attempts", "time", "group"):
            setattr(letter, name, failure[name])
        letter.order = failure.get("order", letter.time)
    letter.inbox_id = letter.event_id
    with suppress(ValueError, LookupError, TypeError, AttributeError, FlowError):
        if envelope.MARK in attributes:
            found = envelope.unpack(message["Body"])
            letter.inbox_id = found["id"]
            letter.event_id = envelope.event_id_of(found["id"], found["sys"])
            letter.correlation_id, letter.payload = found["correlationID"], found.get("payload")
            content = found.get("message", {"body": None, "vars": {}})
            letter.body, letter.vars = content["body"], content["vars"]
            letter.objects = _objects_of(found)
        else:
            letter.body = from_json(message["Body"])
    return letter


def _objects_of(found: Json) -> list[str]:
    data = found["sys"].get("data")
    stored = data.values() if isinstance(data, dict) else ()
    keys = [found.get("payload"), *(text[1:] for text in stored if isinstance(text, str) and text[:1] == "@")]
    return [key for key in keys if isinstance(key, str) and key.startswith(OBJECT_PREFIXES)]


def resent(letter: DeadLetter, is_fifo: bool, overtake: bool = False, from_start: bool = False) -> Json:
    """The parameters that put the message back in its queue, with its id and all its attempts ahead of it.

    Call its `renew_objects` first.
    """
    body = letter.message["Body"]
    attributes = {
        name: value
        for name, value in sendable_attributes(letter.message).items()
        if name not in NOT_PASSED_ON
    }
    named = {**attributes, envelope.PLAIN_ID: envelope.text_attribute(letter.event_id)}
    if envelope.MARK not in attributes and fits(body, named):
        attributes = named
    if overtake and letter.group:
        attributes[OVERTAKE] = envelope.text_attribute("1")
    if from_start:
        attributes[FROM_START] = envelope.text_attribute("1")
    if fits(body, marked := {**attributes, REDRIVEN: envelope.text_attribute("1")}):
        attributes = marked
    params: Json = {"MessageBody": body, "MessageAttributes": attributes}
    if is_fifo:
        # SQS would silently discard the first deduplication id for five minutes.
        params.update(MessageGroupId=letter.group, MessageDeduplicationId=uuid.uuid4().hex)
    return params
