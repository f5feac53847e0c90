"""Several services on one port. On AWS each has an API of its own, so their routes may clash."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import combinations
from urllib.parse import unquote

from flowless.compiler.paths import overlap
from flowless.compiler.routing import METHODS
from flowless.compiler.service import Service
from flowless.local.gateway import Gateway
from flowless.local.world import World


def host_name(service: str) -> str:
    """The name under which only this service answers."""
    return f"{service.lower()}.localhost"


class Router:
    def __init__(self, world: World, services: Sequence[Service]) -> None:
        self.gateways = {service.name: Gateway(world, service) for service in services}
        self._by_host = {host_name(name): gateway for name, gateway in self.gateways.items()}
        self._first = self.gateways[services[0].name]

    def choose(self, method: str, target: str, headers: Sequence[tuple[str, str]]) -> Gateway:
        """The service that the host names, else the first that runs a flow, else one that answers 405."""
        if len(self.gateways) == 1:
            return self._first
        host = next((value for name, value in headers if name == "host"), "")
        if named := self._by_host.get(host.partition(":")[0].lower()):
            return named
        path = unquote(target.partition("?")[0])
        matches = [
            (gateway, match) for gateway in self.gateways.values() if (match := gateway.match(method, path))
        ]
        for gateway, match in matches:
            endpoint = match.function.needs.routes.endpoint
            if endpoint and endpoint.accepts(method):
                return gateway
        return matches[0][0] if matches else self._first


def clashes(services: Sequence[Service]) -> Iterator[str]:
    """A warning for each flow that an earlier service's flow hides, wholly or in part."""
    endpoints = [
        (service.name, endpoint)
        for service in services
        for function in service.functions.values()
        if (endpoint := function.needs.routes.endpoint)
    ]
    for (first, winner), (second, hidden) in combinations(endpoints, 2):
        if (
            first != second
            and any(winner.accepts(method) and hidden.accepts(method) for method in METHODS)
            and overlap(winner.path.shape, hidden.path.shape) is not None
        ):
            yield (
                f'{hidden.at}: warning: flow "{winner.flow}" of {first} also serves {hidden.path.text} and '
                f"comes first; the host name {host_name(second)} reaches this one"
            )
