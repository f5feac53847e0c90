"""Finds the type of each of a statement's parameters.

The statement decides. Where it leaves a choice, as in `SELECT $1 * $2`, the argument does: a whole number is
a `bigint`. So the arguments' own types are tried first, and given up one by one where the server objects.
"""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any

import psycopg
from psycopg.errors import error_from_result
from psycopg.generators import execute
from psycopg.pq import ExecStatus

from flowless.components.sql.postgres_catalog import Catalog
from flowless.components.sql.statements import RawContent

if TYPE_CHECKING:
    from flowless.components.sql.statements import Bound

Connection = psycopg.Connection[Any]
Types = tuple[int, ...]

_OPEN = 0
"""Left to the server."""
_BOOL, _BYTEA, _FLOAT4, _INT4, _INT8, _JSONB, _NUMERIC, _TEXT = (
    psycopg.postgres.types[name].oid
    for name in ("bool", "bytea", "float4", "int4", "int8", "jsonb", "numeric", "text")
)
_GUESSES = {_INT4: _INT8, _INT8: _INT8, _NUMERIC: _NUMERIC, _BOOL: _BOOL}
_UNDETERMINED = ("42P18", "42P08")
_AMBIGUOUS = "42725"
# No such function or operator, a column of another type, and no such cast.
TYPE_ERRORS = ("42883", "42804", "42846", _AMBIGUOUS, *_UNDETERMINED)
_MOST_KEPT = 256
_TESTED_FOR_NULL = re.compile(r"\$\d+(?=\s+IS\s+(?:NOT\s+)?NULL\b)", re.IGNORECASE)
OFFSET_TIME = re.compile(r"\d{4}-\d\d-\d\d[Tt ]\d\d:[\d:.]{2,15} ?[-+]\d\d(?::?\d\d)?", re.ASCII)


class Parameters:
    """Those of one statement. It remembers what the server said, so most runs ask nothing."""

    def __init__(self, query: str, catalog: Catalog) -> None:
        # The server gives up on `$1 IS NULL OR id = $1`, unless it is told what the second half implies.
        self._query = _TESTED_FOR_NULL.sub(lambda found: "0".ljust(len(found[0])), query)
        self._catalog = catalog
        self._inferred: Types | None = None
        self._corrected: dict[Types, Types] = {}

    def types(self, connection: Connection, bound: Bound) -> Types:
        """The likeliest ones. Those of lists and bytes are never left open."""
        columns = list(zip(*bound, strict=True))
        own = tuple(map(_own_type, columns))
        if own in self._corrected:
            return self._corrected[own]
        guess = tuple(_GUESSES.get(kind, _OPEN) for kind in own)
        asks = [kind == _NUMERIC or _depends_on_type(each) for kind, each in zip(own, columns, strict=True)]
        if not any(asks):
            return guess
        if self._inferred is None:
            found = self._describe(connection, (_OPEN,) * len(own))
            self._inferred = () if isinstance(found, psycopg.Error) else found
        if not self._inferred:
            return self._search(connection, own)
        # A `real` is equal to 0.1 only if that is a `real` too.
        return tuple(
            inferred if asked and (guessed == _OPEN or inferred == _FLOAT4) else guessed
            for guessed, inferred, asked in zip(guess, self._inferred, asks, strict=True)
        )

    def correct(self, connection: Connection, bound: Bound) -> Types:
        """After the likeliest were refused. Raises the server's error if the statement takes none."""
        # A column's type may have changed since.
        self._inferred = None
        return self._search(connection, tuple(map(_own_type, zip(*bound, strict=True))))

    def _search(self, connection: Connection, own: Types) -> Types:
        types = tuple(_GUESSES.get(kind, _OPEN) for kind in own)
        found, seen = self._describe(connection, types), {types}
        while isinstance(found, psycopg.Error):
            error = found
            for other in _alternatives(self._query, types, own, error):
                if other not in seen:
                    seen.add(other)
                    found = self._describe(connection, other)
                    if not isinstance(found, psycopg.Error) or _is_progress(error, found):
                        types = other
                        break
            else:
                raise error
        if len(self._corrected) >= _MOST_KEPT:
            self._corrected.clear()
        self._corrected[own] = found
        return found

    def _describe(self, connection: Connection, types: Types) -> Types | psycopg.Error:
        connection.execute("SAVEPOINT describing")
        # libpq's blocking calls would hold up every other thread, and the run's timeout.
        pgconn = connection.pgconn
        pgconn.send_prepare(b"", self._query.encode(), types)
        [result] = connection.wait(execute(pgconn))
        if result.status == ExecStatus.COMMAND_OK:
            pgconn.send_describe_prepared(b"")
            [result] = connection.wait(execute(pgconn))
        error = None if result.status == ExecStatus.COMMAND_OK else error_from_result(result)
        if error and error.sqlstate not in TYPE_ERRORS:
            raise error if error.sqlstate else psycopg.OperationalError(*error.args)
        connection.execute("ROLLBACK TO describing; RELEASE describing")
        return error or tuple(
            self._catalog.without_domains(connection, result.param_type(index)) for index in range(len(types))
        )


