from __future__ import annotations

import os

from flowless.plugin import Connector, Duration, Host, Setting, connector
from flowless.plugin.project import BUNDLE_FOLDER

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Annotated, Any, Literal

    from flowless.components.sql.statements import Driver

_HALF_AN_HOUR = Duration(1800)


def place_in_bundle(path: str) -> str:
    """For a path from the service's folder, which an included file may lie outside."""
    return f"{BUNDLE_FOLDER}/{path.replace('../', '__/')}"


@connector("database", plan="flowless.components.sql.plan:plan_database")
class Database(Connector):
    """A SQL database for `sql` blocks. It connects on first use, and keeps its connections while warm.

    ```yaml
    connectors:
      - {name: db, type: database, settings: {driver: postgres, dsn: "${DATABASE_URL}"}}
    ```

    A connection that died while Lambda had the function paused is replaced before a statement is sent. No
    prepared statement or session setting outlives a transaction, so a connection pooler works. A database in
    a VPC needs `aws.vpc`.

    A PostgreSQL server that is not on this machine must offer TLS, with a trusted certificate for its host
    name. For Amazon RDS or Aurora, save [AWS's
    authorities](https://truststore.pki.rds.amazonaws.com/global/global-bundle.pem) in the service's folder,
    and name that file as `caFile`. To do without the check, put an `sslmode` in the DSN: `require` encrypts,
    and `disable` does not.

    driver: `postgres`, which needs `pip install "flowless[postgres]"`, or `sqlite`. A deployed function can
        only read SQLite, from a file that is bundled with it. Write `${DB_DRIVER}` to let stages differ.
    dsn: For PostgreSQL, a URL or `key=value` pairs, as libpq takes them. For SQLite, a path from the
        service's folder, or `:memory:`. A remote server's certificate is verified, unless this has an
        `sslmode` of its own.
    password: For PostgreSQL, in place of any in `dsn`. It needs no escaping.
    caFile: For PostgreSQL, a PEM file in the flow file's folder with the authorities to trust, in place of
        the system's. It is bundled. For Amazon RDS, use AWS's `global-bundle.pem`.
    maxOpenConns: The most connections that one instance of a function opens. 0 is no limit.
    maxIdleConns: The most that it keeps for later.
    connMaxLifetime: An older connection is not used again. 0 is no limit.
    """

    def __init__(
        self,
        host: Host,
        open_database: Annotated[Callable[..., Any], Setting(planned=True)],
        driver: Annotated[Literal["postgres", "sqlite"], Setting(fixed=True)],
        dsn: Annotated[str, Setting(least=1)],
        password: str = "",
        ca_file: Annotated[str, Setting(fixed=True)] = "",
        max_open_conns: Annotated[int, Setting(least=0)] = 8,
        max_idle_conns: Annotated[int, Setting(least=0)] = 2,
        conn_max_lifetime: Duration = _HALF_AN_HOUR,
    ) -> None:
        self.host = host
        self.dsn = dsn
        self.password = password
        self.ca_file = ca_file and os.path.join(
            host.folder, ca_file if host.local else place_in_bundle(ca_file)
        )
        self.max_open = max_open_conns
        self.max_idle = max_idle_conns
        self.max_lifetime = conn_max_lifetime
        self.driver: Driver = open_database(self)
