"""What local flows send, and how they wait for replies."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from flowless.local.clock import SkippingClock
from flowless.local.host import LocalHost
from flowless.runtime.context import CALLER

if TYPE_CHECKING:
    from flowless.local.world import World
    from flowless.runtime.definitions import Place
    from flowless.runtime.message import Message


@dataclass(frozen=True)
class Sent:
    block: str
    """The type of the block that sent it. Empty for a routing slip's next hop."""
    subject: str
    """For a one-way flow-ref, the flow that it calls."""
    flow: str
    node: str
    body: Any
    vars: dict[str, Any]
    correlation_id: str
    is_call: bool = False
    """Whether it is a one-way call, which is part of the flow that makes it."""


class Post:
    def __init__(self, world: World) -> None:
        self._world = world

    def sending(self, kind: str, subject: str, message: Message, place: Place) -> bool:
        assert isinstance(message.host, LocalHost)
        blocks = message.host.function.service.flows[place.flow].walk()
        block, is_call = next((each.type for each in blocks if each.id == place.node), ""), kind == "calls"
        contents = (message.body, message.printable_vars(), message.correlation_id)
        self._world.sent.append(Sent(block, subject, place.flow, place.node, *contents, is_call))
        is_made = self._world.deliver or is_call
        # Started here, before the wait for a reply is timed.
        return is_made and bool(self._world.account)

    def skipping(self, message: Message, seconds: float) -> bool:
        run, host, clock = message.run, message.host, self._world.clock
        assert isinstance(host, LocalHost)
        skips = isinstance(clock, SkippingClock) and clock.skips
        needs = host.function.needs
        if not skips or run.transport is not CALLER or (needs.synchronous and not needs.routes.durable):
            return False
        clock.sleep(seconds)
        # As a later delivery would, it has its whole time again.
        run.deadline = run.invocation.deadline = clock.time() + host.function.timeout
        return True

    def waiting(self, message: Message, seconds: float) -> None:
        with self._world.watchdog.shield:
            self._world.pump.deliver_while_waiting(message.run, seconds)