def _own_type(column: tuple[Any, ...]) -> int:
    """The narrowest that holds a parameter's arguments in all rows."""
    kinds = set(map(type, column)) - {type(None)}
    if kinds == {int}:
        bits = max(map(abs, filter(None, column)), default=0).bit_length()
        return _INT4 if bits < 32 else _INT8 if bits < 64 else _NUMERIC
    if kinds == {bool}:
        return _BOOL
    if kinds and all(kind is int or issubclass(kind, float) for kind in kinds):
        return _NUMERIC
    return _JSONB if kinds & {list, dict} else _BYTEA if kinds & {bytes, RawContent} else _TEXT


def _depends_on_type(column: tuple[Any, ...]) -> bool:
    """Whether the form in which any of its values is sent does."""
    kinds = set(map(type, column))
    texts = (
        column
        if kinds == {str}
        else [value for value in column if type(value) is str]
        if str in kinds
        else ()
    )
    return bool(kinds & {list, bytes, RawContent}) or any(map(OFFSET_TIME.fullmatch, texts))


def _alternatives(query: str, types: Types, own: Types, error: psycopg.Error) -> list[Types]:
    def changed(index: int, kind: int) -> Types:
        return (*types[:index], kind, *types[index + 1 :])

    def distance(index: int) -> int:
        position = int(error.diag.statement_position or 0)
        uses = re.finditer(rf"\${index + 1}\b", query)
        return min((abs(use.start() - position) for use in uses), default=len(query))

    if error.sqlstate in _UNDETERMINED:
        named = [int(number) - 1 for number in re.findall(r"\$(\d+)", error.diag.message_primary or "")]
        return [changed(index, own[index]) for index in named if types[index] == _OPEN]
    nearest = sorted(range(len(types)), key=distance)
    if error.sqlstate == _AMBIGUOUS:
        return [changed(index, own[index]) for index in nearest if types[index] == _OPEN]
    # Many functions take an `integer` and no `bigint`. Left open, `substring(s, $1)` would take a pattern.
    narrow = tuple(_INT4 if pair == (_INT8, _INT4) else pair[0] for pair in zip(types, own, strict=True))
    typed = [index for index in nearest if own[index] in _GUESSES]
    all_open = tuple(_OPEN if index in typed else kind for index, kind in enumerate(types))
    return [narrow, *(changed(index, _OPEN) for index in typed), all_open]


def _is_progress(before: psycopg.Error, after: psycopg.Error) -> bool:
    """Whether a change got past one error, and did not cause the next."""
    if before.sqlstate not in (*_UNDETERMINED, _AMBIGUOUS) and after.sqlstate == _AMBIGUOUS:
        return False
    said = [(error.diag.statement_position, error.diag.message_primary) for error in (before, after)]
    return said[0] != said[1]
