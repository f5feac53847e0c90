"""Dispatches that SQS itself delays."""

from __future__ import annotations

import math

from flowless.plugin.sending import transmit

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from flowless.plugin import Host, Message


def in_queue(host: Host, delay: float) -> Callable[[Message, dict[str, Any]], None]:
    def send(message: Message, copy: dict[str, Any]) -> None:
        target = host.config["subjects"][copy["subject"]]
        transmit(host, target, copy, message.run.time_left(), math.ceil(delay))

    return send
