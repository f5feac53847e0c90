from __future__ import annotations

from flowless.components.rest.calls import Call, Parts
from flowless.components.rest.connector import HttpClient
from flowless.plugin import ContentExpr, Expr, Message, Setting, Step, block
from flowless.plugin.formats import Format, FormatOptions
from flowless.plugin.http import escape_target

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Annotated, Any, Literal


@block("rest", plan="flowless.components.rest.plan:plan_rest", network=True)
def rest(
    connector: HttpClient,
    planned: Annotated[Any, Setting(planned=True)],
    method: Annotated[str, Setting(fixed=True)] = "GET",
    path: str = "",
    path_params: dict[str, Expr] | None = None,
    query: dict[str, Expr] | None = None,
    url: Expr | None = None,
    headers: dict[str, Expr] | None = None,
    bearer: Expr | None = None,
    body: ContentExpr | None = None,
    body_type: Literal["raw", "multipart"] = "raw",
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
    """Call an HTTP API, and make its response the body: JSON, a list for JSON lines, or else raw content.

    Connection faults, timeouts, 408, 429 and 5xx are intermittent errors, and other statuses logical
    ones. `vars.error` has their `status`, `body` and `retryAfter`.

    An untrusted certificate and an oversized response are logical errors too. In `vars.error.body`,
    credentials are masked, and a response over 64 KiB is cut to text of that length.

    connector: An `http-client` connector.
    method: The HTTP method, in upper or lower case.
    path: Text that is appended to the connector's `baseURL`.
    pathParams: A value for each `{name}` in `path`. It is escaped, so that it stays one segment. Only in
        `{name...}` can it hold several. A value that is null, empty, `.` or `..` fails the block.
    query: The query's values by key, which are escaped. A list repeats its key, and null is left out.
    url: A link that the API gave, such as that of the next page, to call in place of `path` and `query`. It
        may be relative, and must be at the origin of `baseURL`. If it gives null or empty text, `path` and
        `query` are used.
    headers: The headers' values by name. A line break in one fails the block, and one that gives null is left
        out.
    bearer: A token of the flow's own, sent in place of the connector's `Authorization` header. The variable
        that it comes from is kept out of logs and sends.
    body: A string, bytes and raw content are sent as they are, and any other value as JSON, or as a form if
        `Content-Type` says so. Raw content and `toFormData(…)` bring their own `Content-Type`. The default is
        `application/octet-stream` for bytes, and else `application/json`. Data that is joined into text is
        escaped for that type. Without this setting, no body is sent.
    bodyType: With `multipart`, the body is a map of parts, sent as `multipart/form-data`.
    format: Read a successful response as XML, CSV or another format, whatever its label.
    formatOptions: Further settings for the `format`.
    as: A variable that gets the response. The body then stays as it is.
    failOnError: Fail on a status of 400 or more.
    followRedirects: If false, a redirect is the response, and `headersVar` has its `location`.
    statusVar: The variable that gets the status, before any failure.
    headersVar: A variable that gets the response's headers, by lower-case name. Credentials among them last
        through a wait, but are not logged or sent to other flows.
    linksVar: A variable that gets the URLs of the `Link` header, by relation. Its `next` is null on the last
        page.
    cookiesVar: A variable with cookies by name. They are sent, those that the API sets are added, and those
        that it expires are removed. A cookie's `Path` and `Domain` are ignored.
    """
    parts = Parts(**planned)
    call = Call(
        client=connector,
        parts=parts,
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
    method, target = method.upper(), escape_target(path)
    fill = parts.path_filler and parts.path_filler(path, path_params or {})
    fields, named = sorted((query or {}).items()), (headers or {}).items()

    def run(message: Message) -> None:
        link = url and url(message)
        is_linked = link not in (None, "")
        values = [] if is_linked else [(key, value(message)) for key, value in fields]
        sent = [(name, value(message)) for name, value in named]
        request = call.request(message, method, fill(message) if fill else target, values, sent)
        if is_linked and parts.link_target:
            request.target = connector.with_query(parts.link_target(connector, request.target, link))
        call.send(message, request)

    return run
