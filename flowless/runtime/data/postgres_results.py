"""Reads a statement's result as it arrives, so that memory holds only the rows that are kept.

psycopg's `execute` takes in the whole result first. Its `stream` refuses a statement without one, gives no
count, and converts the rows that nobody wants.
"""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING, Any

import psycopg
from psycopg import generators
from psycopg.adapt import PyFormat, Transformer
from psycopg.errors import error_from_result
from psycopg.pq import ExecStatus

from flowless.runtime.data.statements import check_columns
from flowless.runtime.errors import FlowError

if TYPE_CHECKING:
    from collections.abc import Iterator

    from psycopg.pq.abc import PGresult

    from flowless.runtime.data.statements import Rows, Statement

_CHUNK_ROWS = 200
_COPYING = (ExecStatus.COPY_IN, ExecStatus.COPY_OUT, ExecStatus.COPY_BOTH)


def read_into(
    rows: Rows, connection: psycopg.Connection[Any], statement: Statement, values: list[Any]
) -> int:
    """Runs the statement's last part, and gives how many rows it changed.

    A result that is refused leaves the connection busy. Closing it stops the statement, and undoes it.
    """
    convert, pgconn = Transformer(connection), connection.pgconn
    arguments = convert.dump_sequence(values, [PyFormat.AUTO] * len(values))
    pgconn.send_query_params(statement.parts[-1].encode(), arguments, convert.types, convert.formats)
    if psycopg.capabilities.has_stream_chunked():
        pgconn.set_chunked_rows_mode(_CHUNK_ROWS)
    else:
        pgconn.set_single_row_mode()
    connection.wait(generators.send(pgconn))
    names: list[str] = []
    affected = 0
    for result in _results(connection):
        affected = result.command_tuples or affected
        wanted = result.ntuples if statement.keep is None else statement.keep - len(rows)
        if statement.keep != 0 and not names:
            names = [(result.fname(index) or b"").decode() for index in range(result.nfields)]
            check_columns(names)
        if count := min(wanted, result.ntuples):
            statement.check_size(len(rows) + count)
            convert.set_pgresult(result)
            rows += [dict(zip(names, row, strict=True)) for row in convert.load_rows(0, count, tuple)]
    return affected


def _results(connection: psycopg.Connection[Any]) -> Iterator[PGresult]:
    while result := connection.wait(generators.fetch(connection.pgconn)):
        if result.status == ExecStatus.FATAL_ERROR:
            # This frees the connection, unless the error is that it was lost.
            with suppress(psycopg.OperationalError):
                connection.wait(generators.fetch_many(connection.pgconn))
            raise error_from_result(result)
        if result.status in _COPYING:
            raise FlowError('sql: COPY cannot use STDIN or STDOUT here; use SELECT, or INSERT with "each"')
        yield result
