"""Keeps a case from reaching any server that is not on this machine.

It listens to Python's audit events, so it also holds for `python` blocks, plugins and their libraries.
"""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable
from functools import cache
from typing import Any, Self
from urllib.parse import urlsplit

from flowless.compiler.tree import Block
from flowless.local.debug.addresses import address_of
from flowless.local.host import LocalHost
from flowless.runtime.engine import Halt, Step
from flowless.runtime.errors import Abort, FlowError
from flowless.runtime.loopback import CONNECTING, is_loopback
from flowless.runtime.message import Message


def _peer(_: Any, address: Any) -> Any:
    """The address of a Unix socket is no tuple."""
    return address[0] if isinstance(address, tuple) else None


_HOST_IN: dict[str, Callable[..., Any]] = {
    CONNECTING: lambda host: host,
    "socket.getaddrinfo": lambda host, *_: host,
    "socket.gethostbyname": lambda host: host,
    "socket.connect": _peer,
    "socket.sendto": _peer,
    # These two see past a proxy on loopback.
    "http.client.connect": lambda connection, host, _: getattr(connection, "_tunnel_host", None) or host,
    "urllib.Request": lambda url, *_: urlsplit(url).hostname,
}

_running = threading.local()
"""`place` is the guard of the case that this thread works for, and the address of its block."""
_guards: list[NetworkGuard] = []


class NetworkGuard:
    """One case's. `refusals` says what it has stopped, however the flow dealt with that."""

    def __init__(self, allows_network: bool) -> None:
        self.allows_network = allows_network
        self.refusals: list[str] = []
        self.latest_block = ""

    def __enter__(self) -> Self:
        _listen()
        _guards.append(self)
        _running.place = self, ""
        return self

    def __exit__(self, kind: object, error: BaseException | None, _: object) -> bool:
        """A refusal outside a run, as while a plugin starts, ends here."""
        _running.place = None
        _guards.remove(self)
        return bool(self.refusals) and isinstance(error, Abort | Exception)

    def attach(self, host: LocalHost) -> None:
        flows = host.function.flows
        blocks = {(flow.name, block.id): block for flow in flows for block in flow.walk()}
        for node in host.nodes:
            node.step = self._watched(node.step, node.flow, blocks[node.flow, node.id])

    def _watched(self, step: Step, flow: str, block: Block) -> Step:
        address = address_of(flow, block)

        def run(message: Message) -> Halt:
            outer = getattr(_running, "place", None)
            _running.place, self.latest_block = (self, address), address
            try:
                return step(message)
            finally:
                _running.place = outer

        return run


@cache
def _listen() -> None:
    sys.addaudithook(_check)


def _check(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in _HOST_IN or not (guards := _guards.copy()):
        return
    host = _HOST_IN[event](*arguments)
    host = host.decode(errors="replace") if isinstance(host, bytes) else host
    if not host or not isinstance(host, str) or is_loopback(host):
        return
    # A thread that a block has started may be that of any case under way.
    place = getattr(_running, "place", None)
    suspects = [place] if place else [(guard, guard.latest_block) for guard in guards]
    if any(guard.allows_network for guard, _ in suspects):
        return
    guard, block = suspects[0]
    who = f'block "{block}"' if block and len(suspects) == 1 else "the service's own code"
    text = f"{who} would reach {host}, which is not on this machine; mock it, or give the suite network: true"
    if len(suspects) == 1:
        guard.refusals.append(text)
    raise Abort(FlowError(text))
