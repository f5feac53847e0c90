"""Sends to queues and topics, each with an id that stays the same when it is repeated."""

from flowless.runtime.aws.sns import publish
from flowless.runtime.aws.sqs import send_message
from flowless.runtime.queues import lineage
from flowless.runtime.queues.replies import wait_for
from flowless.runtime.queues.sending import group_id_of, send, transmit

__all__ = ["group_id_of", "lineage", "publish", "send", "send_message", "transmit", "wait_for"]
