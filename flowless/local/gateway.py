"""API Gateway on this machine: it routes a request, calls the real handler, and maps its result."""

from __future__ import annotations

import json
import re
import time
import traceback
from base64 import b64decode, b64encode
from collections.abc import Iterable, Sequence
from os import urandom
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import parse_qs, unquote

from flowless.compiler.paths import ONE, REST, specificity
from flowless.compiler.routing import ANY, Route
from flowless.compiler.service import Function, Service
from flowless.language.problems import UserError
from flowless.runtime.host import MAX_PAYLOAD_BYTES
from flowless.runtime.values import dumps, read_number, to_text

if TYPE_CHECKING:
    from flowless.local.world import World

MAX_BODY_BYTES = 10 * 1024 * 1024
MAX_HEAD_BYTES = 10_240

_TEXT_TYPE = re.compile(r"text/|application/(json|xml|javascript)\s*(;|$)", re.IGNORECASE)


class Response(NamedTuple):
    status: int
    headers: list[tuple[str, str]]
    """Names are in lower case."""
    body: bytes

    def header(self, name: str) -> str | None:
        return next((value for key, value in self.headers if key == name.lower()), None)

    def json(self) -> Any:
        return json.loads(self.body, parse_float=read_number)


class Match(NamedTuple):
    function: Function
    route: Route
    parameters: dict[str, str]


class Gateway:
    """The API of one service, by default the world's first. Safe to share between threads."""

    def __init__(self, world: World, service: Service | None = None) -> None:
        self._world = world
        self._routes = [
            (re.compile(_regex(route), re.DOTALL), re.findall(r"\{(\w+)", route.path), route, function)
            for function in (service or world.services[0]).functions.values()
            for route in function.needs.routes.routes
        ]
        self._routes.sort(key=lambda each: (specificity(each[2].shape), each[2].method != ANY), reverse=True)
        self._has_secret_paths = any(_has_secret_path(function) for *_, function in self._routes)

    def match(self, method: str, path: str) -> Match | None:
        """The route of a decoded path."""
        for pattern, names, route, function in self._routes:
            if route.method in (method, ANY) and (found := pattern.fullmatch(path)):
                return Match(function, route, dict(zip(names, found.groups(), strict=True)))
        return None

    def printable_path(self, method: str, path: str) -> str:
        """The route's own form, if a credential is part of the path."""
        match = self.match(method, unquote(path)) if self._has_secret_paths else None
        return match.route.path if match and _has_secret_path(match.function) else path

    def signature(
        self, method: str, target: str, body: bytes, secret: str, now: float
    ) -> list[tuple[str, str]]:
        """The headers with which the route's flow expects a request to be signed."""
        match = self.match(method, unquote(target.partition("?")[0]))
        if not (match and (signers := match.function.needs.routes.signers)):
            raise UserError(
                f'"signWith" needs a route that verifies a signature, and {method} {target} is none'
            )
        try:
            return [header for sign in dict.fromkeys(signers) for header in sign(secret, body, now).items()]
        except ValueError as error:
            raise UserError(f'"signWith": {error}') from None

    def request(
        self, method: str, target: str, headers: Sequence[tuple[str, str]] = (), body: bytes = b""
    ) -> Response:
        """`target` is the path and query, as a request line has them."""
        request_id = urandom(8).hex()
        status, sent, content = self._answer(method.upper(), target, headers, body, request_id)
        if status in (204, 304) or status < 200:
            content = b""
        else:
            sent.append(("content-length", str(len(content))))
        sent.append(("apigw-requestid", request_id))
        return Response(status, sent, b"" if method.upper() == "HEAD" else content)

    def _answer(
        self, method: str, target: str, headers: Sequence[tuple[str, str]], body: bytes, request_id: str
    ) -> Response:
        if (
            len(method) + len(target) + sum(len(name) + len(value) for name, value in headers)
            > MAX_HEAD_BYTES
        ):
            return _error(431, "Request Header Fields Too Large")
        if len(body) > MAX_BODY_BYTES:
            return _error(413, "Request Entity Too Large")
        path, _, query = target.partition("?")
        # API Gateway joins leading slashes.
        path = "/" + unquote(path).lstrip("/")
        match = self.match(method, path)
        if match is None:
            return _error(404, "Not Found")
        event = _event(match, method, path, query, _joined(headers), body, request_id)
        authorizer = match.function.aws.authorizer
        if authorizer and authorizer.type == "jwt" and not match.route.is_preflight:
            if (claims := _claims(event["headers"].get("authorization", ""))) is None:
                return _error(401, "Unauthorized")
            event["requestContext"]["authorizer"] = {"jwt": {"claims": claims, "scopes": None}}
        if (
            len(body) > MAX_PAYLOAD_BYTES // 7
            and len(dumps(event, ensure_ascii=False).encode()) > MAX_PAYLOAD_BYTES
        ):
            return _error(413, "Request Entity Too Large")
        try:
            return _response(self._world.host(match.function).call(event))
        except Exception:
            self._world.write_log(
                f'the function of flow "{match.function.name}" failed\n{traceback.format_exc()}'
            )
            return _error(500, "Internal Server Error")


