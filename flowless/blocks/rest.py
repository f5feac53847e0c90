from __future__ import annotations

from flowless.blocks._rest import METHODS, caller, plan_call
from flowless.connectors.http_client import HttpClient
from flowless.plugin import ContentExpr, Message, Setting, Site, Step, TextExpr, block
from flowless.runtime.http.fetching import escape_target
from flowless.runtime.http.headers import is_header_name

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Annotated, Literal


def plan(site: Site) -> None:
    plan_call(site)
    settings = site.settings
    if settings.method.upper() not in METHODS:
        site.problem(f'"method" must be one of {", ".join(METHODS)}', "method")
    path = site.known(settings.path) or ""
    if path.lower().startswith(("http://", "https://", "//")):
        site.problem('"path" is appended to the connector\'s baseURL, so it cannot be a whole URL', "path")
    elif "{" in path.partition("?")[0] or path.startswith('"'):
        site.warn('"path" is sent as it is written; rest-dynamic computes one', "path")
    for name in settings.headers or ():
        if not is_header_name(name):
            site.problem(f"{name!r} cannot be the name of a header", "headers", name)


@block("rest", plan=plan)
def rest(
    connector: HttpClient,
    method: Annotated[str, Setting(fixed=True)] = "GET",
    path: str = "",
    query: dict[str, TextExpr] | None = None,
    headers: dict[str, TextExpr] | None = None,
    body: ContentExpr | None = None,
    body_type: Literal["raw", "multipart"] = "raw",
    fail_on_error: bool = True,
    status_var: str = "statusCode",
    headers_var: str = "",
    once: Annotated[bool, Setting(planned=True)] = False,
) -> Step:
    """Call an HTTP API, and make its response the body: JSON, a list for JSON lines, or else raw content.

    Connection faults, timeouts, 408, 429 and 5xx are intermittent errors, and other statuses logical
    ones. `vars.error` has their `status` and `retryAfter`.

    connector: An `http-client` connector.
    method: In any case.
    path: Literal text, appended to the connector's `baseURL`.
    query: Values by key. They are escaped.
    headers: Values by name. A line break in one fails the block.
    body: A string, bytes and raw content are sent as they are, and any other value as JSON. Raw content
        brings its own `Content-Type`. The default is `application/octet-stream` for bytes, and else
        `application/json`. Without this setting, no body is sent.
    bodyType: With `multipart`, the body is a map of parts, sent as `multipart/form-data`.
    failOnError: Fail on a status of 400 or more.
    statusVar: The variable that gets the status, before any failure.
    headersVar: A variable that gets the response's headers, by lower-case name.
    """
    call = caller(connector, body, body_type, fail_on_error, status_var, headers_var, once)
    method, target = method.upper(), escape_target(path)
    fields, named = sorted((query or {}).items()), (headers or {}).items()

    def run(message: Message) -> None:
        values = [(key, value(message)) for key, value in fields]
        call(message, method, target, values, [(name, value(message)) for name, value in named])

    return run
