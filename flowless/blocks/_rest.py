"""What `rest` and `rest-dynamic` share."""

from __future__ import annotations

from os import urandom
from urllib.parse import quote_plus

from flowless.plugin import ContentExpr, FlowError, Message, Site
from flowless.runtime.content import BINARY
from flowless.runtime.data.payloads import outgoing
from flowless.runtime.http.headers import checked_headers
from flowless.runtime.values import to_text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any

    from flowless.connectors.http_client import HttpClient

    Pairs = Iterable[tuple[str, str]]
    Call = Callable[[Message, str, str, Pairs, Pairs], None]
    """Takes the message, method, escaped path (with any query of its own), query and headers."""

METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS")


def plan_call(site: Site) -> None:
    site.provide(once=_is_retried(site, site.use, site.flow, ()))
    if site.settings.body_type == "multipart" and not site.settings.body:
        site.problem('a multipart request needs "body"', "bodyType")


def _is_retried(site: Site, block: Any, flow: Any, callees: tuple[Any, ...]) -> bool:
    """Whether every way to the block leads through a `retry`, by way of `flow-ref` too."""
    while block := block.parent.owner:
        if block.type == "retry":
            return True
    callers = [
        (call, other) for other in site.function.flows for call in other.walk() if call.calls == flow.name
    ]
    return (
        bool(callers)
        and flow not in callees
        and all(_is_retried(site, call, other, (*callees, flow)) for call, other in callers)
    )


def caller(
    client: HttpClient,
    body: ContentExpr | None,
    body_type: str,
    fail_on_error: bool,
    status_var: str,
    headers_var: str,
    once: bool,
) -> Call:
    def call(message: Message, method: str, target: str, query: Pairs, headers: Pairs) -> None:
        path, _, own_query = target.partition("?")
        what = f"rest request to {path[:200] or '/'}"
        fields = [f"{quote_plus(key)}={quote_plus(value)}" for key, value in query]
        try:
            sent = checked_headers(headers)
        except ValueError as error:
            raise FlowError(f"{what}: {error}") from None
        content = _content(client, body(message), body_type, message, sent) if body else None
        request = client.request(what, method, path, "&".join([own_query, *fields]).strip("&"), sent, content)
        reply = client.send(request, message, once)
        if status_var:
            message.vars[status_var] = reply.status
        if headers_var:
            message.vars[headers_var] = reply.headers
        if fail_on_error and reply.status >= 400:
            raise client.failure(request, reply)
        reply.become_body(message, what)

    return call


def _content(
    client: HttpClient, value: Any, body_type: str, message: Message, headers: dict[str, str]
) -> bytes:
    if body_type == "multipart":
        from flowless.runtime.cel.multipart import encode_parts

        if type(value) is not dict:
            raise FlowError("a multipart body must be a map of parts, such as multipart().addPart(...) gives")
        boundary = urandom(16).hex()
        headers["content-type"] = f"multipart/form-data; boundary={boundary}"
        return encode_parts(value, boundary)
    if (sent := outgoing(message, value)) is None:
        return to_text(value).encode()
    data, own_type = sent
    if "content-type" not in headers:
        headers.update(checked_headers([("content-type", own_type or client.content_type or BINARY)]))
    return data
