"""The receiving end of a local account's queues, read straight from moto's memory.

Its ReceiveMessage walks the whole queue on each call, and cannot say when the next message is due.
"""

from __future__ import annotations

from base64 import b64encode
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import TYPE_CHECKING, Any, NamedTuple
from uuid import uuid4
from weakref import WeakValueDictionary

from moto.sqs.models import Message, sqs_backends

from flowless.compiler.own_clients import REGION
from flowless.local.standin.isolation import acting_as
from flowless.runtime.queues.limits import RETENTION, SQS_BYTES

if TYPE_CHECKING:
    from flowless.compiler.needs.queues import Queue
    from flowless.local.standin.account import Account

Json = dict[str, Any]


class Counts(NamedTuple):
    waiting: int
    in_flight: int
    """Running, or waiting for another attempt."""
    delayed: int


class QueueStore:
    def __init__(self, account: Account) -> None:
        self._account = account
        self._backend = sqs_backends[account.id][REGION]
        self._queues: dict[str, Any] = self._backend.queues
        self._taken: WeakValueDictionary[str, Message] = WeakValueDictionary()
        """By id, which is also the receipt handle."""
        self._timers: WeakValueDictionary[str, Message] = WeakValueDictionary()
        self._motos_change_visibility = self._backend.change_message_visibility
        vars(self._backend)["change_message_visibility"] = self._change_visibility

    def arn(self, name: str) -> str:
        return f"arn:aws:sqs:{REGION}:{self._account.id}:{name}"

    def create(self, name: str) -> None:
        order = {"FifoQueue": "true"} if name.endswith(".fifo") else {}
        limits = {"MessageRetentionPeriod": str(RETENTION), "MaximumMessageSize": str(SQS_BYTES)}
        queue = self._backend.create_queue(name, None, **limits, **order)
        # moto works out every attribute on each send, and so would count the messages three times.
        queue.BASE_ATTRIBUTES, queue.FIFO_ATTRIBUTES = ["MessageRetentionPeriod", "QueueArn"], ["FifoQueue"]

    def take(self, queue: Queue, visibility: int) -> list[Json]:
        """A batch of Lambda's records, hidden for these seconds."""
        taken: list[Message] = []
        with self._messages(queue.name) as messages:
            now, size, limit = self._now(), queue.batch_size, queue.receive_limit
            spent = []
            if queue.window and (_batch_due(messages, queue) or 0) > now:
                return []
            for message in _heads(messages, queue.fifo):
                if _due(message) > now:
                    continue
                if message.approximate_receive_count >= limit:
                    spent.append(message)
                    continue
                message.approximate_receive_count += 1
                message.receipt_handle = message.id
                message.change_visibility(visibility)
                self._taken[message.id] = message
                taken.append(message)
                if len(taken) == size:
                    break
            for message in spent:
                messages.remove(message)
                with self._messages(queue.dead_letter_name) as dead:
                    dead.append(message)
            return [self._record(message, queue.name) for message in taken]

    def delete(self, name: str, ids: set[str]) -> None:
        with self._messages(name) as messages:
            found: list[Message] = []
            for message in messages:
                if len(found) == len(ids):
                    break
                if message.id in ids:
                    found.append(message)
            for message in found:
                messages.remove(message)
            # moto would keep them, bodies and all, for a dashboard.
            vars(Message)["instances_tracked"].clear()

    def answer_scheduler(self, operation: str, params: Json) -> Json:
        """moto fires no schedule. So a function's timer is its message, which the queue holds back."""
        id = params["Name"]
        if timer := self._timers.pop(id, None):
            self.delete(vars(timer)["queue_name"], {timer.id})
        if operation == "CreateSchedule":
            name = params["Target"]["Arn"].rpartition(":")[2]
            at = datetime.fromisoformat(f"{params['ScheduleExpression'][3:-1]}Z").timestamp()
            with self._messages(name) as messages:
                timer = self._timers[id] = Message(str(uuid4()), params["Target"]["Input"])
                vars(timer).update(sent_timestamp=int(at * 1000), delayed_until=at * 1000, queue_name=name)
                messages.append(timer)
        return {}

    def due_in(self, queue: Queue) -> float | None:
        """The seconds until a message can be taken, or None if the queue is empty."""
        with self._messages(queue.name) as messages:
            due = _batch_due(messages, queue)
            return None if due is None else max(due - self._now(), 0) / 1000

    def counts(self, name: str) -> Counts:
        with self._messages(name) as messages:
            now = self._now()
            hidden = sum(message.visible_at > now for message in messages)
            delayed = sum(message.delayed_until > now for message in messages)
            return Counts(len(messages) - hidden - delayed, hidden, delayed)

    def peek(self, name: str) -> list[Json]:
        """Every message, as ReceiveMessage would give it."""
        with self._messages(name) as messages:
            return [
                {
                    "MessageId": message.id,
                    "Body": message.body,
                    "Attributes": _attributes(message),
                    "MessageAttributes": message.message_attributes,
                }
                for message in messages
            ]

    def trim(self, name: str, most: int) -> None:
        """Forget all but the newest."""
        with self._messages(name) as messages:
            del messages[:-most]

    def bodies(self) -> list[str]:
        with acting_as(self._account):
            return [message.body for queue in self._queues.values() for message in queue._messages]

    def _change_visibility(self, queue_name: str, receipt_handle: str, visibility_timeout: int) -> None:
        """SQS counts its 12 hours from each receipt. moto counts them from the send, and would refuse."""
        if message := self._taken.get(receipt_handle):
            message.change_visibility(visibility_timeout)
        else:
            self._motos_change_visibility(queue_name, receipt_handle, visibility_timeout)

    @contextmanager
    def _messages(self, name: str) -> Iterator[list[Message]]:
        with acting_as(self._account):
            queue = self._queues.get(name)
            yield queue._messages if queue else []

    def _now(self) -> float:
        return self._account.clock.time() * 1000

    def _record(self, message: Message, name: str) -> Json:
        return {
            "messageId": message.id,
            "receiptHandle": message.receipt_handle,
            "body": message.body,
            "attributes": _attributes(message),
            "messageAttributes": {
                key: _lambda_form(value) for key, value in message.message_attributes.items()
            },
            "eventSource": "aws:sqs",
            "eventSourceARN": self.arn(name),
            "awsRegion": REGION,
        }


