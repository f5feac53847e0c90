from __future__ import annotations

from urllib.parse import unquote, urlsplit

from flowless.components.rest.settings import DEFAULT_MAX_BACKOFF, Auth, Cache, Retry, Tls
from flowless.plugin import (
    Connector,
    Duration,
    FlowError,
    Host,
    Message,
    Place,
    Setting,
    connector,
    exponential,
)
from flowless.plugin.http import Fetcher, Request, basic_login, checked_headers, locate

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Annotated, Any

    from flowless.components.rest.oauth import Tokens
    from flowless.plugin.http import Origin, Reply

DEFAULT_TIMEOUT = 30.0
_FIRST_BACKOFF = 0.5
_LONGEST_GRANT = 1_048_576


@connector("http-client", plan="flowless.components.rest.connector_plan:plan")
class HttpClient(Connector):
    """An API for `rest` and `rest-dynamic` to call. Connections are kept from one run to the next.

    Redirects are followed, ten at most. Another origin gets no credential, and none of the flow's headers.

    If a kept connection breaks, the request is sent again, unless it is a POST or a PATCH. The variables
    `HTTPS_PROXY`, `NO_PROXY` and `SSL_CERT_FILE` apply.

    baseURL: The API's absolute URL, to which each block's path is appended.
    timeout: The time for one request, from connecting to the last byte. The default is 30s, or what the run
        has left. A flow with an `http` source allows no more than 30s.
    headers: Headers to send with every request, unless the block gives its own.
    maxResponseBytes: A longer response, compressed or not, fails the block.
    auth: How to sign in to the API.
    tls: A client certificate, and a private authority. Both also apply to the `tokenURL` of `auth`. The
        certificate is shown to no other origin, and host names are always checked.
    retry: How a request is repeated after status 429. It waits as long as `Retry-After` says, or else half a
        second and twice as long each time. If the wait does not fit in the run, the block fails with
        `retryAfter`. This is off inside a `retry` block.
    cache: A cache for GET requests. It leaves out responses that are marked `no-store`.
    pool: Accepted and unused. Up to 16 idle connections are kept, for a minute.
    """

    def __init__(
        self,
        host: Host,
        place: Place,
        base_url: Annotated[str, Setting(key="baseURL")],
        timeout: Annotated[Duration | None, Setting(least=0)] = None,
        headers: dict[str, str] | None = None,
        max_response_bytes: Annotated[int, Setting(least=1)] = 1_048_576,
        auth: Auth | None = None,
        tls: Tls | None = None,
        retry: Retry | None = None,
        cache: Cache | None = None,
        pool: dict[str, Any] | None = None,
        new_tokens: Annotated[Any, Setting(planned=True)] = None,
        asserted: Annotated[Any, Setting(planned=True)] = None,
        new_signer: Annotated[Any, Setting(planned=True)] = None,
        new_contexts: Annotated[Any, Setting(planned=True)] = None,
    ) -> None:
        self.name = place.name
        self._host = host
        self._clock = host.clock
        self._retry = retry or Retry()
        self._tokens: Tokens | None = None
        self._cache = None
        self._token_header = "authorization"
        self.origin, target = self._locate(base_url, "baseURL")
        self.path, _, self.query = target.partition("?")
        token_origin = self._locate(auth.token_url, "tokenURL")[0] if auth and new_tokens else None
        contexts = new_contexts and new_contexts(tls, self.origin, token_origin)
        self._fetcher = Fetcher(timeout or DEFAULT_TIMEOUT, max_response_bytes, contexts)
        url = urlsplit(base_url)
        if url.username and not auth:
            auth = Auth(type="basic", username=unquote(url.username), password=unquote(url.password or ""))
        self._secrets = [auth.password] if auth else []
        # Secrets are often stored with a line break at the end.
        given = [(name, value.strip()) for name, value in (headers or {}).items()]
        if auth and new_tokens:
            fetcher = Fetcher(timeout or DEFAULT_TIMEOUT, _LONGEST_GRANT, contexts)
            self._tokens = new_tokens(host, auth, fetcher, asserted)
            self._token_header = auth.token_header.lower()
            usual = "Bearer" if self._token_header == "authorization" else ""
            self._token_prefix = auth.token_prefix.strip() or usual
        elif auth and not new_signer:
            bearer = f"Bearer {auth.token.strip()}"
            given.append(
                (
                    "Authorization",
                    bearer if auth.type == "bearer" else basic_login(auth.username, auth.password),
                )
            )
        self._sign = new_signer and new_signer(host, auth, self.origin[1])
        self.headers = checked_headers(given)
        if cache and cache.enabled:
            from flowless.components.rest.caching import ReplyCache

            self._cache = ReplyCache(host.clock, cache.ttl, cache.max_entries)

    def request(
        self, what: str, method: str, path: str, query: str, headers: dict[str, str], body: bytes | None
    ) -> Request:
        """The path and query are escaped already, and the headers checked."""
        path = f"{self.path.rstrip('/')}/{path.removeprefix('/')}" if path else self.path
        headers = self.headers | headers
        if body is not None:
            headers.setdefault("content-type", "application/json")
        request = Request(what, method, self.origin, self.with_query(f"{path}?{query}"), headers, body)
        if "authorization" not in headers:
            request.sign = self._sign
        return request

    def with_query(self, target: str) -> str:
        """The target with the query of `baseURL` before its own."""
        path, _, query = target.partition("?")
        query = f"{self.query}&{query}".strip("&")
        return f"{path}?{query}" if query else path

    def send(self, request: Request, message: Message, once: bool = False, follow: bool = True) -> Reply:
        """With `once`, something else does the retrying. Raises FlowError if there is no answer."""
        try:
            if self._cache and follow and request.method == "GET":
                return self._cache.get(
                    request, lambda: self._send_with_retries(request, message, once, follow)
                )
            return self._send_with_retries(request, message, once, follow)
        except FlowError as error:
            # The URL can be a secret, so this is how the reader learns which one to check.
            error.text += f' (connector "{self.name}")'
            # Only the token endpoint's refusal is raised here with a status.
            if error.status:
                self._host.check_rotation(error)
            raise

    def failure(self, request: Request, reply: Reply) -> FlowError:
        token = request.headers.get(self._token_header, "").rpartition(" ")[2]
        error = reply.failure(request.what, [*self._secrets, token], self._clock.time())
        if reply.status in (401, 403):
            self._host.check_rotation(error)
        return error

    def _locate(self, url: str, key: str) -> tuple[Origin, str]:
        try:
            return locate(url)
        except ValueError as error:
            raise ValueError(f'connector "{self.name}": {key} {error}') from None

    def _send_with_retries(self, request: Request, message: Message, once: bool, follow: bool) -> Reply:
        needs_token = self._token_header not in request.headers
        attempts = 1 if once else self._retry.max_attempts
        for attempt in range(1, attempts + 1):
            reply = self._send_authorized(request, message, once, follow, needs_token)
            if reply.status != 429 or attempt == attempts:
                break
            wait = reply.retry_after(self._clock.time())
            if wait is None:
                wait = exponential(attempt - 1, _FIRST_BACKOFF, DEFAULT_MAX_BACKOFF)
            if self._retry.max_backoff is not None:
                wait = min(wait, self._retry.max_backoff)
            elif wait > DEFAULT_MAX_BACKOFF:
                break
            if wait >= message.run.time_left():
                break
            message.run.sleep(wait, message.lane)
        return reply

    def _send_authorized(
        self, request: Request, message: Message, once: bool, follow: bool, needs_token: bool
    ) -> Reply:
        if not (self._tokens and needs_token):
            return self._fetcher.fetch(request, message, follow, once)
        token = ""
        for _ in range(2):
            token = self._tokens.get(message, refused=token)
            request.headers[self._token_header] = f"{self._token_prefix} {token}".lstrip()
            reply = self._fetcher.fetch(request, message, follow, once)
            # After a redirect, the token may not have been sent, or a POST may have been served.
            last = reply.request
            if reply.status != 401 or self._token_header not in last.headers or last.method != request.method:
                break
        return reply
