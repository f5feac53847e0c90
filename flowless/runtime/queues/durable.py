"""An http source's `durable`: the request goes to the flow's own queue, and runs from there."""

from __future__ import annotations

import time

from flowless.runtime.aws.sqs import send_message
from flowless.runtime.errors import FlowError
from flowless.runtime.http.serving import json_response
from flowless.runtime.queues import envelope
from flowless.runtime.queues.own import own_queue

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from flowless.runtime.host import Host
    from flowless.runtime.message import Message
    from flowless.runtime.run import Invocation

_KIND = "request"
_PATIENCE = 10
"""Seconds to wait for SQS."""


def acceptor(host: Host, timeout: float | None) -> Callable[[Message, Invocation], dict[str, Any]]:
    own_queue(host).on(_KIND, lambda delivery: delivery.run(timeout=timeout))

    def accept(message: Message, invocation: Invocation) -> dict[str, Any]:
        id, aws = message.event_id, host.aws
        try:
            params = {
                "QueueUrl": aws.queue_url(host.config["ownQueue"]["name"]),
                "MessageBody": envelope.pack_here(id, message, {"kind": _KIND}),
                "MessageAttributes": envelope.ATTRIBUTES,
            }
            send_message(aws, params, deadline=time.time() + min(invocation.time_left(), _PATIENCE))
        except FlowError as error:
            fields = {"event_id": id, "error": error.text}
            host.logger.write("error", "the request could not be queued", fields=fields)
            return json_response(503, {"error": "try again later", "eventID": id})
        return json_response(202, {"status": "accepted", "eventID": id})

    return accept
