"""Gets OAuth2 access tokens, and keeps one in the function's memory."""

from __future__ import annotations

from urllib.parse import parse_qsl, quote_plus, urlencode

from flowless.components.rest.calls import FORM
from flowless.plugin import FlowError, Lock, from_json, to_json
from flowless.plugin.http import Fetcher, Request, basic_login, checked_headers, is_credential, locate

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any

    from flowless.components.rest.settings import Auth
    from flowless.plugin import Host, Message
    from flowless.plugin.http import Reply

    Assert = Callable[[Auth, float], dict[str, str]]
    """From the settings and the time to the fields that hold a signed JWT."""

WHAT = "oauth2 token request"
_EARLY = 30.0
"""Seconds before its expiry at which a token is replaced."""
_ABOUT_THE_CLIENT = ("", "invalid_client", "invalid_request", "unauthorized_client")


class Grant:
    __slots__ = ("good_until", "refresh_token", "token")

    def __init__(self, token: str = "", good_until: float = 0, refresh_token: str = "") -> None:
        self.token = token
        self.good_until = good_until
        self.refresh_token = refresh_token

    def serves(self, now: float, refused: str) -> bool:
        return now < self.good_until and self.token != refused


class Tokens:
    def __init__(self, host: Host, auth: Auth, fetcher: Fetcher, asserted: Assert | None) -> None:
        self._host = host
        self._auth = auth
        self._fetcher = fetcher
        self._asserted = asserted
        self._lock = Lock()
        self._grant = Grant()
        # Secrets are often stored with a line break at the end.
        self._id, self._secret = auth.client_id.strip(), auth.client_secret.strip()
        given = {
            "grant_type": auth.grant_type
            or ("refresh_token" if auth.refresh_token else "client_credentials"),
            "scope": " ".join(auth.scopes),
            "username": auth.username,
            "password": auth.password,
        }
        self._fields = {name: value for name, value in given.items() if value} | (auth.params or {})
        headers = checked_headers((name, value.strip()) for name, value in (auth.headers or {}).items())
        self._headers = {"content-type": FORM, "accept": "application/json"} | headers
        self._ways: Sequence[str] = [auth.client_auth if self._secret else "body"]
        if self._ways == ["auto"]:
            is_plain = self._login("basic") == self._login("basic-raw")
            self._ways = ["basic", "body"] if is_plain else ["basic", "basic-raw", "body"]

    def get(self, message: Message, refused: str = "") -> str:
        """A live token other than the `refused` one. Threads that need one together share a request."""
        with self._lock:
            if not self._grant.serves(self._host.clock.time(), refused):
                self._grant.good_until = 0
                self._grant = self._renew(message, refused)
            return self._grant.token

    def _renew(self, message: Message, refused: str) -> Grant:
        return self._ask(lambda request: self._fetcher.fetch(request, message, follow=False), self._fields)

    def _ask(self, send: Callable[[Request], Reply], fields: dict[str, str]) -> Grant:
        """Providers take the client's secret in one way or another. The way that works is kept."""
        now, refusals = self._host.clock.time(), []
        secrets = [self._secret, *(value for name, value in fields.items() if is_credential(name))]
        for way in self._ways:
            signed = self._asserted(self._auth, now) if self._asserted else {}
            secrets += [signed.get("assertion", ""), signed.get("client_assertion", "")]
            reply = send(self._request(way, fields | signed))
            answer = _read(reply)
            if reply.status < 300 and (grant := _grant_in(answer, now)):
                self._ways = [way]
                return grant
            code = str(answer.get("error") or "")
            if reply.status < 300 and not code:
                raise FlowError(f"{WHAT} failed: the response is not JSON with an access_token")
            # GitHub and Slack refuse with status 200, and such an answer can hold other tokens.
            held = [value for name, value in answer.items() if type(value) is str and is_credential(name)]
            error = reply.failure(WHAT, [*secrets, *held], now)
            if code == "invalid_grant" and "refresh_token" in fields:
                error.text += '; the refresh token is spent or revoked, so "refreshToken" needs a new one'
            # Another try with a wrong password could lock the account.
            if code == "invalid_grant" or reply.status not in (200, 400, 401, 403):
                raise error
            refusals.append((code not in _ABOUT_THE_CLIENT, error))
        raise next((error for is_telling, error in refusals if is_telling), error)

    def _request(self, way: str, fields: dict[str, str]) -> Request:
        headers = self._headers.copy()
        if way == "body":
            client = {"client_id": self._id, "client_secret": self._secret}
            fields = {name: value for name, value in client.items() if value} | fields
        else:
            headers["authorization"] = self._login(way)
        body = to_json(fields) if "json" in headers["content-type"].lower() else urlencode(fields)
        return Request(WHAT, "POST", *locate(self._auth.token_url), headers, body.encode())

    def _login(self, way: str) -> str:
        """RFC 6749 has both parts escaped, but many servers do not undo that."""
        escape = quote_plus if way == "basic" else str
        return basic_login(escape(self._id), escape(self._secret))


def _read(reply: Reply) -> dict[str, Any]:
    text = reply.body.decode(errors="replace")
    try:
        answer = from_json(text)
    except ValueError:
        return dict(parse_qsl(text.strip()))
    return answer if type(answer) is dict else {}


def _grant_in(answer: dict[str, Any], now: float) -> Grant | None:
    token, refresh_token = answer.get("access_token"), answer.get("refresh_token")
    if not (type(token) is str and token and token.isprintable()):
        return None
    try:
        lifetime = float(answer["expires_in"])
    except (KeyError, TypeError, ValueError):
        lifetime = 0
    # Without a lifetime, it serves until it is refused.
    lifetime = lifetime if 0 < lifetime < 1e9 else 1e9
    good_until = now + max(lifetime - _EARLY, lifetime / 2)
    return Grant(token, good_until, refresh_token if type(refresh_token) is str else "")
