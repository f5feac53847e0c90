"""The SQLite driver."""

from __future__ import annotations

import os
import re
import sqlite3
import time
from binascii import b2a_base64
from contextlib import closing
from weakref import WeakKeyDictionary, finalize

from flowless.components.sql.statements import RawContent, check_columns
from flowless.plugin import INTERMITTENT, LOGICAL, FlowError, Lock, is_exact, to_json
from flowless.plugin.content import finite, text_of, to_bytes
from flowless.plugin.project import BUNDLE_FOLDER

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from flowless.components.sql.connector import Database
    from flowless.components.sql.statements import Bound, Rows, Statement

MEMORY = ":memory:"
_PASSING = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_INTERRUPT)
_INTEGERS = range(-(2**63), 2**63)
_ORDERED = r"(?i)(?:<=?|(?<!<)>=?|\bbetween(?:\s+\S+\s+and)?)\s*{0}|{0}\s*(?:<(?!>)|>|between\b)"
"""Finds a placeholder that is an operand of `<`, `>` or BETWEEN."""
_temporary: WeakKeyDictionary[object, dict[tuple[str, str], Sqlite]] = WeakKeyDictionary()


def path_of(dsn: str) -> str:
    """The file that a DSN names. Its options are for other programs' drivers."""
    path = dsn.removeprefix("file:").partition("?")[0]
    return MEMORY if "mode=memory" in dsn or not path else path


def open_database(settings: Database) -> Sqlite:
    host, path = settings.host, path_of(settings.dsn)
    if not host.local:
        return Sqlite(os.path.join(host.folder, BUNDLE_FOLDER, path), read_only=True)
    # The flows of a service share these, for as long as they share their queues and state.
    shared = _temporary.setdefault(getattr(host, "world", host), {})
    if path == MEMORY:
        return shared.setdefault((host.service, settings.dsn), Sqlite(MEMORY))
    file = os.path.realpath(os.path.join(host.folder, path))
    if getattr(host, "scratch", ""):
        return shared.setdefault(("", file), Sqlite(file, on_a_copy=True))
    return Sqlite(file)


class Sqlite:
    """One connection, which threads take in turn, as SQLite's writers must anyway."""

    def __init__(self, path: str, read_only: bool = False, on_a_copy: bool = False) -> None:
        self._path = path
        self._read_only = read_only
        self._on_a_copy = on_a_copy
        self._lock = Lock()
        self._connection: sqlite3.Connection | None = None

    def run(self, statement: Statement, bound: Bound, seconds: float) -> tuple[Rows, int]:
        deadline = time.monotonic() + seconds
        with self._lock:
            try:
                connection = self._connection or self._connect()
                connection.execute(f"PRAGMA busy_timeout = {int(seconds * 1000)}")
                connection.set_progress_handler(lambda: time.monotonic() > deadline, 10_000)
                try:
                    with connection:
                        connection.execute("BEGIN" if statement.reads_only else "BEGIN IMMEDIATE")
                        return _execute(connection, statement, bound)
                finally:
                    connection.set_progress_handler(None, 0)
            except sqlite3.Error as error:
                code = getattr(error, "sqlite_errorcode", 0) & 0xFF
                text = {
                    sqlite3.SQLITE_INTERRUPT: "the statement timed out",
                    sqlite3.SQLITE_CANTOPEN: f"cannot open {self._path}",
                }.get(code, error)
                raise FlowError(f"sql: {text}", kind=INTERMITTENT if code in _PASSING else LOGICAL) from None

    def _connect(self) -> sqlite3.Connection:
        target = f"file:{self._path}?immutable=1&mode=ro" if self._read_only else self._path
        # A database without a name is a temporary file, which goes with its connection.
        connection = sqlite3.connect(
            "" if self._on_a_copy else target,
            uri=self._read_only,
            isolation_level=None,
            check_same_thread=False,
        )
        finalize(self, connection.close)
        if self._on_a_copy and os.path.exists(target):
            with closing(sqlite3.connect(target)) as original:
                # This fails on a locked file, where a backup would wait for ever.
                original.executescript("BEGIN; SELECT 1 FROM sqlite_master LIMIT 1")
                original.backup(connection)
        # PostgreSQL enforces them, so a local run should too.
        connection.execute("PRAGMA foreign_keys = ON")
        self._connection = connection
        return connection


def _execute(connection: sqlite3.Connection, statement: Statement, bound: Bound) -> tuple[Rows, int]:
    rows: Rows = []
    affected = 0
    for arguments in bound:
        values = [_to_sqlite(value, number, statement) for number, value in enumerate(arguments, 1)]
        before = connection.total_changes
        for part in statement.parts:
            cursor = connection.execute(part, values)
        names = [column[0] for column in cursor.description or ()]
        if statement.keep != 0:
            check_columns(names)
        for found in cursor:
            if statement.keep is None or len(rows) < statement.keep:
                rows.append(
                    {name: _from_sqlite(name, value) for name, value in zip(names, found, strict=True)}
                )
                statement.check_size(len(rows))
            elif statement.reads_only:
                break
        # rowcount misses a write that starts with WITH.
        affected += cursor.rowcount if cursor.rowcount >= 0 else connection.total_changes - before
        cursor.close()
    return rows, affected


def _to_sqlite(value: Any, number: int, statement: Statement) -> Any:
    if type(value) is RawContent:
        content = value.content
        return to_bytes(content) if content.get("encoding") == "base64" else content["rawData"]
    if is_exact(value):
        if value.is_integer() and int(value) in _INTEGERS:
            return int(value)
        # Only text holds all its digits, but SQLite takes any text for greater than a computed number.
        is_ordered = re.search(_ORDERED.format(rf"\?{number}\b"), statement.parts[-1])
        return float(value) if is_ordered else to_json(value)
    too_large = type(value) is int and value not in _INTEGERS
    return text_of(value) if too_large or isinstance(value, dict | list) else value


def _from_sqlite(column: str, value: Any) -> Any:
    if type(value) is bytes:
        return b2a_base64(value, newline=False).decode()
    try:
        return finite(value) if type(value) is float else value
    except ValueError as error:
        raise FlowError(f'column "{column}": {error}') from None
