"""The plan of the `http` source."""

from __future__ import annotations

from typing import Any

from flowless.components.core.schema_plan import plan_schema
from flowless.components.http.contract import body_check
from flowless.components.http.cors import with_cors
from flowless.components.http.credentials_plan import plan_credentials
from flowless.components.http.durable import acceptor
from flowless.components.http.formatted import FormattedBody
from flowless.plugin.http import is_header_name
from flowless.plugin.planning import (
    DEFAULT_LISTENERS,
    METHODS,
    Endpoint,
    Site,
    Struct,
    parse_path,
    plan_decoder,
    unknown,
)

GATEWAY_TIMEOUT = 30.0
MAX_TIMEOUT = 29.0
"""Leaves a second to answer 504 before the gateway gives up."""

_FRAMING_HEADERS = ("content-type", "content-length", "transfer-encoding", "connection")


def plan(site: Site, *, sse: dict[str, Any] | None, schema: Any, durable: bool) -> None:
    settings, connector = site.settings, site.settings.connector.settings
    site.needs.synchronous = True
    site.needs.timeout = _timeout(site)
    _check_variables(site)
    _plan_format(site)
    if sse and sse.get("enabled") is not False:
        site.problem('"sse" cannot be served: API Gateway sends a response only when it is whole', "sse")
    for part in settings.path.split("/"):
        if part.startswith((":", "<")):
            name = part.rpartition(":")[2].strip("<>")
            site.warn(f'"{part}" is taken as plain text; a variable is written {{{name}}}', "path")
    methods = _methods(site)
    base = connector.base_path.strip("/")
    try:
        parse_path(settings.path)
        path = parse_path(f"/{base}{settings.path}" if base else settings.path)
    except ValueError as error:
        site.problem(f'"path" {error}', "path")
        return
    for name in {"method", "query", "queryValues"} & set(path.names):
        site.problem(
            f"the request's own vars.{name} would replace the path's {{{name}}}; rename that", "path"
        )
    has_cors = bool(connector.cors and connector.cors.allowed_origins)
    if has_cors:
        site.provide(with_cors=with_cors)
    if methods or not settings.methods:
        site.needs.routes.endpoint = Endpoint(site.flow.name, path, methods, has_cors, site.position("path"))
    site.provide(path=path.text, methods=_answered(methods), timeout=site.needs.timeout)
    if schema is not None:
        _plan_contract(site)
    site.later(plan_credentials)
    site.later(_plan_refusals)
    if durable:
        site.needs.routes.durable = True
        _plan_durable(site)


def _plan_format(site: Site) -> None:
    settings = site.settings
    if decoder := plan_decoder(site, "the body"):
        given = {"decoder": decoder, "variable": settings.raw_body_var, "limit": settings.max_body_bytes}
        site.provide(formatted=Struct(FormattedBody, settings.node, given))
        if settings.raw_body or settings.binary_body:
            site.problem('"format" cannot go with "rawBody" or "binaryBody"', "format")


def _plan_contract(site: Site) -> None:
    if site.settings.raw_body is True or site.settings.binary_body is True or site.settings.format == "bytes":
        text = 'a raw body has no schema; give the source the "format" to read it in'
        site.problem(text, "schema")
    site.provide(body_check=body_check)
    site.needs.routes.schema = plan_schema(site, site.settings.schema)


def _plan_refusals(site: Site) -> None:
    """A route can lead here only to be refused, with the methods that other flows take on its path."""
    own = site.function.provided[site.use]["methods"]
    routes = [route for route in site.needs.routes.routes if route.allow and list(route.allow) != own]
    if routes:
        site.provide(allowed={route.key: list(route.allow) for route in routes})


def _plan_durable(site: Site) -> None:
    settings = site.settings
    site.provide(acceptor=acceptor)
    site.count_calls("sqs:SendMessage")
    site.usage.runs = 1
    site.needs.queues.own_queue(site).listeners = max(site.flow.entry.workers or DEFAULT_LISTENERS, 2)
    site.provide(timeout=settings.timeout or None)
    if settings.response_headers:
        site.warn(
            "a durable source answers before its flow runs, so it sends none of these", "responseHeaders"
        )
    if site.flow.entry.workers == 1:
        text = 'a durable source keeps no order; remove "workers: 1", or dispatch to a flow that has it'
        site.problem(text, "durable")


def _answered(methods: tuple[str, ...]) -> list[str]:
    return [method for method in METHODS if method in methods or (method == "HEAD" and "GET" in methods)]


def _methods(site: Site) -> tuple[str, ...]:
    methods = [method.upper() for method in site.settings.methods]
    for index, method in enumerate(methods):
        if method not in METHODS:
            hint = "leave out methods to take every method" if method in ("ANY", "*") else ""
            site.problem(hint or unknown("method", method, METHODS), "methods", index)
    return tuple(method for method in METHODS if method in methods)


def _timeout(site: Site) -> float:
    own, connector = site.settings, site.settings.connector.settings
    settings, key, seconds = (
        (own, "timeout", own.timeout)
        if own.timeout
        else (connector, "requestTimeout", connector.request_timeout)
    )
    if seconds > GATEWAY_TIMEOUT:
        site.problems.add(
            settings.position(key),
            f'"{key}" is {seconds:g}s, but behind API Gateway a flow has {MAX_TIMEOUT:g}s at most; '
            "hand longer work to a queue",
        )
    return min(float(seconds or MAX_TIMEOUT), MAX_TIMEOUT)


def _check_variables(site: Site) -> None:
    settings = site.settings
    headers: list[tuple[str, tuple[str | int, ...]]] = [
        *((name, ("headers", index)) for index, name in enumerate(settings.headers)),
        *((name, ("responseHeaders", index)) for index, name in enumerate(settings.response_headers)),
        (settings.correlation_id_header or "-", ("correlationIdHeader",)),
    ]
    for name, keys in headers:
        if not is_header_name(name):
            site.problem(f"{name!r} cannot be the name of a header", *keys)
        elif keys[0] == "responseHeaders" and name.lower() in _FRAMING_HEADERS:
            site.warn(f"{name} is never taken from a variable; raw content carries its own type", *keys)
    for name, keys in [
        *headers,
        (settings.raw_body_var, ("rawBodyVar",)),
        (settings.cookies_var, ("cookiesVar",)),
    ]:
        if name.startswith("__"):
            site.problem(f'"{name}" starts with __, so it is internal and no request may set it', *keys)
    site.provide(response_headers=[n for n in settings.response_headers if n.lower() not in _FRAMING_HEADERS])
