"""What `rest` and `rest-dynamic` share."""

from __future__ import annotations

from os import urandom
from urllib.parse import quote_plus

from flowless.plugin import ContentExpr, FlowError, Message, to_text
from flowless.plugin.content import BINARY, outgoing
from flowless.plugin.http import checked_headers

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any

    from flowless.components.rest.connector import HttpClient

    Pairs = Iterable[tuple[str, Any]]
    Call = Callable[[Message, str, str, Pairs, Pairs], None]
    """Takes the message, method, escaped path (with any query of its own), query and headers."""

METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS")


def caller(
    client: HttpClient,
    body: ContentExpr | None,
    built_body: Callable[[Message, str], Any] | None,
    body_type: str,
    fail_on_error: bool,
    status_var: str,
    headers_var: str,
    once: bool,
) -> Call:
    def call(message: Message, method: str, target: str, query: Pairs, headers: Pairs) -> None:
        path, _, own_query = target.partition("?")
        what = f"rest request to {path[:200] or '/'}"
        fields = [
            f"{quote_plus(key)}={quote_plus(to_text(value))}" for key, value in query if value is not None
        ]
        try:
            sent = checked_headers([(name, to_text(value)) for name, value in headers if value is not None])
        except ValueError as error:
            raise FlowError(f"{what}: {error}") from None
        content = _content(client, body(message), body_type, message, sent) if body else None
        if built_body:
            value = built_body(message, sent.get("content-type", client.content_type))
            content = _content(client, value, body_type, message, sent)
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
        from flowless.plugin.content import encode_parts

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
