"""The plan of `http-client`."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import suppress

from flowless.components.rest.connector import DEFAULT_TIMEOUT
from flowless.plugin import FlowError
from flowless.plugin.http import checked_headers, locate
from flowless.plugin.planning import EnvSetting, Site, Struct

_JWT_BEARER = "urn:ietf:params:oauth:grant-type:jwt-bearer"
_INTO_THE_BUNDLE = "would go into the bundle; use ${NAME} and env:"


def plan(
    site: Site, *, base_url: str | EnvSetting, headers: dict[str, str | EnvSetting] | None, tls: Struct | None
) -> None:
    settings, auth = site.settings, site.settings.auth
    _check_url(site, base_url, "baseURL")
    _check_headers(site, headers, "headers")
    if auth:
        _AUTH_PLANS[auth.type](site, auth)
    if tls:
        _plan_tls(site, tls)
    timeout, available = site.known(settings.timeout), site.needs.timeout
    if timeout and available and timeout > max(available, DEFAULT_TIMEOUT):
        report = site.problem if site.needs.synchronous else site.warn
        report(f'"timeout" cannot fit in flow "{site.function.name}", which has {available:g}s', "timeout")


def _check_url(site: Site, url: object, *keys: str) -> None:
    try:
        if site.known(url) is not None:
            locate(site.known(url))
    except ValueError as error:
        site.problem(f'"{keys[-1]}" {error}', *keys)


def _check_headers(site: Site, headers: Mapping[str, object] | None, *keys: str) -> None:
    for name, value in (headers or {}).items():
        try:
            checked_headers([(name, (site.known(value) or "").strip())])
        except ValueError as error:
            site.problem(str(error), *keys, name)


def _require(site: Site, auth: Struct, **given: object) -> None:
    for key, value in given.items():
        if not value:
            site.problem(f'{auth.type} auth needs "{key}"', "auth")


def _plan_oauth(site: Site, auth: Struct) -> None:
    from flowless.components.rest.oauth import Tokens

    _require(site, auth, tokenURL=auth.token_url)
    _check_url(site, auth.token_url or None, "auth", "tokenURL")
    _check_headers(site, auth.headers, "auth", "headers")
    _check_headers(site, {auth.token_header: auth.token_prefix}, "auth")
    grant = auth.grant_type or ("refresh_token" if auth.refresh_token else "client_credentials")
    if grant == "client_credentials":
        has_other_proof = auth.assertion or (site.settings.tls and site.settings.tls.cert)
        _require(site, auth, clientID=auth.client_id, clientSecret=auth.client_secret or has_other_proof)
    elif grant == "password":
        _require(site, auth, username=auth.username, password=auth.password)
    elif grant == "refresh_token":
        _require(site, auth, refreshToken=auth.refresh_token)
    elif grant == _JWT_BEARER:
        _require(site, auth, assertion=auth.assertion or "assertion" in (auth.params or ()))
    elif grant == "authorization_code":
        text = (
            'this grant needs a person at a browser; sign in once, and give the "refreshToken" that you get'
        )
        site.problem(text, "auth", "grantType")
    if "refresh_token" in (auth.params or ()):
        text = 'give it as "refreshToken", so that the one which the provider sends back is kept'
        site.problem(text, "auth", "params", "refresh_token")
    site.provide(new_tokens=Tokens)
    if auth.refresh_token:
        from flowless.components.rest.refreshing import PREFIX, RefreshedTokens

        if isinstance(auth.refresh_token, str):
            site.warn(f"a token that is written here {_INTO_THE_BUNDLE}", "auth", "refreshToken")
        site.provide(new_tokens=RefreshedTokens)
        site.needs.state.use_table(PREFIX, "GetItem", "UpdateItem")
    if auth.assertion:
        from flowless.components.rest.assertions import asserted

        _check_key(site, auth.assertion.key, "auth", "assertion", "key")
        site.provide(asserted=asserted)


def _plan_aws(site: Site, auth: Struct) -> None:
    from flowless.components.rest.aws_auth import NO_SERVICE, Signer, scope_of

    site.provide(new_signer=Signer)
    with suppress(ValueError):
        host = locate(site.known(site.settings.base_url) or "")[0][1]
        if not (auth.service or scope_of(host)[0]):
            site.problem(NO_SERVICE, "auth")
    if not site.function.aws.permissions:
        text = "has no aws.permissions, so only the API's own policy can let it in"
        site.warn(f'flow "{site.function.name}" {text}', "auth")


def _check_key(site: Site, key: object, *keys: str) -> None:
    if isinstance(key, str) and key:
        site.problem(f"a private key that is written here, or in a file, {_INTO_THE_BUNDLE}", *keys)


def _is_binary(site: Site, name: str, key: str) -> bool:
    """Windows exports certificates as DER or PKCS #12, which both start with these bytes."""
    path = site.service.files.folder_of(site.position("tls", key)) / name
    return os.path.isfile(path) and path.read_bytes().startswith(b"\x30\x82")


def _plan_tls(site: Site, tls: Struct) -> None:
    from flowless.components.rest.certificates import Certificates, trusting

    given = dict(tls.given)
    for key in ("cert", "ca"):
        if not (isinstance(text := tls[key], str) and text):
            continue
        if _is_binary(site, text, key):
            how = 'convert it with "openssl x509 -inform der" or "openssl pkcs12 -nodes"'
            site.problem(f'"{text}" is not in PEM form; {how}', "tls", key)
        else:
            text = given[key] = text if "-----BEGIN" in text else site.read_file(text, "tls", key)
            _check_key(site, text if text and "PRIVATE KEY-----" in text else "", "tls", key)
            try:
                if text is not None:
                    trusting(text)
            except FlowError:
                site.problem(f'"{key}" holds no certificate in PEM form', "tls", key)
    _check_key(site, tls.key, "tls", "key")
    if tls.key and not tls.cert:
        site.problem('"key" needs "cert"', "tls", "key")
    elif tls.cert and isinstance(tls.cert, str) and not tls.key:
        site.problem('"cert" needs "key"', "tls", "cert")
    if isinstance(url := site.settings.base_url, str) and url.lower().startswith("http:"):
        site.problem('"tls" needs a baseURL that starts with https://', "tls")
    site.provide(tls=Struct(tls.owner, tls.node, given), new_contexts=Certificates)


_AUTH_PLANS = {
    "bearer": lambda site, auth: _require(site, auth, token=auth.token),
    "basic": lambda site, auth: _require(site, auth, username=auth.username),
    "oauth2": _plan_oauth,
    "aws": _plan_aws,
}
