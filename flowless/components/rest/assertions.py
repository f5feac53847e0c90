"""The signed JWT with which a client signs in, where others have a secret (RFC 7523)."""

from __future__ import annotations

from functools import lru_cache
from os import urandom

import jwt
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from flowless.components.rest.pem import as_pem
from flowless.plugin import FlowError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from flowless.components.rest.settings import Auth

JWT_BEARER = "urn:ietf:params:oauth:grant-type:jwt-bearer"
_CLIENT_ASSERTION = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"
_LIFETIME = 60
"""Seconds. Some providers allow no more."""


def asserted(auth: Auth, now: float) -> dict[str, str]:
    """The token request's fields. The JWT is the grant itself, or else it stands for the client's secret."""
    settings = auth.assertion
    assert settings
    client = auth.client_id.strip()
    claims = {"iss": client, "sub": client, "aud": auth.token_url.strip(), "jti": urandom(16).hex()}
    claims |= settings.claims or {}
    payload = {name: value for name, value in claims.items() if value}
    try:
        token = jwt.encode(
            {**payload, "iat": int(now), "exp": int(now) + _LIFETIME},
            _key(settings.key, settings.password, settings.algorithm),
            settings.algorithm,
            settings.header,
        )
    except (jwt.PyJWTError, ValueError, TypeError, UnsupportedAlgorithm):
        raise FlowError(
            f'the "key" of the oauth2 assertion is not a private key for {settings.algorithm} in PEM form, '
            'or its "password" is wrong'
        ) from None
    if auth.grant_type == JWT_BEARER:
        return {"assertion": token}
    return {"client_assertion_type": _CLIENT_ASSERTION, "client_assertion": token}


@lru_cache(maxsize=8)
def _key(text: str, password: str, algorithm: str) -> jwt.PyJWK:
    """Loading an RSA key takes tens of milliseconds."""
    key = load_pem_private_key(as_pem(text).encode(), password.encode() or None)
    return jwt.PyJWK(jwt.get_algorithm_by_name(algorithm).to_jwk(key, as_dict=True), algorithm)
