"""What `rest` and `rest-dynamic` share."""

from __future__ import annotations

from os import urandom
from urllib.parse import quote

from flowless.plugin import ContentExpr, Expr, FlowError, Message, Settings, to_text
from flowless.plugin.content import BINARY, outgoing
from flowless.plugin.http import checked_headers

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any

    from flowless.components.rest.connector import HttpClient
    from flowless.plugin.formats import Decoder
    from flowless.plugin.http import Reply, Request

    Pairs = Iterable[tuple[str, Any]]

METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS")
FORM = "application/x-www-form-urlencoded"


class Parts(Settings):
    """What the plan has found out about a block, and the code that only some blocks need."""

    once: bool = False
    """A `retry` around the block does the retrying."""
    built_body: Callable[[Message, str], Any] | None = None
    body_label: str = ""
    """The type of the text that `body` gives, if its expression shows that."""
    path_filler: Callable[[str, dict[str, Expr]], Callable[[Message], str]] | None = None
    link_target: Callable[[HttpClient, str, Any], str] | None = None
    decoder: Decoder | None = None
    read_links: Callable[[Reply], dict[str, str | None]] | None = None


class Call(Settings):
    client: HttpClient
    parts: Parts
    body: ContentExpr | None
    body_type: str
    bearer: Expr | None
    as_: str
    fail_on_error: bool
    follow_redirects: bool
    status_var: str
    headers_var: str
    cookies_var: str
    links_var: str

    def request(self, message: Message, method: str, target: str, query: Pairs, headers: Pairs) -> Request:
        """`target` is the escaped path, with any query of its own."""
        path, _, own_query = target.partition("?")
        what = f"rest request to {path[:200] or '/'}"
        try:
            sent = [(name, to_text(value)) for name, value in headers if value is not None]
            if self.bearer:
                sent.append(("Authorization", _bearer(self.bearer(message))))
            if self.cookies_var and (cookies := self._cookies(message)):
                from flowless.plugin.http import cookie_header

                given = (self.client.headers | checked_headers(sent)).get("cookie")
                sent.append(("Cookie", "; ".join(filter(None, (given, cookie_header(cookies))))))
            checked = checked_headers(sent)
        except ValueError as error:
            raise FlowError(f"{what}: {error}") from None
        content = self._content(message, checked) if self.body or self.parts.built_body else None
        return self.client.request(
            what, method, path, f"{own_query}&{_fields(query)}".strip("&"), checked, content
        )

    def send(self, message: Message, request: Request) -> None:
        reply = self.client.send(request, message, self.parts.once, self.follow_redirects)
        if self.status_var:
            message.vars[self.status_var] = reply.status
        if self.headers_var:
            message.vars[self.headers_var] = reply.headers
        if self.cookies_var:
            from flowless.plugin.http import with_cookies

            message.vars[self.cookies_var] = with_cookies(
                self._cookies(message), reply.cookies, request.origin
            )
        if self.parts.read_links:
            message.vars[self.links_var] = self.parts.read_links(reply)
        if self.fail_on_error and reply.status >= 400:
            raise self.client.failure(request, reply)
        answer = message.copy() if self.as_ else message
        reply.become_body(answer, request.what, self.parts.decoder)
        if self.as_:
            message.set_variable(self.as_, answer.body, answer)

    def _cookies(self, message: Message) -> dict[str, Any]:
        cookies = message.vars.get(self.cookies_var) or {}
        if type(cookies) is not dict:
            raise ValueError(f"vars.{self.cookies_var} must be a map of cookies")
        return cookies

    def _content(self, message: Message, headers: dict[str, str]) -> bytes:
        if self.parts.body_label:
            headers.setdefault("content-type", self.parts.body_label)
        label = headers.get("content-type") or self.client.headers.get("content-type", "")
        if self.parts.built_body:
            value = self.parts.built_body(message, label)
        else:
            value = self.body and self.body(message)
        if self.body_type == "multipart":
            from flowless.plugin.content import encode_parts

            if type(value) is not dict:
                raise FlowError(
                    "a multipart body must be a map of parts, such as multipart().addPart(...) gives"
                )
            boundary = urandom(16).hex()
            headers["content-type"] = f"multipart/form-data; boundary={boundary}"
            return encode_parts(value, boundary)
        if (sent := outgoing(message, value)) is None:
            is_form = type(value) is dict and label.lower().startswith(FORM)
            return (_fields(value.items()) if is_form else to_text(value)).encode()
        data, own_type = sent
        if "content-type" not in headers:
            headers.update(checked_headers([("content-type", own_type or label or BINARY)]))
        return data


def _fields(pairs: Pairs) -> str:
    """OData servers take neither `+` for a space nor, some of them, `%24` for the `$` of `$filter`."""
    return "&".join(
        [
            f"{quote(key, safe='$')}={quote(to_text(item), safe='')}"
            for key, value in pairs
            for item in (value if type(value) is list else (value,))
            if item is not None
        ]
    )


def _bearer(token: Any) -> str:
    """A caller's whole `Authorization` header can be handed on as it is."""
    words = token.split() if type(token) is str else []
    if words and words[0].lower() == "bearer":
        del words[0]
    if len(words) != 1:
        raise ValueError('"bearer" must give a token: text that is not empty and has no space')
    return f"Bearer {words[0]}"
