"""The API Gateway routes that lead to a function."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from flowless.compiler.routing import MAX_ROUTES, Endpoint, Route, clashes, plan_routes
from flowless.language.problems import Problems

if TYPE_CHECKING:
    from flowless.compiler.needs.credentials import Credentials
    from flowless.compiler.service import Service


@dataclass
class RouteNeeds:
    endpoint: Endpoint | None = None
    """What its http source serves."""
    routes: list[Route] = field(default_factory=list)
    """Filled in once every flow's endpoint is known."""
    durable: bool = False
    needs_url: bool = False
    """Whether it reads `host.api_url`."""
    credentials: Credentials | None = None
    """What it keeps out of storage."""
    schema: Any = None
    """Of the request's body, as its source's plan read it."""
    signers: list[Callable[[str, bytes, float], dict[str, str]]] = field(default_factory=list)
    """For suites. From a secret, a body and the time, each gives the headers that a block checks."""


def finish(service: Service, problems: Problems) -> None:
    """Check the routes against each other, and give each function its own."""
    endpoints = [e for function in service.functions.values() if (e := function.needs.routes.endpoint)]
    for at, message in clashes(endpoints):
        problems.add(at, message)
    try:
        routes = plan_routes(endpoints)
    except ValueError as error:
        problems.add(endpoints[-1].at, str(error))
        return
    for route in routes:
        service.functions[route.flow].needs.routes.routes.append(route)
    if len(routes) > MAX_ROUTES:
        reason = f"the service needs {len(routes)} routes, and an API has {MAX_ROUTES} at most; split it"
        service.functions[endpoints[-1].flow].needs.local_only.append((endpoints[-1].at, reason))
