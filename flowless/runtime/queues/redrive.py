"""Reads dead letters and sends them again, for `flowless dlq` and for local runs."""

from __future__ import annotations

import uuid
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from flowless.runtime.errors import INTERMITTENT, FlowError
from flowless.runtime.queues import envelope
from flowless.runtime.queues.dead_letters import FAILURE, fits
from flowless.runtime.queues.limits import OVERTAKE
from flowless.runtime.values import from_json

if TYPE_CHECKING:
    from flowless.runtime.queues.objects import Bucket

Json = dict[str, Any]


@dataclass
class DeadLetter:
    subject: str
    flow: str
    message: Json = field(repr=False)
    """As ReceiveMessage gives it."""
    event_id: str = ""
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

    @property
    def id(self) -> str:
        return str(self.message["MessageId"])

    def load(self, bucket: Bucket) -> None:
        """Raises FlowError."""
        if self.payload:
            content = envelope.unpack(bucket.get(self.payload))["message"]
            self.body, self.vars = content["body"], content["vars"]

    def to_dict(self) -> Json:
        return {
            "id": self.id,
            "subject": self.subject,
            "flow": self.flow,
            "eventID": self.event_id,
            "correlationID": self.correlation_id,
            "block": self.block,
            "error": self.error,
            "kind": self.kind,
            "status": self.status,
            "attempts": self.attempts,
            "time": datetime.fromtimestamp(self.time, UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
            "groupId": self.group,
            "body": self.body,
            "vars": self.vars,
        }


def read_dead_letter(subject: str, flow: str, message: Json) -> DeadLetter:
    """Whatever cannot be understood is shown as text, and can still be sent again."""
    attributes, system = message.get("MessageAttributes", {}), message["Attributes"]
    letter = DeadLetter(subject, flow, message, body=message["Body"], group=system.get("MessageGroupId"))
    letter.order = letter.time = int(system["SentTimestamp"]) / 1000
    # When SQS itself moves a message, it keeps its id.
    letter.event_id = attributes.get(envelope.PLAIN_ID, {}).get("StringValue") or envelope.id_from(letter.id)
    with suppress(ValueError, LookupError, TypeError):
        failure = from_json(attributes[FAILURE]["StringValue"])
        letter.event_id = failure["id"]
        for name in ("flow", "block", "error", "kind", "status", "attempts", "time", "group"):
            setattr(letter, name, failure[name])
        letter.order = failure.get("order", letter.time)
    with suppress(ValueError, LookupError, TypeError, AttributeError, FlowError):
        if envelope.MARK in attributes:
            found = envelope.unpack(message["Body"])
            letter.event_id = envelope.event_id_of(found["id"], found["sys"])
            letter.correlation_id, letter.payload = found["correlationID"], found.get("payload")
            content = found.get("message", {"body": None, "vars": {}})
            letter.body, letter.vars = content["body"], content["vars"]
        else:
            letter.body = from_json(message["Body"])
    return letter


def resent(letter: DeadLetter, is_fifo: bool, bucket: Bucket | None, overtake: bool = False) -> Json:
    """The parameters that put the message back in its queue, with its id and all its attempts ahead of it."""
    if letter.payload and bucket:
        bucket.renew(letter.payload)
    body = letter.message["Body"]
    attributes = {
        name: {key: value[key] for key in ("DataType", "StringValue", "BinaryValue") if value.get(key)}
        for name, value in letter.message.get("MessageAttributes", {}).items()
        if name not in (FAILURE, OVERTAKE)
    }
    named = {**attributes, envelope.PLAIN_ID: envelope.text_attribute(letter.event_id)}
    if envelope.MARK not in attributes and fits(body, named):
        attributes = named
    if overtake and letter.group:
        attributes[OVERTAKE] = envelope.text_attribute("1")
    params: Json = {"MessageBody": body, "MessageAttributes": attributes}
    if is_fifo:
        # SQS would silently discard the first deduplication id for five minutes.
        params.update(MessageGroupId=letter.group, MessageDeduplicationId=uuid.uuid4().hex)
    return params
