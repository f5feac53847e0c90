"""Runs the records of a Kafka event in order.

Each is made to look like a message on the function's own queue. So it has that queue's inbox, attempts and
dead letters, and a redriven one comes back through that queue.
"""

from __future__ import annotations

from binascii import a2b_base64

from flowless.runtime.errors import INTERMITTENT, FlowError
from flowless.runtime.message import Message
from flowless.runtime.queues import envelope
from flowless.runtime.queues.attempts import attempt
from flowless.runtime.queues.delivery import Delivery
from flowless.runtime.queues.limits import RESERVE, SQS_BYTES
from flowless.runtime.queues.own import own_queue
from flowless.runtime.values import from_json

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from flowless.runtime.host import Host
    from flowless.runtime.run import Invocation, Run

    Json = dict[str, Any]

_KIND = "kafka"
_MARKED = {envelope.MARK: {"dataType": "String", "stringValue": str(envelope.VERSION)}}


class Consumer:
    def __init__(self, host: Host, group: str, format: str, is_batched: bool) -> None:
        self._host = host
        self._group = group
        self._format = format
        self._is_batched = is_batched
        self._queue: Json = host.config["ownQueue"]
        own_queue(host).on(_KIND, self._run)

    def consume(self, event: Json, invocation: Invocation) -> None:
        """Raises FlowError to have the whole event delivered again."""
        is_first = True
        for records in event["records"].values():
            for id, message, is_encoded in self._messages(records):
                self._settle(id, message, is_encoded, invocation, is_first)
                is_first = False

    def _messages(self, records: list[Json]) -> Iterator[tuple[str, Message, bool]]:
        """Each with its id, and whether its body is still the record's base64."""
        batch: list[tuple[Json, Any]] = []
        for record in records:
            try:
                body, is_encoded = self._decode(record.get("value")), False
            except FlowError:
                body, is_encoded = record["value"], True
            if self._is_batched and not is_encoded:
                batch.append((record, body))
            else:
                yield self._id(record), Message(self._host, body, _variables(record)), is_encoded
        if batch:
            id = envelope.digest(*(self._id(record) for record, _ in batch))
            variables = {"kafkaRecords": [_variables(record) for record, _ in batch]}
            yield id, Message(self._host, [body for _, body in batch], variables), False

    def _settle(
        self, id: str, message: Message, is_encoded: bool, invocation: Invocation, is_first: bool
    ) -> None:
        """Returns once the message has completed or is a dead letter."""
        host = self._host
        sys = {"kind": _KIND, "data": {"encoded": is_encoded}}
        body = envelope.pack(host, {}, id, "", sys, envelope.content_of(message), SQS_BYTES)
        needed = self._queue["timeout"] + RESERVE
        receives = 0
        while (is_first and not receives) or invocation.time_left() >= needed:
            receives += 1
            attributes = {"ApproximateReceiveCount": receives, "SentTimestamp": int(host.clock.time() * 1000)}
            record = {"messageId": id, "body": body, "attributes": attributes, "messageAttributes": _MARKED}
            wait = attempt(Delivery(record, self._queue, invocation), self._run, hurried=False)
            if wait is None:
                return
            # Lambda delivers a failed event again at once, so the wait has to happen here.
            host.clock.sleep(max(min(wait, invocation.time_left() - RESERVE), 0))
        raise FlowError("records are left for the next invocation, which skips those done", kind=INTERMITTENT)

    def _run(self, delivery: Delivery) -> Run:
        if not delivery.sys["data"]["encoded"]:
            return delivery.run()
        # The format may have been put right since the record was dead-lettered.
        message = delivery.message()
        message.body = self._decode(message.body)
        if self._is_batched:
            message.body, message.vars = [message.body], {"kafkaRecords": [message.vars]}
        return delivery.run(message)

    def _decode(self, value: str | None) -> Any:
        if value is None or self._format == "base64":
            return value
        try:
            text = a2b_base64(value).decode("utf-8-sig")
            return from_json(text) if self._format == "json" else text
        except ValueError as error:
            expected = "JSON" if self._format == "json" else "UTF-8 text"
            raise FlowError(f'the record is not {expected} ({error}); see the source\'s "format"') from None

    def _id(self, record: Json) -> str:
        # A topic that is made again repeats its offsets, but not their times.
        place = (str(record.get(key)) for key in ("topic", "partition", "offset", "timestamp"))
        return envelope.digest(*place, self._group)


def _variables(record: Json) -> Json:
    key = record.get("key")
    return {
        "kafkaTopic": record["topic"],
        "kafkaPartition": record["partition"],
        "kafkaOffset": record["offset"],
        "kafkaTimestamp": record.get("timestamp"),
        "kafkaKey": None if key is None else _text(a2b_base64(key)),
        "kafkaHeaders": {
            # Lambda gives Java's bytes, which have a sign.
            name: _text(bytes(byte & 255 for byte in value or ()))
            for header in record.get("headers") or ()
            for name, value in header.items()
        },
    }


def _text(data: bytes) -> str:
    return data.decode(errors="backslashreplace")
