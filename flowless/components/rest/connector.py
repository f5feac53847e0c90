from __future__ import annotations

from urllib.parse import unquote, urlsplit

from flowless.plugin import (
    Connector,
    Duration,
    FlowError,
    Host,
    Message,
    Place,
    Setting,
    Settings,
    Site,
    connector,
    exponential,
)
from flowless.plugin.http import Fetcher, Request, basic_login, checked_headers, locate, secrets_in

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Annotated, Any, Literal

    from flowless.plugin.http import Reply

DEFAULT_TIMEOUT = 30.0
DEFAULT_MAX_BACKOFF = 30.0
_FIRST_BACKOFF = 0.5
_AUTH_KEYS = {
    "bearer": {"token": "token"},
    "basic": {"username": "username"},
    "oauth2": {"tokenURL": "token_url", "clientID": "client_id", "clientSecret": "client_secret"},
}


class Auth(Settings):
    """type: `oauth2` is the client credentials grant. Its token is kept, and renewed once on a 401.
    token: For `bearer`.
    username: For `basic`.
    password: For `basic`.
    tokenURL: For `oauth2`.
    clientID: For `oauth2`.
    clientSecret: For `oauth2`.
    scopes: For `oauth2`.
    params: For `oauth2`: further fields of the token request, such as `audience` or `resource`.
    """

    type: Annotated[Literal["bearer", "basic", "oauth2"], Setting(fixed=True)]
    token: str = ""
    username: str = ""
    password: str = ""
    token_url: Annotated[str, Setting(key="tokenURL")] = ""
    client_id: Annotated[str, Setting(key="clientID")] = ""
    client_secret: str = ""
    scopes: Sequence[str] = ()
    params: dict[str, str] | None = None


class Retry(Settings):
    """maxAttempts: The first included.
    maxBackoff: Cuts each wait short. Without it, a `Retry-After` over 30s is not waited for.
    """

    max_attempts: Annotated[int, Setting(least=1)] = 3
    max_backoff: Annotated[Duration | None, Setting(least=0)] = None


class Cache(Settings):
    """enabled: Keep 2xx answers to GET, by URL and headers, in each running copy of the function.
    ttl: For how long.
    maxEntries: The least recently used go first.
    """

    enabled: bool = False
    ttl: Annotated[Duration, Setting(least=0)] = Duration(60)
    max_entries: Annotated[int, Setting(least=1)] = 256


def plan(site: Site) -> None:
    settings, auth = site.settings, site.settings.auth
    urls = [(settings.base_url, ("baseURL",)), ((auth and auth.token_url) or None, ("auth", "tokenURL"))]
    for url, keys in urls:
        try:
            if site.known(url) is not None:
                locate(site.known(url))
        except ValueError as error:
            site.problem(f'"{keys[-1]}" {error}', *keys)
    for key, name in _AUTH_KEYS[auth.type].items() if auth else ():
        if not auth[name]:
            site.problem(f'{auth.type} auth needs "{key}"', "auth")
    for name, value in (settings.headers or {}).items():
        try:
            checked_headers([(name, (site.known(value) or "").strip())])
        except ValueError as error:
            site.problem(str(error), "headers", name)
    timeout, available = site.known(settings.timeout), site.needs.timeout
    if timeout and available and timeout > max(available, DEFAULT_TIMEOUT):
        report = site.problem if site.needs.synchronous else site.warn
        report(f'"timeout" cannot fit in flow "{site.function.name}", which has {available:g}s', "timeout")


@connector("http-client", plan=plan)
class HttpClient(Connector):
    """An API for `rest` and `rest-dynamic` to call. Connections are kept from one run to the next.

    Redirects are followed, ten at most. Another origin gets neither `auth` nor the flow's headers.

    baseURL: Absolute. Each block's path is appended.
    timeout: For one request, from connecting to the last byte. By default 30s, or what the run has left.
    headers: Sent with every request, unless the block gives its own.
    maxResponseBytes: A longer response, compressed or not, fails the block.
    auth: Gives the `Authorization` header.
    retry: Of status 429 only, honouring `Retry-After`. It is off inside a `retry` block.
    cache: Of GET requests.
    pool: Accepted. Up to 16 idle connections are kept, for a minute.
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
        retry: Retry | None = None,
        cache: Cache | None = None,
        pool: dict[str, Any] | None = None,
    ) -> None:
        self._name = place.name
        self._clock = host.clock
        self._fetcher = Fetcher(timeout or DEFAULT_TIMEOUT, max_response_bytes)
        self._retry = retry or Retry()
        self._tokens = self._cache = None
        try:
            self._origin, target = locate(base_url)
        except ValueError as error:
            raise ValueError(f'connector "{place.name}": baseURL {error}') from None
        self._path, _, self._query = target.partition("?")
        url = urlsplit(base_url)
        if url.username and not auth:
            auth = Auth(type="basic", username=unquote(url.username), password=unquote(url.password or ""))
        self._secrets = [auth.password] if auth else []
        # Secrets are often stored with a line break at the end.
        given = [(name, value.strip()) for name, value in (headers or {}).items()]
        if auth and auth.type == "oauth2":
            from flowless.components.rest.oauth import Tokens

            self._tokens = Tokens(auth, timeout or DEFAULT_TIMEOUT)
        elif auth:
            bearer = f"Bearer {auth.token.strip()}"
            given.append(
                (
                    "Authorization",
                    bearer if auth.type == "bearer" else basic_login(auth.username, auth.password),
                )
            )
        self._headers = checked_headers(given)
        self.content_type = self._headers.get("content-type", "")
        if cache and cache.enabled:
            from flowless.components.rest.caching import ReplyCache

            self._cache = ReplyCache(host.clock, cache.ttl, cache.max_entries)

    def request(
        self, what: str, method: str, path: str, query: str, headers: dict[str, str], body: bytes | None
    ) -> Request:
        """The path and query are escaped already, and the headers checked."""
        target = f"{self._path.rstrip('/')}/{path.removeprefix('/')}" if path else self._path
        if query := "&".join(filter(None, (self._query, query))):
            target = f"{target}?{query}"
        headers = self._headers | headers
        if body is not None:
            headers.setdefault("content-type", "application/json")
        return Request(what, method, self._origin, target, headers, body)

    def send(self, request: Request, message: Message, once: bool = False) -> Reply:
        """With `once`, something else does the retrying. Raises FlowError if there is no answer."""
        try:
            if self._cache and request.method == "GET":
                return self._cache.get(request, lambda: self._send_patiently(request, message, once))
            return self._send_patiently(request, message, once)
        except FlowError as error:
            # The URL can be a secret, so this is how the reader learns which one to check.
            error.text += f' (connector "{self._name}")'
            raise

    def failure(self, request: Request, reply: Reply) -> FlowError:
        return reply.failure(request.what, [*self._secrets, *secrets_in(request.headers)], self._clock.time())

    def _send_patiently(self, request: Request, message: Message, once: bool) -> Reply:
        needs_token = "authorization" not in request.headers
        attempts = 1 if once else self._retry.max_attempts
        for attempt in range(1, attempts + 1):
            reply = self._send_authorized(request, message, once, needs_token)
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

    def _send_authorized(self, request: Request, message: Message, once: bool, needs_token: bool) -> Reply:
        if not (self._tokens and needs_token):
            return self._fetcher.fetch(request, message, once=once)
        token = ""
        for _ in range(2):
            token = self._tokens.get(message, refused=token)
            request.headers["authorization"] = f"Bearer {token}"
            reply = self._fetcher.fetch(request, message, once=once)
            if reply.status != 401:
                break
        return reply
