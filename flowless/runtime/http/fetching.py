"""One request to another service, with its redirects, and its faults as flow errors."""

from __future__ import annotations

import re
from http.client import HTTPException, IncompleteRead
from ssl import SSLCertVerificationError, SSLError
from urllib.parse import quote, urljoin, urlsplit

from flowless.runtime.context import trace_beside
from flowless.runtime.errors import INTERMITTENT, FlowError, Timeout
from flowless.runtime.http.connections import Connections, TimeLimit, TooLarge
from flowless.runtime.http.replies import Reply

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from flowless.runtime.http.connections import Contexts, Origin
    from flowless.runtime.message import Message

MAX_REDIRECTS = 10

_PORTS = {"http": 80, "https": 443}
_DEFAULT_HEADERS = {"user-agent": "flowless", "accept-encoding": "gzip"}
# Any other header may be a credential, whatever its name.
_HARMLESS_HEADERS = ("accept", "accept-language", "content-type")
_IDEMPOTENT = ("GET", "HEAD", "OPTIONS", "PUT", "DELETE")
_REDIRECTS = (301, 302, 303, 307, 308)
_CERTIFICATE_ALERT = r"ALERT_(\w*CERTIFICATE\w*|UNKNOWN_CA)"


class Request:
    """`what` starts its errors. They never hold the URL, which can be a secret."""

    __slots__ = ("body", "headers", "method", "origin", "sign", "target", "what")

    def __init__(
        self,
        what: str,
        method: str,
        origin: Origin,
        target: str,
        headers: dict[str, str],
        body: bytes | None = None,
    ) -> None:
        self.what = what
        self.method = method
        self.origin = origin
        self.target = target
        self.headers = headers
        """By lower-case name."""
        self.body = body
        self.sign: Callable[[Request], None] | None = None
        """Adds a signature to its headers, each time that it is sent."""

    @property
    def url(self) -> str:
        return url_of(self.origin, self.target)


def url_of(origin: Origin, target: str) -> str:
    scheme, host, port = origin
    return f"{scheme}://{f'[{host}]' if ':' in host else host}{f':{port}' * (port != _PORTS[scheme])}{target}"


def locate(url: str) -> tuple[Origin, str]:
    """The origin and target of an absolute URL. Raises ValueError, which does not quote it."""
    try:
        parts = urlsplit(url.strip())
        origin = (parts.scheme, parts.hostname or "", parts.port or _PORTS.get(parts.scheme, 0))
        if parts.scheme in _PORTS and origin[1].isprintable() and origin[1].split() == [origin[1]]:
            return origin, escape_target((parts.path or "/") + (f"?{parts.query}" if parts.query else ""))
    except ValueError:
        pass
    raise ValueError("must be an absolute http:// or https:// URL")


def escape_target(text: str) -> str:
    """Escape what a path and query cannot hold. What is escaped already stays as it is."""
    if "%" in text:
        text = re.sub(r"%(?![0-9A-Fa-f]{2})", "%25", text)
    return quote(text, safe="/?%!$&'()*+,;=:@")


