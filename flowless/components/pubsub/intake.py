"""Takes what a rule or a subscription has put in the flow's queue.

Each message becomes an envelope before it runs. So it has the id that its publisher's service gave it, and
its dead letter shows the body and variables that the flow saw.
"""

from __future__ import annotations

from flowless.plugin import FlowError, Message, from_json
from flowless.plugin.delivery import Delivery, consume, decoded, envelope, queue_of, with_envelope

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from flowless.plugin import Host, Invocation, Run
    from flowless.plugin.delivery import Record

    Json = dict[str, Any]


class Intake:
    """A source's trigger.

    read: makes the record from what AWS has sent, and from the attributes that SQS gave that.
    decode: as for a `RecordConsumer`.
    take_batch: runs a whole event at once, if the source has `batch`.
    """

    def __init__(
        self,
        host: Host,
        sender: str,
        read: Callable[[Any, Json], Record],
        decode: Callable[[Message], None] | None,
        take_batch: Callable[..., Json] | None,
    ) -> None:
        self._host = host
        self._queue: Json = dict(host.config["queue"])
        self._sender = sender
        self._read = read
        self._decode = decode
        self._take_batch = take_batch

    def __call__(self, event: Any, invocation: Invocation) -> Json:
        if not queue_of(event):
            text = f"this function takes {self._sender}'s messages from its queue"
            raise ValueError(f"{text}; try flowless invoke --remote")
        opened = [self._open(record, invocation) for record in event["Records"]]
        errors = {record["messageId"]: error for record, error in opened if error}

        def handle(delivery: Delivery) -> Run | None:
            if error := errors.get(delivery.record["messageId"]):
                raise error
            return delivery.run()

        # A message that cannot be read fails alone.
        alone = [record for record, error in opened if error or not self._take_batch]
        response = consume({"Records": alone}, invocation, self._queue, handle)
        if self._take_batch:
            together = {"Records": [record for record, error in opened if not error]}
            rest = self._take_batch(together, invocation, self._queue)
            response["batchItemFailures"] += rest["batchItemFailures"]
        return response

    def _open(self, record: Json, invocation: Invocation) -> tuple[Json, FlowError | None]:
        if envelope.MARK in (record.get("messageAttributes") or {}):
            # It has been here before. If it could not be decoded then, the settings may be right by now.
            delivery = Delivery(record, self._queue, invocation)
            sys = dict(delivery.sys)
            if not sys.pop("data", {}).get("encoded"):
                return record, None
            try:
                message = delivery.message()
            except FlowError as error:
                return record, error
        else:
            try:
                found = self._read(from_json(record["body"]), record["attributes"])
            except (ValueError, LookupError, TypeError, AttributeError) as cause:
                return record, FlowError(f"the message is not one that {self._sender} sends: {cause}")
            message, sys = Message(self._host, found.body, found.vars, found.event_id), found.sys
        try:
            decoded(message, self._decode)
        except FlowError as error:
            encoded = envelope.pack_here(message.event_id, message, {**sys, "data": {"encoded": True}})
            return with_envelope(record, encoded), error
        return with_envelope(record, envelope.pack_here(message.event_id, message, sys)), None
