"""The keys that an identity provider signs tokens with, and the check of a token against them."""

from __future__ import annotations

from collections import deque
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import jwt
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.ec import EllipticCurvePublicKey
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPublicKey
from cryptography.hazmat.primitives.serialization import load_pem_public_key
from jwt.algorithms import ECAlgorithm, OKPAlgorithm, RSAAlgorithm

from flowless.plugin import INTERMITTENT, FlowError, Lock, from_json
from flowless.plugin.http import Fetcher, Request, locate

if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

    from flowless.plugin import Message

KEYS_KEPT_SECONDS = 600
"""After this, a key that the provider withdrew stops working."""
REFETCHES_A_MINUTE = 5
"""For tokens that no known key verifies, which anyone can send."""
CLOCK_SKEW_SECONDS = 60
MAX_TOKEN_CHARACTERS = 16_384


class InlineKey:
    """Raises ValueError unless it is given a public key or a certificate."""

    def __init__(self, pem: str) -> None:
        # A line of an env file often spells its line breaks out.
        data = pem.replace("\\n", "\n").encode()
        try:
            if b"BEGIN CERTIFICATE" in data:
                from cryptography.x509 import load_pem_x509_certificate

                key: Any = load_pem_x509_certificate(data).public_key()
            else:
                key = load_pem_public_key(data)
            self._entry = _as_jwk(key)
        except (ValueError, UnsupportedAlgorithm, jwt.InvalidKeyError):
            raise ValueError("must be a public key or a certificate, in PEM form") from None

    def candidates(self, header: dict[str, Any], message: Message) -> Iterator[Any]:
        yield self._entry


def _as_jwk(key: Any) -> Any:
    if isinstance(key, RSAPublicKey):
        return RSAAlgorithm.to_jwk(key, as_dict=True)
    if isinstance(key, EllipticCurvePublicKey):
        return ECAlgorithm.to_jwk(key, as_dict=True)
    return OKPAlgorithm.to_jwk(key, as_dict=True)


class PublishedKeys:
    """A JWKS, at its URL or found by OIDC discovery."""

    def __init__(self, issuer: str, url: str) -> None:
        self._issuer = issuer
        self._url = url
        self._fetcher = Fetcher(10.0, 1_048_576)
        self._lock = Lock()
        self._keys: list[dict[str, Any]] = []
        self._fetched_at = -float("inf")
        self._refetches = deque([self._fetched_at] * REFETCHES_A_MINUTE, REFETCHES_A_MINUTE)

    def candidates(self, header: dict[str, Any], message: Message) -> Iterator[Any]:
        """The known keys that fit, and after them those that the provider has now."""
        now, known = message.host.clock.time(), self._keys
        is_fresh = now - self._fetched_at < KEYS_KEPT_SECONDS
        if is_fresh:
            yield from _fitting(known, header)
        with self._lock:
            if self._keys is known:
                if is_fresh:
                    if now - self._refetches[0] < 60:
                        return
                    self._refetches.append(now)
                self._keys, self._fetched_at = self._fetch(message), now
        yield from _fitting(self._keys, header)

    def _fetch(self, message: Message) -> list[dict[str, Any]]:
        self._url = self._url or self._discover(message)
        keys = []
        for entry in self._get("jwt-validate request for keys", self._url, "keys", list, message)["keys"]:
            # A set may hold keys of kinds that are of no use here.
            with suppress(jwt.PyJWTError, ValueError, TypeError, KeyError, AttributeError):
                if entry["kty"] != "oct" and entry.get("use", "sig") == "sig" and jwt.PyJWK(entry):
                    keys.append(entry)
        return keys

    def _discover(self, message: Message) -> str:
        url = f"{self._issuer.rstrip('/')}/.well-known/openid-configuration"
        document = self._get("jwt-validate oidc discovery", url, "jwks_uri", str, message)
        if document.get("issuer") != self._issuer:
            raise FlowError(
                f"jwt-validate oidc discovery: the provider's issuer is {document.get('issuer')!r:.200}"
            )
        return str(document["jwks_uri"])

    def _get(self, what: str, url: str, key: str, kind: type, message: Message) -> dict[str, Any]:
        try:
            request = Request(what, "GET", *locate(url), {"accept": "application/json"})
        except ValueError as error:
            raise FlowError(f"{what}: the address {error}") from None
        reply = self._fetcher.fetch(request, message)
        if reply.status != 200:
            raise reply.failure(what, (), message.host.clock.time())
        with suppress(ValueError):
            document = from_json(reply.body.decode())
            if type(document) is dict and type(document.get(key)) is kind:
                return document
        raise FlowError(f'{what} failed: the response is not JSON with "{key}"', kind=INTERMITTENT)


def _fitting(keys: list[dict[str, Any]], header: dict[str, Any]) -> Iterator[Any]:
    for entry in keys:
        if all(entry[name] == header[name] for name in ("kid", "alg") if name in entry and name in header):
            yield entry


def verified_claims(
    token: str,
    keys: InlineKey | PublishedKeys,
    algorithms: Sequence[str],
    issuer: str,
    audience: str,
    message: Message,
) -> dict[str, Any]:
    """Raises ValueError, with the reason, for a bad token, and FlowError if there are no keys to be had."""
    if len(token) > MAX_TOKEN_CHARACTERS:
        raise ValueError("the token is too long")
    # The audience is checked below, and so are the times, on the host's clock.
    options: Any = {f"verify_{claim}": False for claim in ("exp", "nbf", "iat", "sub", "jti", "aud")}
    try:
        header = jwt.get_unverified_header(token)
        if header.get("alg") not in algorithms:
            raise ValueError("its algorithm is not among those allowed")
        for entry in keys.candidates(header, message):
            with suppress(jwt.InvalidSignatureError, jwt.InvalidKeyError, TypeError):
                # Bound to the algorithm, which was checked above, since a key need not name one.
                key = jwt.PyJWK(entry, header["alg"])
                claims = jwt.decode(token, key, algorithms, options, issuer=issuer or None)
                if audience and audience not in _audiences(claims):
                    raise ValueError("Audience doesn't match")
                return _in_date(claims, message.host.clock.time())
    except (jwt.PyJWTError, RecursionError) as error:
        raise ValueError(str(error)) from None
    raise ValueError("no key verifies its signature")


def _audiences(claims: dict[str, Any]) -> list[Any]:
    # Cognito's access tokens name their application only in `client_id`.
    named = claims.get("aud", claims.get("client_id") if claims.get("token_use") == "access" else None)
    return named if isinstance(named, list) else [named]


def _in_date(claims: dict[str, Any], now: float) -> dict[str, Any]:
    expires, starts = claims.get("exp"), claims.get("nbf", 0)
    if not isinstance(expires, int | float) or not now < expires:
        raise ValueError("it has expired, or has no exp")
    if not isinstance(starts, int | float) or not starts <= now + CLOCK_SKEW_SECONDS:
        raise ValueError("it is not valid yet")
    return claims