def _due(message: Message) -> float:
    return max(message.visible_at, message.delayed_until)


def _batch_due(messages: list[Message], queue: Queue) -> float | None:
    """When a batch will be full, or its first message will have waited out the window."""
    if not queue.window or not messages:
        return min(map(_due, _heads(messages, queue.fifo)), default=None)
    dues = sorted(max(_due(message), message.sent_timestamp or 0) for message in messages)
    return min([dues[0] + queue.window * 1000, *dues[queue.batch_size - 1 : queue.batch_size]])


def _heads(messages: list[Message], fifo: bool) -> Iterator[Message]:
    """The messages that nothing stands before."""
    groups = set()
    for message in messages:
        if not fifo or message.group_id not in groups:
            groups.add(message.group_id)
            yield message


def _attributes(message: Message) -> dict[str, str]:
    attributes = {
        "ApproximateReceiveCount": message.approximate_receive_count,
        "SentTimestamp": message.sent_timestamp,
        "MessageGroupId": message.group_id,
        "MessageDeduplicationId": message.deduplication_id,
    }
    return {name: str(value) for name, value in attributes.items() if value is not None}


def _lambda_form(attribute: Json) -> Json:
    if attribute.get("BinaryValue"):
        return {
            "dataType": attribute["DataType"],
            "binaryValue": b64encode(attribute["BinaryValue"]).decode(),
        }
    return {"dataType": attribute["DataType"], "stringValue": attribute["StringValue"]}
