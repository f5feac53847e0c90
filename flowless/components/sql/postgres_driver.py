"""Opens PostgreSQL. A plan can name this function without the time that importing psycopg takes."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from flowless.components.sql.connector import Database
    from flowless.components.sql.statements import Driver


def open_postgres(database: Database) -> Driver:
    from flowless.components.sql.postgres import open_database

    return open_database(database)
