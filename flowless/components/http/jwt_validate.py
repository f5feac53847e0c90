from __future__ import annotations

from flowless.plugin import STOP, Halt, Host, Message, Place, Setting, Site, Step, block
from flowless.plugin.http import locate

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Annotated, Literal

    from flowless.plugin.planning import EnvSetting

ALGORITHMS = (*(f"{family}{bits}" for family in ("RS", "PS", "ES") for bits in (256, 384, 512)), "EdDSA")
_KEY_SETTINGS = {"jwksUrl": "jwks", "publicKey": "inline", "publicKeyResource": "inline"}
_PUBLIC_PROVIDERS = (
    "accounts.google.com",
    "www.googleapis.com",
    "login.microsoftonline.com",
    "sts.windows.net",
    "appleid.apple.com",
    "www.facebook.com",
)
"""Anyone can register an application with these, and so get tokens that they have signed."""


def _audience_problem(has_audience: bool, any_audience: bool, provider: str) -> str:
    if has_audience:
        return 'give "audience" or "anyAudience", not both' if any_audience else ""
    if provider.lower().removeprefix("https://").partition("/")[0] in _PUBLIC_PROVIDERS:
        return '"audience" is needed, since this provider signs tokens for other people\'s applications too'
    if any_audience:
        return ""
    return (
        '"audience" is needed, or a token that was made for any other application would pass; '
        "if that is what you want, write anyAudience: true"
    )


def plan(
    site: Site,
    *,
    algorithms: Sequence[str],
    jwks_url: str | EnvSetting,
    issuer: str | EnvSetting,
    audience: str | EnvSetting,
    any_audience: bool,
    token_header: str,
) -> None:
    settings = site.settings
    for index, name in enumerate(algorithms):
        if name not in ALGORITHMS:
            site.problem(f'"algorithms" may hold {", ".join(ALGORITHMS)}, not "{name}"', "algorithms", index)
    for key, mode in _KEY_SETTINGS.items():
        if settings.node.get(key) and settings.mode != mode:
            site.warn(f'"{key}" is used only with mode: {mode}', key)
    if settings.mode == "inline":
        _plan_inline(site)
    else:
        key, url = ("jwksUrl", jwks_url) if settings.mode == "jwks" else ("issuer", issuer)
        try:
            if site.known(url) is not None:
                locate(site.known(url))
        except ValueError as error:
            site.problem(f'in mode {settings.mode}, "{key}" {error}', key)
    provider = site.known(issuer or jwks_url) or ""
    if problem := _audience_problem(site.known(audience) != "", any_audience, provider):
        site.problem(problem)
    source, header = site.function.flow.source, token_header
    if (
        source
        and source.type == "http"
        and source.settings.is_valid
        and header not in source.settings.headers
    ):
        site.warn(f'the token is read from vars["{header}"], so the source needs headers: [{header}]')


def _plan_inline(site: Site) -> None:
    from flowless.components.http.signing_keys import InlineKey

    settings = site.settings
    if bool(settings.public_key) == bool(settings.public_key_resource):
        site.problem('mode inline needs one of "publicKey" and "publicKeyResource"', "mode")
        return
    key, pem = "publicKey", site.known(settings.public_key)
    if settings.public_key_resource:
        key = "publicKeyResource"
        pem = site.read_file(settings.public_key_resource, key)
        site.provide(public_key=pem or "")
    try:
        if pem is not None:
            InlineKey(pem)
    except ValueError as error:
        site.problem(f'"{key}" {error}', key)


@block("jwt-validate", plan=plan, effect="variables")
def jwt_validate(
    host: Host,
    place: Place,
    mode: Annotated[Literal["discover", "jwks", "inline"], Setting(fixed=True)] = "discover",
    issuer: str = "",
    audience: str = "",
    any_audience: Annotated[bool, Setting(fixed=True)] = False,
    jwks_url: str = "",
    public_key: str = "",
    public_key_resource: Annotated[str, Setting(fixed=True)] = "",
    algorithms: Annotated[Sequence[str], Setting(fixed=True, least=1)] = ("RS256",),
    token_header: Annotated[str, Setting(fixed=True, names="token")] = "Authorization",
    claims_var: str = "jwt",
    reject_status: Annotated[int, Setting(least=100, most=599)] = 401,
    resource_metadata_url: str = "",
    disable_www_authenticate: bool = False,
) -> Step:
    """Check a bearer token, and stop the flow with `{"error": "unauthorized"}` unless it is good.

    A good token is signed, has an `exp` that has not passed, and sets `vars.jwt` and `vars.sub`.
    Keys are fetched on first use, and again after ten minutes or when none fits. A provider that cannot
    be reached fails the block.

    The token's `nbf` may be up to a minute ahead. The reason for a rejection is logged, and the token is not.

    mode: Where the keys come from: OIDC discovery at `issuer`, `jwksUrl`, or a key given here.
    issuer: The token's `iss` must be this.
    audience: The token's `aud` must hold this. For an access token of Amazon Cognito, which has no `aud`,
        its `client_id` must be this. It is required, unless `anyAudience` is set.
    anyAudience: Accept a token that was made for any application. It is refused where the issuer is Google,
        Microsoft, Apple or Facebook, with whom anyone can register one.
    jwksUrl: The address of the keys, for mode `jwks`.
    publicKey: For mode `inline`: a public key or a certificate, in PEM form.
    publicKeyResource: For mode `inline`: a file that holds one.
    algorithms: The algorithms to accept, out of RS, PS and ES with 256, 384 or 512, and EdDSA. Those with a
        shared secret, such as HS256, are refused.
    tokenHeader: The variable that holds the token. The source must list it under `headers`.
    claimsVar: The variable that gets the claims.
    rejectStatus: The HTTP status of a rejection.
    resourceMetadataUrl: Named in the challenge, for OAuth clients to find the provider by.
    disableWwwAuthenticate: Leave `vars["WWW-Authenticate"]` unset. It is sent if the source lists it
        under `responseHeaders`.
    """
    from flowless.components.http.signing_keys import InlineKey, PublishedKeys, verified_claims

    if problem := _audience_problem(bool(audience), any_audience, issuer or jwks_url):
        raise ValueError(f"jwt-validate: {problem}")
    keys = (
        InlineKey(public_key)
        if mode == "inline"
        else PublishedKeys(issuer, jwks_url if mode == "jwks" else "")
    )
    named = {"realm": issuer, "resource_metadata": resource_metadata_url}
    challenge = [f'{key}="{_escaped(value)}"' for key, value in named.items() if value]

    def run(message: Message) -> Halt:
        message.private |= {token_header}
        token = message.vars.get(token_header)
        token = token.strip() if isinstance(token, str) else ""
        if token[:7].lower() == "bearer ":
            token = token[7:].lstrip()
        try:
            claims = verified_claims(token, keys, algorithms, issuer, audience, message)
        except ValueError as error:
            reason = {"reason": str(error) if token else "there is no token"}
            host.logger.write("info", "token rejected", f"{place.flow}:{place.node}", message, reason)
            message.set_body({"error": "unauthorized"})
            message.vars["httpStatus"] = reject_status
            if challenge and not disable_www_authenticate:
                parameters = [*challenge, 'error="invalid_token"'] if token else challenge
                message.vars["WWW-Authenticate"] = f"Bearer {', '.join(parameters)}"
            message.run.reject(place, reason["reason"], reject_status)
            return STOP
        message.vars[claims_var] = claims
        message.vars["sub"] = claims.get("sub", "")
        return None

    return run


def _escaped(text: str) -> str:
    return text.replace("\\", "\\\\").replace('"', '\\"')
