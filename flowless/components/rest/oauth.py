"""Access tokens by OAuth2's client credentials grant."""

from __future__ import annotations

from threading import Lock
from urllib.parse import quote_plus, urlencode

from flowless.plugin import FlowError, from_json
from flowless.plugin.http import Fetcher, Request, basic_login, locate

TYPE_CHECKING = False
if TYPE_CHECKING:
    from flowless.components.rest.connector import Auth
    from flowless.plugin import Message

_EARLY = 30.0
"""Seconds before its expiry at which a token is replaced."""
_WHAT = "oauth2 token request"


class Tokens:
    def __init__(self, auth: Auth, timeout: float) -> None:
        self._fetcher = Fetcher(timeout, 1_048_576)
        self._lock = Lock()
        self._token = ""
        self._good_until = 0.0
        grant = {"grant_type": "client_credentials"} | (
            {"scope": " ".join(auth.scopes)} if auth.scopes else {}
        )
        grant |= auth.params or {}
        secret = quote_plus(auth.client_secret)
        login = basic_login(quote_plus(auth.client_id), secret)
        self._secrets = (auth.client_secret, secret, login.removeprefix("Basic "))
        form = {"content-type": "application/x-www-form-urlencoded", "accept": "application/json"}
        in_body = {**grant, "client_id": auth.client_id, "client_secret": auth.client_secret}
        # Providers take the client's credentials in one place or the other. The one that works is kept.
        self._requests = [
            Request(_WHAT, "POST", *locate(auth.token_url), headers, urlencode(fields).encode())
            for headers, fields in (({**form, "authorization": login}, grant), (form, in_body))
        ]

    def get(self, message: Message, refused: str = "") -> str:
        """A live token other than the `refused` one. Branches that need one together share a request."""
        with self._lock:
            now = message.host.clock.time()
            if now >= self._good_until or refused == self._token:
                self._good_until = 0.0
                self._token, lifetime = self._request(message)
                self._good_until = now + max(lifetime - _EARLY, lifetime / 2)
            return self._token

    def _request(self, message: Message) -> tuple[str, float]:
        for request in self._requests:
            reply = self._fetcher.fetch(request, message, follow=False)
            if reply.status not in (400, 401, 403):
                break
        if reply.status >= 300:
            raise reply.failure(_WHAT, self._secrets, message.host.clock.time())
        self._requests = [request]
        try:
            grant = from_json(reply.body.decode())
            token = grant["access_token"]
            if token and token.isprintable():
                return token, float(grant.get("expires_in") or "inf")
        except (ValueError, KeyError, TypeError, AttributeError):
            pass
        raise FlowError(f"{_WHAT} failed: the response is not JSON with an access_token")
