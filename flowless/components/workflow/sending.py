"""Sends a signal from a function."""

from __future__ import annotations

from os import urandom

from flowless.components.workflow.mailbox import mailbox_of
from flowless.components.workflow.records import WAKE
from flowless.plugin import Message
from flowless.plugin.waiting import Task, own_queue

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from flowless.plugin import Invocation


def send_signal(invocation: Invocation, signal: str, key: str, id: str, value: Any) -> bool:
    """Whether a wait has it. A repeat with the same id only wakes that run again."""
    host = invocation.host
    mailbox = mailbox_of(host, signal, key)
    taker = mailbox.post(id, value)
    to = taker or mailbox.unwoken()
    # A flow that no longer has the wait finds the signal when its own timer fires.
    if to and to["flow"] in host.config.get("internalQueues", ()):
        task = Task(WAKE, urandom(16).hex(), Message(host), sys={"data": to, "repeatable": True})
        own_queue(host).send([task], invocation, to["flow"])
    return taker is not None
