"""The groups of settings of the `http-client` connector."""

from __future__ import annotations

from flowless.plugin import Duration, Setting, Settings

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Annotated, Literal

DEFAULT_MAX_BACKOFF = 30.0


class Assertion(Settings):
    """key: The private key that signs it, as PEM text. Write it as `${NAME}`.
    password: The password of an encrypted key.
    algorithm: The algorithm of the signature.
    claims: They add to, or replace, `iss` and `sub` (the `clientID`) and `aud` (the `tokenURL`). An empty one
        is left out.
    header: Further members of the JWT's header, such as `kid`.
    """

    key: str
    password: str = ""
    algorithm: Literal["RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512"] = (
        "RS256"
    )
    claims: dict[str, str] | None = None
    header: dict[str, str] | None = None


class Auth(Settings):
    """type: An `oauth2` token is kept until 30 seconds before it expires, and is renewed once on a 401. `aws`
        signs each request with the function's role, which needs a grant under `aws.permissions`. Local runs
        sign with dummy credentials, so mock the block or use `invoke --remote`.
    token: The token, for `bearer`.
    username: The user's name, for `basic` and for the `password` grant of `oauth2`.
    password: That user's password.
    service: For `aws`, the name to sign with, such as `execute-api`. It is read from the host's name for API
        Gateway, Lambda function URLs, AppSync, OpenSearch, S3, Prometheus and VPC Lattice. Give it for any
        other host, such as a custom domain.
    region: For `aws`, the region to sign for. The default comes from the host's name, or else is the
        function's.
    tokenURL: Where `oauth2` asks for tokens. The remaining settings are for `oauth2` too.
    clientID: The client's id.
    clientSecret: A client that has none, or that signs in with `assertion` or `tls`, leaves it out.
    clientAuth: How the secret is sent. `basic` uses a Basic header with the escaping of RFC 6749, `basic-raw`
        leaves that escaping out, and `body` uses the request's body. `auto` tries them in that order, and
        keeps the one that works.
    scopes: The scopes to ask for.
    grantType: The default is `client_credentials`, or `refresh_token` if there is a `refreshToken`. For a
        provider's own grant, give its fields in `params`.
    refreshToken: The first refresh token. Those that replace it are kept in the service's table, and shared
        by all connectors that were given the same one. A new value starts afresh.
    assertion: A JWT to sign for each token request. It is the grant if `grantType` is
        `urn:ietf:params:oauth:grant-type:jwt-bearer`, and otherwise stands for the client's secret.
    params: Further fields of the token request, such as `audience` or `resource`.
    headers: The headers of the token request. To send its fields as JSON, give that `Content-Type` here and
        set `clientAuth: body`.
    tokenHeader: The header in which the API takes the access token.
    tokenPrefix: The word before the token. By default `Bearer` in `Authorization`, and none elsewhere.
    """

    type: Annotated[Literal["bearer", "basic", "oauth2", "aws"], Setting(fixed=True)]
    token: str = ""
    username: str = ""
    password: str = ""
    service: str = ""
    region: str = ""
    token_url: Annotated[str, Setting(key="tokenURL")] = ""
    client_id: Annotated[str, Setting(key="clientID")] = ""
    client_secret: str = ""
    client_auth: Literal["auto", "basic", "basic-raw", "body"] = "auto"
    scopes: Sequence[str] = ()
    grant_type: Annotated[str, Setting(fixed=True)] = ""
    refresh_token: str = ""
    assertion: Assertion | None = None
    params: dict[str, str] | None = None
    headers: dict[str, str] | None = None
    token_header: Annotated[str, Setting(fixed=True)] = "Authorization"
    token_prefix: str = ""


class Tls(Settings):
    """cert: The client's certificate, then any intermediate ones: PEM text, or the name of a file. To convert
        a `.p12` or `.pfx` file, run `openssl pkcs12 -in client.p12 -nodes`.
    key: Its private key, as PEM text. Write it as `${NAME}`, so that it stays out of the bundle. Give that
        variable a `from`, since a function's plain variables share 4 KB.
    password: The password of an encrypted key.
    ca: The authorities to trust for `baseURL`, in place of the system's: PEM text, or a file. For `tokenURL`,
        they are trusted beside the system's.
    """

    cert: str = ""
    key: str = ""
    password: str = ""
    ca: str = ""


class Retry(Settings):
    """maxAttempts: How many attempts to make, including the first.
    maxBackoff: The longest wait between attempts. Without it, a `Retry-After` over 30s fails the block.
    """

    max_attempts: Annotated[int, Setting(least=1)] = 3
    max_backoff: Annotated[Duration | None, Setting(least=0)] = None


class Cache(Settings):
    """enabled: Keep 2xx answers to GET, by URL and headers, in each running copy of the function.
    ttl: How long a response is kept.
    maxEntries: How many responses are kept. The least recently used go first.
    """

    enabled: bool = False
    ttl: Annotated[Duration, Setting(least=0)] = Duration(60)
    max_entries: Annotated[int, Setting(least=1)] = 256
