from __future__ import annotations

from flowless.plugin import Connector, Duration, Setting, Settings, connector

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Annotated, Any


class Cors(Settings):
    """allowedOrigins: Exact origins, or `*`. CORS is off without them.
    allowedMethods: What a preflight allows.
    allowedHeaders: What a preflight allows. By default, those that it asks for.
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

    basePath: Goes before each source's path.
    requestTimeout: The default of each source's `timeout`.
    cors: Answer preflights, and let pages of other origins read responses.
    host: Accepted. API Gateway or `flowless dev` does the listening.
    port: Accepted.
    keepAlive: Accepted.
    readTimeout: Accepted.
    writeTimeout: Accepted.
    idleTimeout: Accepted.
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
