"""Runs a statement in a pipeline and reads its rows as they arrive, so memory holds only those that are kept.

psycopg's `execute` and `executemany` take in the whole result first. Its `stream` has no pipeline, refuses a
statement without a result, and gives no count.
"""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING, Any

import psycopg
from psycopg.adapt import PyFormat, Transformer
from psycopg.errors import error_from_result
from psycopg.generators import execute as send_and_fetch
from psycopg.generators import send
from psycopg.pq import ExecStatus, Format, PipelineStatus
from psycopg.waiting import Wait

from flowless.components.sql.statements import check_columns
from flowless.plugin import FlowError

if TYPE_CHECKING:
    from collections.abc import Iterator

    from psycopg.abc import PQGen
    from psycopg.pq.abc import PGconn, PGresult

    from flowless.components.sql.postgres_catalog import Catalog
    from flowless.components.sql.statements import Bound, Rows, Statement

_CHUNK_ROWS = 200
_WORTH_PREPARING = 10
_SENT_AT_ONCE = 500
"""libpq buffers whatever arrives while it is still sending."""
_COPYING = (ExecStatus.COPY_IN, ExecStatus.COPY_OUT, ExecStatus.COPY_BOTH)


def execute(
    connection: psycopg.Connection[Any],
    statement: Statement,
    bound: Bound,
    types: tuple[int, ...],
    catalog: Catalog,
) -> tuple[Rows, int]:
    """Runs the statement's last part for each list of arguments. Gives the rows, and how many changed."""
    convert, pgconn, query = Transformer(connection), connection.pgconn, statement.parts[-1].encode()
    rows: Rows = []
    names: list[str] = []
    column_types: list[int] = []
    affected = 0
    if is_prepared := len(bound) >= _WORTH_PREPARING:
        # Unnamed, so that it is gone with the transaction and suits a pooler.
        pgconn.send_prepare(b"", query, types)
        [prepared] = connection.wait(send_and_fetch(pgconn))
        if prepared.status != ExecStatus.COMMAND_OK:
            raise error_from_result(prepared)
    try:
        for start in range(0, len(bound), _SENT_AT_ONCE):
            batch = bound[start : start + _SENT_AT_ONCE]
            pgconn.enter_pipeline_mode()
            for values in batch:
                arguments = convert.dump_sequence(values, [PyFormat.TEXT] * len(values))
                if is_prepared:
                    pgconn.send_query_prepared(b"", arguments)
                else:
                    pgconn.send_query_params(query, arguments, types)
            for result in _results(connection, len(batch)):
                affected += result.command_tuples or 0
                if statement.keep != 0 and not names:
                    names = [(result.fname(index) or b"").decode() for index in range(result.nfields)]
                    column_types = [result.ftype(index) for index in range(result.nfields)]
                    check_columns(names)
                wanted = result.ntuples if statement.keep is None else statement.keep - len(rows)
                if count := min(wanted, result.ntuples):
                    statement.check_size(len(rows) + count)
                    convert.set_pgresult(result)
                    rows += [dict(zip(names, row, strict=True)) for row in convert.load_rows(0, count, tuple)]
    finally:
        # In mid-result, this is what stops the statement and undoes it.
        if pgconn.pipeline_status != PipelineStatus.OFF:
            connection.close()
    for name, oid in zip(names, column_types, strict=True) if rows else ():
        if like := catalog.array_like(connection, oid):
            load = convert.get_loader(like, Format.TEXT).load
            for row in rows:
                row[name] = row[name] and load(row[name].encode())
    return rows, affected


def _results(connection: psycopg.Connection[Any], count: int) -> Iterator[PGresult]:
    """Those of the statements in the pipeline, in parts. It ends the pipeline."""
    pgconn = connection.pgconn
    pgconn.pipeline_sync()
    connection.wait(send(pgconn))
    has_chunks = psycopg.capabilities.has_stream_chunked()
    for _ in range(count):
        if has_chunks:
            pgconn.set_chunked_rows_mode(_CHUNK_ROWS)
        else:
            pgconn.set_single_row_mode()
        while result := _next_result(connection):
            if result.status == ExecStatus.FATAL_ERROR:
                # The error may be that the connection is lost.
                with suppress(psycopg.OperationalError):
                    _end_pipeline(connection, count)
                raise error_from_result(result)
            if result.status in _COPYING:
                raise FlowError(
                    'sql: COPY cannot use STDIN or STDOUT here; use SELECT, or INSERT with "each"'
                )
            yield result
    _end_pipeline(connection, 0)


def _end_pipeline(connection: psycopg.Connection[Any], unread: int) -> None:
    # Each statement that an error skipped gives a result, and then None.
    for _ in range(2 * unread + 1):
        if (result := _next_result(connection)) and result.status == ExecStatus.PIPELINE_SYNC:
            break
    connection.pgconn.exit_pipeline_mode()


def _next_result(connection: psycopg.Connection[Any]) -> PGresult | None:
    """psycopg's own `fetch` reads on into the next statement's rows, before their mode can be set."""
    if connection.pgconn.is_busy():
        connection.wait(_until_ready(connection.pgconn))
    return connection.pgconn.get_result()


def _until_ready(pgconn: PGconn) -> PQGen[None]:
    while pgconn.is_busy():
        if (yield Wait.R):
            pgconn.consume_input()
