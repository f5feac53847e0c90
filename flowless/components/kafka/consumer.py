"""Runs the records of a Kafka event in order.

Each is made to look like a message on the function's own queue. So it has that queue's inbox, attempts and
dead letters, and a redriven one comes back through that queue.
"""

from __future__ import annotations

from binascii import a2b_base64

from flowless.plugin import INTERMITTENT, FlowError, Message, from_json
from flowless.plugin.delivery import Delivery, attempt, envelope
from flowless.plugin.limits import RESERVE
from flowless.plugin.waiting import own_queue

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from flowless.plugin import Host, Invocation, Run
    from flowless.plugin.delivery import Handler

    Json = dict[str, Any]

_KIND = "kafka"
_MARKED = {envelope.MARK: {"dataType": "String", "stringValue": str(envelope.VERSION)}}


class Consumer:
    def __init__(self, host: Host, group: str, format: str, is_batched: bool) -> None:
        self._host = host
        self._group = group
        self._format = format
        self._is_batched = is_batched
        self._queue: Any = host.config["ownQueue"]
        own_queue(host).on(_KIND, self._run)

    def consume(self, event: Json, invocation: Invocation) -> None:
        """Raises FlowError to have the whole event delivered again."""
        turn = _Turn(invocation, self._queue, self._run)
        for records in event["records"].values():
            for id, message, is_encoded in self._messages(records):
                sys = {"kind": _KIND, "data": {"encoded": is_encoded}}
                turn.settle(id, envelope.pack_here(id, message, sys))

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
            id = envelope.id_from(*(self._id(record) for record, _ in batch))
            variables = {"kafkaRecords": [_variables(record) for record, _ in batch]}
            yield id, Message(self._host, [body for _, body in batch], variables), False

    def _run(self, delivery: Delivery) -> Run | None:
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
        return envelope.id_from(*place, self._group)


class _Turn:
    """One invocation's time, which its messages use one after another."""

    def __init__(self, invocation: Invocation, queue: Json, handler: Handler) -> None:
        self._invocation = invocation
        self._queue = queue
        self._handler = handler
        self._whole = queue["timeout"] + RESERVE
        # Where the function's own limit is little more than one run's, there would be no second.
        self._needed = min(self._whole, invocation.time_left() / 2)
        self._has_run = False
        """Until then nothing is refused for lack of time, or messages that are done could use it all."""

    def settle(self, id: str, body: str) -> None:
        """Returns once the message has completed or is a dead letter."""
        invocation, clock = self._invocation, self._invocation.host.clock
        receives = 0
        while invocation.time_left() >= self._needed or not (self._has_run or receives):
            receives += 1
            attributes = {"ApproximateReceiveCount": receives, "SentTimestamp": int(clock.time() * 1000)}
            record = {"messageId": id, "body": body, "attributes": attributes, "messageAttributes": _MARKED}
            hurried = self._has_run and invocation.time_left() < self._whole
            wait = attempt(Delivery(record, self._queue, invocation, hurried), self._run)
            if wait is None:
                return
            # Lambda delivers a failed event again at once, so the wait has to happen here.
            clock.sleep(max(min(wait, invocation.time_left() - RESERVE), 0))
        raise FlowError("records are left for the next invocation, which skips those done", kind=INTERMITTENT)

    def _run(self, delivery: Delivery) -> Run | None:
        self._has_run = True
        return self._handler(delivery)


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
