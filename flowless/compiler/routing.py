"""From the paths and methods that flows serve to API Gateway routes.

The gateway and Go's ServeMux rank routes differently, and the gateway knows neither HEAD nor 405.
So each overlap of two paths gets routes of its own, and nothing rests on how the gateway ranks.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from flowless.compiler.paths import (
    REST,
    PathPattern,
    Shape,
    ShapeIndex,
    covers,
    overlap,
    route_path,
    specificity,
)
from flowless.language.problems import Position

ANY = "ANY"
METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS")
MAX_ROUTES = 300
"""API Gateway's quota."""
MAX_PATHS = 2_000


class Endpoint(NamedTuple):
    """What one flow serves."""

    flow: str
    path: PathPattern
    methods: tuple[str, ...]
    """Empty for every method."""
    has_cors: bool
    at: Position
    is_alias: bool = False
    """`/a` on behalf of `/a/`, to which Go would redirect."""

    def accepts(self, method: str) -> bool:
        return not self.methods or method in self.methods or (method == "HEAD" and "GET" in self.methods)

    def rank(self, method: str) -> tuple[object, ...]:
        is_full, *narrowness = specificity(self.path.shape)
        claim = (method in self.methods, bool(self.methods))
        return (is_full, not self.is_alias, not self.path.ends_at_slash, *narrowness, *claim)


class Route(NamedTuple):
    method: str
    path: str
    flow: str
    shape: Shape
    allow: tuple[str, ...] = ()
    """Of an ANY route that is there to answer 405: the methods that its path has."""
    is_preflight: bool = False
    """It runs no flow, and browsers send it no credentials, so it must have no authorizer."""

    @property
    def key(self) -> str:
        return f"{self.method} {self.path}"


def clashes(endpoints: Sequence[Endpoint]) -> Iterator[tuple[Position, str]]:
    index = ShapeIndex(endpoint.path.shape for endpoint in endpoints)
    pairs = ((e, endpoints[j]) for i, e in enumerate(endpoints) for j in index.near(e.path.shape) if j > i)
    for first, second in pairs:
        common = overlap(first.path.shape, second.path.shape)
        if common and (reason := _clash(first, second, common)):
            other = f'"{first.path.text}" of flow "{first.flow}" ({first.at})'
            yield second.at, f'the route "{second.path.text}" clashes with {other}: {reason}'


def _clash(first: Endpoint, second: Endpoint, common: Shape) -> str:
    if not any(first.accepts(method) and second.accepts(method) for method in METHODS):
        return ""
    if first.path.shape == second.path.shape and first.path.ends_at_slash == second.path.ends_at_slash:
        if not first.methods and not second.methods:
            return "both take every method"
        shared = [method for method in first.methods if method in second.methods]
        return f"both take {', '.join(shared)}" if shared else ""
    slashed = [endpoint.path for endpoint in (first, second) if endpoint.path.ends_at_slash]
    if len(slashed) == 1 and slashed[0].shape == common:
        return 'API Gateway cannot tell a path that ends in "/" from those below it, so leave out "/{$}"'
    if not slashed and common not in (first.path.shape, second.path.shape):
        return f"both match {route_path(common)}, and neither is more specific"
    return ""


def plan_routes(endpoints: Sequence[Endpoint]) -> list[Route]:
    """Raises ValueError if the paths overlap in too many ways."""
    endpoints = [*endpoints, *(_alias(e) for e in endpoints if e.path.shape[-1] == REST)]
    named = {endpoint.path.shape: endpoint.path.names for endpoint in reversed(endpoints)}
    shapes = [endpoint.path.shape for endpoint in endpoints]
    index = ShapeIndex(shapes)
    serving = {
        shape: [endpoints[number] for number in index.near(shape) if covers(shapes[number], shape)]
        for shape in _with_overlaps(shapes)
    }
    groups = [_routes_at(s, route_path(s, named.get(s, ())), serving[s]) for s in serving]
    if sum(map(len, groups)) > MAX_ROUTES:
        # A path that one flow has to itself is served as well by its ANY route alone.
        for group in groups:
            if len(serving[group[0].shape]) == 1:
                group[:] = [route for route in group if route.method == ANY or route.is_preflight]
    return [route for group in groups for route in group]


def _alias(endpoint: Endpoint) -> Endpoint:
    path = endpoint.path
    bare = PathPattern(path.text, path.shape[:-1] or ("",), path.names[:-1])
    return endpoint._replace(path=bare, is_alias=True)


def _with_overlaps(given: list[Shape]) -> list[Shape]:
    given = list(dict.fromkeys(given))
    shapes, seen, index = given.copy(), set(given), ShapeIndex(given)
    for shape in shapes:
        for number in index.near(shape):
            if (common := overlap(shape, given[number])) and common not in seen:
                seen.add(common)
                shapes.append(common)
        if len(shapes) > MAX_PATHS:
            raise ValueError(f"the routes and their overlaps make more than {MAX_PATHS:,} paths")
    return shapes


def _routes_at(shape: Shape, path: str, serving: Sequence[Endpoint]) -> list[Route]:
    def endpoints_for(method: str) -> list[Endpoint]:
        return sorted((e for e in serving if e.accepts(method)), key=lambda e: e.rank(method), reverse=True)

    fallback = (endpoints_for(ANY) or endpoints_for("HEAD") or serving)[0]
    routes = []
    for method in METHODS:
        flows = [endpoint.flow for endpoint in endpoints_for(method)]
        best = endpoints_for(method)[0] if flows else None
        if method == "OPTIONS" and (not best or best.has_cors) and any(e.has_cors for e in serving):
            owner = best or next(endpoint for endpoint in serving if endpoint.has_cors)
            routes.append(Route(method, path, owner.flow, shape, is_preflight=True))
        elif method == "HEAD" and set(flows) == {fallback.flow}:
            continue
        elif best and any(e.methods and e.accepts(method) for e in serving):
            routes.append(Route(method, path, best.flow, shape))
    allow = tuple(method for method in METHODS if endpoints_for(method)) if fallback.methods else ()
    return [*routes, Route(ANY, path, fallback.flow, shape, allow)]
