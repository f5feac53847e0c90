from __future__ import annotations

from flowless.components.rest.calls import caller
from flowless.components.rest.connector import HttpClient
from flowless.plugin import ContentExpr, Expr, Message, Setting, Step, block
from flowless.plugin.http import escape_target

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Annotated, Any, Literal


@block("rest", plan="flowless.components.rest.plan:plan_rest")
def rest(
    connector: HttpClient,
    method: Annotated[str, Setting(fixed=True)] = "GET",
    path: str = "",
    query: dict[str, Expr] | None = None,
    headers: dict[str, Expr] | None = None,
    body: ContentExpr | None = None,
    body_type: Literal["raw", "multipart"] = "raw",
    fail_on_error: bool = True,
    status_var: str = "statusCode",
    headers_var: str = "",
    once: Annotated[bool, Setting(planned=True)] = False,
    built_body: Annotated[Any, Setting(planned=True)] = None,
) -> Step:
    """Call an HTTP API, and make its response the body: JSON, a list for JSON lines, or else raw content.

    Connection faults, timeouts, 408, 429 and 5xx are intermittent errors, and other statuses logical
    ones. `vars.error` has their `status` and `retryAfter`.

    connector: An `http-client` connector.
    method: In any case.
    path: Literal text, appended to the connector's `baseURL`.
    query: Values by key. They are escaped. One that gives null is left out.
    headers: Values by name. A line break in one fails the block, and one that gives null is left out.
    body: A string, bytes and raw content are sent as they are, and any other value as JSON. Raw content
        brings its own `Content-Type`. The default is `application/octet-stream` for bytes, and else
        `application/json`. Data that is joined into text is escaped for that type. Without this setting,
        no body is sent.
    bodyType: With `multipart`, the body is a map of parts, sent as `multipart/form-data`.
    failOnError: Fail on a status of 400 or more.
    statusVar: The variable that gets the status, before any failure.
    headersVar: A variable that gets the response's headers, by lower-case name.
    """
    call = caller(connector, body, built_body, body_type, fail_on_error, status_var, headers_var, once)
    method, target = method.upper(), escape_target(path)
    fields, named = sorted((query or {}).items()), (headers or {}).items()

    def run(message: Message) -> None:
        values = [(key, value(message)) for key, value in fields]
        call(message, method, target, values, [(name, value(message)) for name, value in named])

    return run
