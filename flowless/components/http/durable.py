"""An http source's `durable`: the request goes to the flow's own queue, and runs from there."""

from __future__ import annotations

import time

from flowless.components.http.serving import json_response
from flowless.plugin import FlowError
from flowless.plugin.delivery import envelope
from flowless.plugin.sending import send_message
from flowless.plugin.waiting import own_queue

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from flowless.plugin import Host, Invocation, Message

_KIND = "request"
_ATTEMPT_SECONDS = 10
"""Seconds to wait for SQS."""


def acceptor(host: Host, timeout: float | None) -> Callable[..., dict[str, Any]]:
    own_queue(host).on(_KIND, lambda delivery: delivery.run(timeout=timeout))

    def accept(message: Message, invocation: Invocation, trace: dict[str, str] | None) -> dict[str, Any]:
        id, aws = message.event_id, host.aws
        sys = {"kind": _KIND, **({"trace": trace} if trace else {})}
        try:
            params = {
                "QueueUrl": aws.queue_url(host.config["ownQueue"]["name"]),
                "MessageBody": envelope.pack_here(id, message, sys),
                "MessageAttributes": envelope.ATTRIBUTES,
            }
            send_message(aws, params, deadline=time.time() + min(invocation.time_left(), _ATTEMPT_SECONDS))
        except FlowError as error:
            fields = {"event_id": id, "error": error.text}
            host.logger.write("error", "the request could not be queued", fields=fields)
            return json_response(503, {"error": "try again later", "eventID": id})
        return json_response(202, {"status": "accepted", "eventID": id})

    return accept
