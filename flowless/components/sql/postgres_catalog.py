"""What the server knows of the types that are not built into psycopg, such as enums and domains."""

from __future__ import annotations

from typing import Any

import psycopg

_TYPES = psycopg.postgres.types
_ABOUT = """
    SELECT typbasetype, CASE WHEN typinput = 'pg_catalog.array_in'::regproc THEN typelem END
    FROM pg_catalog.pg_type WHERE oid = $1::oid
"""


class Catalog:
    def __init__(self) -> None:
        self._known: dict[int, tuple[int, int | None]] = {}

    def without_domains(self, connection: psycopg.Connection[Any], oid: int) -> int:
        """The type that a domain restricts. Any other type is itself."""
        while not _TYPES.get(oid) and (base := self._about(connection, oid)[0]):
            oid = base
        return oid

    def array_like(self, connection: psycopg.Connection[Any], oid: int) -> int | None:
        """For an array that psycopg does not know, a built-in one that is read in the same way."""
        if _TYPES.get(oid) or not (element := self._about(connection, oid)[1]):
            return None
        return (_TYPES.get(self.without_domains(connection, element)) or _TYPES["text"]).array_oid

    def _about(self, connection: psycopg.Connection[Any], oid: int) -> tuple[int, int | None]:
        if oid not in self._known:
            self._known[oid] = connection.execute(_ABOUT, [oid]).fetchone() or (0, None)
        return self._known[oid]
