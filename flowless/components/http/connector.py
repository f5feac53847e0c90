from __future__ import annotations

from flowless.plugin import Connector, Duration, Setting, Settings, connector

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Annotated, Any


class Cors(Settings):
    """allowedOrigins: Exact origins, or `*`. CORS is off without them.
    allowedMethods: The methods that a preflight allows.
    allowedHeaders: The headers that a preflight allows. The default is those that it asks for.
    exposedHeaders: Response headers that a page may read.
    allowCredentials: Let pages send cookies. The origin is then named in place of `*`.
    maxAge: How long a browser may keep a preflight's answer.
    """

    allowed_origins: Sequence[str] = ()
    allowed_methods: Sequence[str] = ("GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS")
    allowed_headers: Sequence[str] = ()
    exposed_headers: Sequence[str] = ()
    allow_credentials: bool = False
    max_age: Duration | None = None


@connector("http")
class Http(Connector):
    """What `http` sources share.

    basePath: A prefix for the path of each source.
    requestTimeout: The default of each source's `timeout`.
    cors: Lets web pages of other origins call the routes. Every OPTIONS request is then answered with 204,
        without the flow or its authorizer. The answers that API Gateway makes itself, such as an authorizer's
        401, have no CORS headers.
    host: Accepted and unused, since API Gateway or `flowless dev` does the listening.
    port: Accepted and unused.
    keepAlive: Accepted and unused.
    readTimeout: Accepted and unused.
    writeTimeout: Accepted and unused.
    idleTimeout: Accepted and unused.
    """

    def __init__(
        self,
        base_path: Annotated[str, Setting(fixed=True, names="route")] = "",
        request_timeout: Annotated[Duration, Setting(fixed=True, least=0)] = Duration(29),  # noqa: B008
        cors: Cors | None = None,
        host: str = "",
        port: Any = None,
        keep_alive: Any = None,
        read_timeout: Duration | None = None,
        write_timeout: Duration | None = None,
        idle_timeout: Duration | None = None,
    ) -> None:
        self.cors = cors
