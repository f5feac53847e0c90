from __future__ import annotations

import re
from contextlib import suppress
from urllib.parse import quote

from flowless.components.rest.calls import METHODS, Call, Parts
from flowless.components.rest.connector import HttpClient
from flowless.components.rest.links import link_target
from flowless.components.rest.path_params import has_parent_segment
from flowless.plugin import ContentExpr, Expr, FlowError, Message, Setting, Step, TextExpr, block, to_text
from flowless.plugin.content import text_of
from flowless.plugin.formats import Format, FormatOptions
from flowless.plugin.http import escape_target

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Annotated, Any, Literal

_CONNECTORS_OWN = ("authorization", "proxy-authorization", "host")


@block("rest-dynamic", plan="flowless.components.rest.plan:plan_rest_dynamic", network=True)
def rest_dynamic(
    connector: HttpClient,
    planned: Annotated[Any, Setting(planned=True)],
    method: Annotated[TextExpr, Setting(words="GET|HEAD|POST|PUT|PATCH|DELETE|OPTIONS")],
    path: Expr,
    query: Expr | None = None,
    headers: Expr | None = None,
    bearer: Expr | None = None,
    body: ContentExpr | None = None,
    body_type: Literal["raw", "multipart"] = "raw",
    allow_methods: Annotated[Sequence[str], Setting(fixed=True)] = (),
    path_prefix: str = "",
    format: Format = None,
    format_options: FormatOptions | None = None,
    as_: str = "",
    fail_on_error: bool = True,
    follow_redirects: bool = True,
    status_var: str = "statusCode",
    headers_var: str = "",
    links_var: Annotated[str, Setting(fixed=True)] = "",
    cookies_var: Annotated[str, Setting(fixed=True)] = "",
) -> Step:
    """Call an HTTP API as `rest` does, with a method, path, query and headers that are computed.

    connector: An `http-client` connector.
    method: Gives the HTTP method. A constant such as `GET` needs no inner quotes.
    path: Gives text to append to the connector's `baseURL`, or a list of segments, each escaped whole. An
        absolute URL must be under `baseURL`, and `..` is refused. Data that is joined into the text is
        escaped, so it stays one segment or one query value. `raw(x)` is written as it is. So is a value that
        is the whole path, such as `vars.next`, and an environment variable before the `?`.
    query: Gives a map. A list repeats its key. A null value is left out, as in `headers`.
    headers: Gives a map. `Authorization` and `Host` are refused.
    bearer: As in `rest`.
    body: As in `rest`.
    bodyType: With `multipart`, the body is a map of parts, sent as `multipart/form-data`.
    allowMethods: Refuse any other method.
    pathPrefix: Refuse a path that is not this one or below it.
    format: Read a successful response as XML, CSV or another format, whatever its label.
    formatOptions: Further settings for the `format`.
    as: A variable that gets the response. The body then stays as it is.
    failOnError: Fail on a status of 400 or more.
    followRedirects: If false, a redirect is the response.
    statusVar: The variable that gets the status, before any failure.
    headersVar: A variable that gets the response's headers, by lower-case name.
    linksVar: As in `rest`.
    cookiesVar: As in `rest`.
    """
    call = Call(
        client=connector,
        parts=Parts(**planned),
        body=body,
        body_type=body_type,
        bearer=bearer,
        as_=as_,
        fail_on_error=fail_on_error,
        follow_redirects=follow_redirects,
        status_var=status_var,
        headers_var=headers_var,
        cookies_var=cookies_var,
        links_var=links_var,
    )
    allowed = [name.upper() for name in allow_methods] or METHODS
    prefix = f"/{escape_target(path_prefix).strip('/')}/".replace("//", "/")

    def run(message: Message) -> None:
        verb = method(message).strip().upper()
        if verb not in allowed:
            raise FlowError(f"rest-dynamic method: {verb[:40]!r} is not one of {', '.join(allowed)}")
        target = _target(connector, _written(path(message), message))
        if not f"/{target.partition('?')[0].removeprefix('/')}/".startswith(prefix):
            raise FlowError(f"rest-dynamic path: it is not under the pathPrefix {path_prefix}")
        named = _pairs(headers and headers(message), "headers")
        for name, _ in named:
            if name.lower() in _CONNECTORS_OWN:
                source = 'the connector or "bearer"' if name.lower() == "authorization" else "the connector"
                raise FlowError(f"rest-dynamic headers: {name.title()} may only come from {source}")
        fields = _pairs(query and query(message), "query")
        call.send(message, call.request(message, verb, target, fields, named))

    return run


def _written(node: Any, message: Message) -> Any:
    """The plan has rewritten the expression, so that its result tells data from the text around it."""
    if type(node) is str:
        return node
    if node[0] == "whole":
        return node[1]
    from flowless.plugin.markup import FORM, pieces_of, write_target

    try:
        return write_target(pieces_of(node, message, FORM))
    except FlowError as error:
        raise FlowError(f"rest-dynamic path: {error.text}") from None


def _target(client: HttpClient, path: Any) -> str:
    if type(path) is list and not any(segment in ("", ".", None) for segment in path):
        target = "".join(f"/{quote(text_of(segment), safe='')}" for segment in path)
    elif type(path) is not str:
        raise FlowError(
            "rest-dynamic path: it must be text, or a list of segments that are not empty or a dot"
        )
    elif re.match(r"(?i)\s*([a-z][a-z0-9+.-]*:)?[/\\]{2}", path):
        target = _below_base(client, path)
    else:
        target = escape_target(to_text(path))
    if has_parent_segment(target.partition("?")[0]):
        raise FlowError('rest-dynamic path: a ".." segment is refused')
    return target


def _below_base(client: HttpClient, url: str) -> str:
    base = client.path.rstrip("/")
    with suppress(FlowError):
        if re.match(r"(?i)\s*https?://[^/]", url):
            target = link_target(client, "/", url)
            if target.startswith(base) and target[len(base) :][:1] in "/?":
                return target[len(base) :]
    raise FlowError(
        "rest-dynamic path: an absolute URL is refused unless it is under the connector's baseURL"
    )


def _pairs(value: Any, setting: str) -> list[tuple[str, Any]]:
    if value is not None and type(value) is not dict:
        raise FlowError(f"rest-dynamic {setting}: it must give a map")
    return sorted((value or {}).items())