def _has_secret_path(function: Function) -> bool:
    routes = function.needs.routes
    if not (routes.endpoint and routes.credentials):
        return False
    return not routes.credentials.variables.isdisjoint(routes.endpoint.path.names)


def _regex(route: Route) -> str:
    wildcards = {ONE: "([^/]+)", REST: "(.*)"}
    return "".join(f"/{wildcards.get(segment) or re.escape(segment)}" for segment in route.shape)


def _joined(headers: Iterable[tuple[str, str]]) -> dict[str, str]:
    joined: dict[str, str] = {}
    for name, value in headers:
        name, value = name.lower(), value.strip()
        separator = ";" if name == "cookie" else ","
        joined[name] = f"{joined[name]}{separator}{value}" if name in joined else value
    return joined


def _event(
    match: Match, method: str, path: str, query: str, headers: dict[str, str], body: bytes, request_id: str
) -> dict[str, Any]:
    """Payload format 2.0, in which empty members are absent."""
    cookies = [cookie.strip() for cookie in headers.pop("cookie", "").split(";") if cookie.strip()]
    headers["content-length"] = str(len(body))
    headers.setdefault("x-forwarded-for", "127.0.0.1")
    headers.setdefault("x-forwarded-proto", "http")
    text = _text(body, headers.get("content-type", ""))
    optional = {
        "cookies": cookies,
        "queryStringParameters": query
        and {key: ",".join(values) for key, values in parse_qs(query, keep_blank_values=True).items()},
        "pathParameters": match.parameters,
        "body": b64encode(body).decode() if text is None else text,
    }
    return {
        "version": "2.0",
        "routeKey": match.route.key,
        "rawPath": path,
        "rawQueryString": query,
        "headers": headers,
        "requestContext": {
            "apiId": "local",
            "domainName": headers.get("host", "localhost"),
            "http": {
                "method": method,
                "path": path,
                "protocol": "HTTP/1.1",
                "sourceIp": "127.0.0.1",
                "userAgent": headers.get("user-agent", ""),
            },
            "requestId": request_id,
            "routeKey": match.route.key,
            "stage": "$default",
            "timeEpoch": time.time_ns() // 1_000_000,
        },
        "isBase64Encoded": text is None,
        **{key: value for key, value in optional.items() if value},
    }


def _claims(header: str) -> dict[str, str] | None:
    """Of any token, as text. Nothing is verified, since a local run does not call the issuer."""
    import jwt

    try:
        claims = jwt.decode(header.rpartition(" ")[2], options={"verify_signature": False})
    except jwt.PyJWTError:
        return None
    return {
        name: f"[{' '.join(map(to_text, value))}]" if isinstance(value, list) else to_text(value)
        for name, value in claims.items()
    }


def _text(body: bytes, content_type: str) -> str | None:
    try:
        return body.decode() if not body or _TEXT_TYPE.match(content_type) else None
    except UnicodeDecodeError:
        return None


def _response(result: Any) -> Response:
    if not isinstance(result, dict) or "statusCode" not in result:
        return Response(200, [("content-type", "application/json")], dumps(result).encode())
    status, text = result["statusCode"], result.get("body") or ""
    if status not in range(100, 600) or not isinstance(text, str):
        raise ValueError("the result needs a status from 100 to 599, and a body that is text")
    headers = {name.lower(): str(value) for name, value in (result.get("headers") or {}).items()}
    if text:
        headers.setdefault("content-type", "text/plain; charset=utf-8")
    cookies = [("set-cookie", cookie) for cookie in result.get("cookies") or ()]
    body = b64decode(text, validate=True) if result.get("isBase64Encoded") else text.encode()
    return Response(status, [*headers.items(), *cookies], body)


def _error(status: int, message: str) -> Response:
    return Response(status, [("content-type", "application/json")], f'{{"message":"{message}"}}'.encode())