class Fetcher:
    def __init__(self, timeout: float, limit: int, contexts: Contexts | None = None) -> None:
        self._timeout = timeout
        self._limit = limit
        self._connections = Connections(contexts=contexts)

    def fetch(self, request: Request, message: Message, follow: bool = True, once: bool = False) -> Reply:
        """Within the timeout, and the time that the message's run has left."""
        time_left = message.run.time_left()
        if trace := trace_beside(request.headers, message):
            request.headers = {**trace, **request.headers}
        try:
            return self.send(request, TimeLimit(min(self._timeout, time_left), message.lane), follow, once)
        except TimeoutError:
            if time_left <= self._timeout:
                raise Timeout from None
            text = f"{request.what} failed: timed out after {self._timeout:g}s"
            raise FlowError(text, kind=INTERMITTENT) from None

    def send(self, request: Request, time_limit: TimeLimit, follow: bool = True, once: bool = False) -> Reply:
        """Raises TimeoutError when the time limit passes, and FlowError for any other fault.

        With `once`, a request whose kept connection breaks is not sent again.
        """
        failed = f"{request.what} failed"
        cookies: list[tuple[Origin, str]] = []
        try:
            for _ in range(MAX_REDIRECTS + 1):
                reply = self.exchange(request, time_limit, once)
                reply.cookies = cookies = cookies + reply.cookies
                if not (follow and reply.status in _REDIRECTS and "location" in reply.headers):
                    return reply
                request = _redirected(request, reply)
        except TooLarge:
            raise FlowError(
                f"{failed}: the response is larger than maxResponseBytes, {self._limit:,}"
            ) from None
        except SSLCertVerificationError as error:
            raise FlowError(f"{failed}: the certificate is not trusted: {error.verify_message}") from None
        except TimeoutError:
            raise
        except (OSError, HTTPException, ValueError) as error:
            if isinstance(error, SSLError) and (alert := re.search(_CERTIFICATE_ALERT, str(error))):
                why = alert[1].lower().replace("_", " ")
                raise FlowError(
                    f"{failed}: the server wants a client certificate that it trusts: {why}"
                ) from None
            raise FlowError(f"{failed}: {_describe(error)}", kind=INTERMITTENT) from None
        raise FlowError(f"{failed}: it was redirected more than {MAX_REDIRECTS} times")

    def exchange(self, request: Request, time_limit: TimeLimit, once: bool) -> Reply:
        if request.sign:
            request.sign(request)
        headers = {name: value.encode() for name, value in (_DEFAULT_HEADERS | request.headers).items()}
        sent = (request.method, request.target, request.body, headers)
        may_repeat = not once and request.method in _IDEMPOTENT
        response, body = self._connections.exchange(request.origin, sent, time_limit, self._limit, may_repeat)
        return Reply(request, response, body, self._limit)


def _describe(error: Exception) -> str:
    if isinstance(error, IncompleteRead):
        return "the connection closed before the response was whole"
    if isinstance(error, OSError):
        return error.strerror or str(error)
    return "the response is not valid HTTP" if isinstance(error, HTTPException) else str(error)


def _redirected(request: Request, reply: Reply) -> Request:
    scheme, host, _ = request.origin
    try:
        origin, target = locate(urljoin(request.url, reply.headers["location"]))
    except ValueError:
        raise FlowError(f"{request.what} failed: it was redirected to no http:// or https:// URL") from None
    method, headers, body, sign = request.method, request.headers.copy(), request.body, request.sign
    is_upgrade = (request.origin, origin) == (("http", host, 80), ("https", host, 443))
    if origin != request.origin and not is_upgrade:
        headers = {name: value for name, value in headers.items() if name in _HARMLESS_HEADERS}
        sign = None
    if reply.cookies:
        from flowless.runtime.http.cookies import send_on

        send_on(reply.cookies, origin, headers)
    if _points_to_result(request, reply.status, origin, target):
        method, body = "GET", None
        headers = {name: value for name, value in headers.items() if name != "content-type"}
    if body and (scheme, origin[0]) == ("https", "http"):
        raise FlowError(f"{request.what} failed: it was redirected to http://, which would expose its body")
    following = Request(request.what, method, origin, target, headers, body)
    following.sign = sign
    return following


def _points_to_result(request: Request, status: int, origin: Origin, target: str) -> bool:
    """Whether the request was served. If it has only moved, a GET there could succeed and lose a write."""
    if status != 302 or request.method != "POST":
        return status == 303 and request.method != "HEAD"
    # Forms are answered with 302, but some servers also use it to add TLS, a `www.` or a closing slash.
    before, after = (each.partition("?") for each in (request.target, target))
    is_respelt = (origin, after[0]) != (request.origin, before[0])
    return not (is_respelt and (after[0].rstrip("/"), after[2]) == (before[0].rstrip("/"), before[2]))
