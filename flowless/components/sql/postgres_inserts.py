"""Sends the rows of a plain INSERT many to a statement, which the server runs several times as fast."""

from __future__ import annotations

from functools import lru_cache
from itertools import chain
from typing import TYPE_CHECKING, Any

from flowless.components.sql import postgres_results
from flowless.components.sql.statements import Statement

if TYPE_CHECKING:
    import psycopg

    from flowless.components.sql.postgres_catalog import Catalog
    from flowless.components.sql.statements import Bound, Insert

_FEWEST_ROWS = 10
"""Fewer would not repay the question to the catalog."""
_VALUES_EACH = 150
# Triggers, rules, policies and the user's own functions could tell one statement from many.
_IS_PLAIN = """
    WITH tables AS (
        SELECT to_regclass($1)::oid AS oid
        UNION SELECT relid FROM pg_catalog.pg_partition_tree(to_regclass($1))
    )
    SELECT bool_and(
        relkind IN ('r', 'p') AND NOT relhasrules AND NOT relrowsecurity
        AND NOT EXISTS (SELECT FROM pg_catalog.pg_trigger WHERE tgrelid = c.oid AND NOT tgisinternal)
        AND NOT EXISTS (
            SELECT FROM pg_catalog.pg_depend AS part
            JOIN pg_catalog.pg_depend AS used USING (classid, objid)
            WHERE part.refclassid = 'pg_catalog.pg_class'::regclass AND part.refobjid = c.oid
            AND used.refclassid = 'pg_catalog.pg_proc'::regclass
        )
    )
    FROM pg_catalog.pg_class AS c WHERE c.oid = ANY (ARRAY(SELECT oid FROM tables))
"""


def can_combine(connection: psycopg.Connection[Any], insert: Insert, rows: int) -> bool:
    return rows >= _FEWEST_ROWS and bool(connection.execute(_IS_PLAIN, [insert.table]).fetchall()[0][0])


def execute(
    connection: psycopg.Connection[Any], insert: Insert, rows: Bound, types: tuple[int, ...], catalog: Catalog
) -> int:
    """Gives how many rows changed."""
    size = max(_VALUES_EACH // len(types), 1)
    whole, affected = len(rows) - len(rows) % size, 0
    for part, count in ((rows[:whole], size), (rows[whole:], len(rows) - whole)):
        if part:
            bound = [list(chain.from_iterable(part[at : at + count])) for at in range(0, len(part), count)]
            statement = _statement(insert, count, len(types))
            affected += postgres_results.execute(connection, statement, bound, types * count, catalog)[1]
    return affected


@lru_cache(maxsize=32)
def _statement(insert: Insert, rows: int, width: int) -> Statement:
    values = ",".join(
        "".join(each if isinstance(each, str) else f"${each + row * width}" for each in insert.row)
        for row in range(rows)
    )
    return Statement([f"{insert.head}{values}{insert.tail}"], False, 0, 0)
