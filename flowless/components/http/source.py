from __future__ import annotations

from flowless.components.http.connector import Http
from flowless.components.http.serving import Refusal, body_reader, read_path, read_query, responder
from flowless.plugin import Context, Duration, Host, Invocation, Message, Setting, Trigger, source, trace_in
from flowless.plugin.formats import Format, FormatOptions

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Annotated, Any

_NOTHING: dict[str, Any] = {}


@source("http", plan="flowless.components.http.plan:plan")
def http(
    host: Host,
    connector: Http,
    path: Annotated[str, Setting(fixed=True, names="route")],
    methods: Annotated[Sequence[str], Setting(fixed=True)] = (),
    headers: Annotated[Sequence[str], Setting(fixed=True)] = (),
    credentials: Annotated[Sequence[str], Setting(fixed=True)] = (),
    not_credentials: Annotated[Sequence[str], Setting(fixed=True)] = (),
    response_headers: Annotated[Sequence[str], Setting(fixed=True)] = (),
    correlation_id_header: Annotated[str, Setting(fixed=True)] = "",
    format: Format = None,
    format_options: FormatOptions | None = None,
    raw_body: bool = False,
    binary_body: bool = False,
    raw_body_var: Annotated[str, Setting(fixed=True)] = "",
    cookies_var: Annotated[str, Setting(fixed=True)] = "",
    timeout: Annotated[Duration | None, Setting(fixed=True, least=0)] = None,
    max_body_bytes: Annotated[int, Setting(least=1)] = 1_048_576,
    durable: Annotated[bool, Setting(fixed=True)] = False,
    schema: Annotated[Any, Setting(fixed=True)] = None,
    sse: dict[str, Any] | None = None,
    allowed: Annotated[dict[str, list[str]], Setting(planned=True)] = _NOTHING,
    private: Annotated[Sequence[str], Setting(planned=True)] = (),
    formatted: Annotated[Any, Setting(planned=True)] = None,
    acceptor: Annotated[Any, Setting(planned=True)] = None,
    with_cors: Annotated[Any, Setting(planned=True)] = None,
    precheck: Annotated[Any, Setting(planned=True)] = None,
    checker: Annotated[Any, Setting(planned=True)] = None,
    body_check: Annotated[Any, Setting(planned=True)] = None,
) -> Trigger:
    """Run the flow for each request on a route of the service's API, and answer with its body.

    The flow starts with the path's variables, `vars.method`, `vars.query` (each key's first value) and
    `vars.queryValues` (all of them). The request's body is read as JSON whatever its type, except that
    `multipart/form-data` becomes `body.parts`. `vars.httpStatus` sets the status.

    path: The route. `{x}` matches one segment, `{x...}` the rest of the path, and a closing `/` everything
        below it. A closing `/{$}` matches that path and nothing below it. The most specific path wins.
    methods: The methods to answer. The default is all of them. GET also answers HEAD.
    headers: The request headers to copy to variables of the same spelling. One that is absent gives `""`, and
        the values of a repeated one are joined with commas.
    credentials: Headers, query parameters and path variables to keep out of logs, queues and topics. Those
        named as an API key, a token, a secret or a password are kept out without being listed.
    notCredentials: The names that look like credentials, but are ordinary data.
    responseHeaders: The variables to send as headers. A line break becomes a space. `Set-Cookie` may hold a
        list.
    correlationIdHeader: The request header that gives `correlationID`.
    format: Read the body as XML, CSV, a form or another format, in place of JSON.
    formatOptions: Further settings for the `format`.
    rawBody: Take the body as UTF-8 text, `{contentType, rawData}`, in place of JSON.
    binaryBody: Take any bytes, as `{contentType, rawData, encoding: "base64"}`.
    rawBodyVar: A variable that also gets the body's exact text, or its base64 under `binaryBody`.
    cookiesVar: A variable that gets the request's cookies by name. It stays out of logs too.
    timeout: When to cancel the flow and answer 504. The most is 29s, a second less than API Gateway waits.
    maxBodyBytes: A larger body is answered with 413. A body that is compressed with gzip or deflate is
        expanded first. Lambda itself takes at most 6 MB, or about 4.5 MB of binary data.
    durable: Queue the request and answer 202, or 503 if that fails. The flow then runs with retries.
    schema: A JSON Schema for the body, or the path of a JSON or YAML file that holds one. A request that
        breaks it is answered with 422 and the path of each fault, and the flow does not run. The `validate`
        block describes what a schema may hold. With a `format`, the value that was read is checked. An empty
        body is checked as null, except for GET, HEAD, DELETE and OPTIONS where `methods` lists them.
    sse: Server-sent events cannot be served, so this is refused unless `enabled` is false.
    """
    # On these, the gateway's path parameters are the flow's variables.
    own_routes = frozenset(f"{method} {path}" for method in ("ANY", *methods))
    captured = [(name, name.lower()) for name in headers]
    variables = frozenset(private)
    marks = {name.lower(): name in credentials for name in (*not_credentials, *credentials)}
    reads_cookies = bool(cookies_var) or any(key == "cookie" for _, key in captured)
    correlation_key = correlation_id_header.lower()
    read_body = formatted or body_reader(raw_body, binary_body, raw_body_var, max_body_bytes)
    check_body = body_check(checker(*schema), methods) if checker else None
    respond = responder(response_headers)
    accept = acceptor(host, timeout) if durable else None

    def mark(message: Message) -> None:
        message.private = variables
        if (query := message.vars.get("query")) and type(query) is dict:
            from flowless.plugin.http import is_credential

            # A direct run may give `query` alone.
            values = message.vars.get("queryValues", _NOTHING)
            message.private_query = {
                name: values.get(name) or [str(query[name])]
                for name in query
                if marks.get(name.lower(), is_credential(name))
            }

    host.mark_credentials = mark

    def serve(event: Any, invocation: Invocation) -> dict[str, Any]:
        try:
            context = event["requestContext"]
            method = context["http"]["method"]
        except (KeyError, TypeError):
            raise ValueError("this is no API Gateway request; use flowless invoke --remote") from None
        try:
            route_key = event.get("routeKey")
            given = event.get("pathParameters") or _NOTHING
            if route_key in own_routes and "" not in given.values():
                vars = given.copy()
            else:
                vars = read_path(path, event["rawPath"])
            if methods and method not in methods:
                raise Refusal(405, "method not allowed", allow=", ".join(allowed.get(route_key, methods)))
            vars["method"] = method
            query = event.get("rawQueryString")
            vars["query"], vars["queryValues"] = read_query(query) if query else ({}, {})
            sent = event.get("headers") or _NOTHING
            if reads_cookies and (cookies := event.get("cookies")):
                sent = {**sent, "cookie": "; ".join(cookies)}
            for name, key in captured:
                vars[name] = sent.get(key, "")
            if cookies_var:
                vars[cookies_var] = _cookies(sent.get("cookie", ""))
            if "authorizer" in context and (token := (context["authorizer"] or _NOTHING).get("jwt")):
                vars["jwt"] = token["claims"]
                vars["sub"] = token["claims"].get("sub", "")
            message = Message(host, None, vars, "", sent.get(correlation_key, ""))
            if query or variables:
                mark(message)
            if precheck:
                precheck(event, message, invocation)
            read_body(event, sent.get("content-type", ""), message)
            if check_body:
                check_body(method, message)
        except Refusal as refusal:
            return refusal.response
        traced = Context().update({"trace": trace_in(sent)}) if "traceparent" in sent else None
        if accept:
            return accept(message, invocation, traced and traced.trace)  # type: ignore[no-any-return]
        return respond(invocation.run(message, timeout, context=traced))

    return with_cors(connector.cors, serve) if with_cors else serve


def _cookies(header: str) -> dict[str, str]:
    """Browsers put the cookie with the longest path first, so the first of a name wins."""
    pairs = (cookie.partition("=") for cookie in reversed(header.split(";")) if "=" in cookie)
    return {name.strip(): value.strip().removeprefix('"').removesuffix('"') for name, _, value in pairs}
