"""Deliveries: the attempts at a message, its inbox record and its dead letter."""

from flowless.runtime.direct import invoke_directly
from flowless.runtime.queues import batches, envelope, inbox
from flowless.runtime.queues.attempts import attempt, backoff, report
from flowless.runtime.queues.consumer import consume, queue_of
from flowless.runtime.queues.dead_letters import send_dead_letter
from flowless.runtime.queues.delivery import Delivery, with_envelope
from flowless.runtime.queues.envelope import byte_size
from flowless.runtime.queues.records import Record, RecordConsumer, decode_base64, decoded

__all__ = [
    "Delivery",
    "Record",
    "RecordConsumer",
    "attempt",
    "backoff",
    "batches",
    "byte_size",
    "consume",
    "decode_base64",
    "decoded",
    "envelope",
    "inbox",
    "invoke_directly",
    "queue_of",
    "report",
    "send_dead_letter",
    "with_envelope",
]
