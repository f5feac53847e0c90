"""The PostgreSQL driver.

Each run is BEGIN, the statement, COMMIT. BEGIN finds out whether a kept connection outlived a freeze, and
nothing is written before COMMIT, so only a COMMIT that gets no answer leaves any doubt.
"""

from __future__ import annotations

import math
import re
import sys
import threading
import time
from contextlib import suppress
from typing import TYPE_CHECKING, Any
from weakref import finalize

import psycopg
from psycopg.conninfo import conninfo_to_dict

from flowless.components.sql import postgres_inserts, postgres_results, postgres_tls, postgres_values
from flowless.components.sql.postgres_catalog import Catalog
from flowless.components.sql.postgres_parameters import TYPE_ERRORS, Parameters
from flowless.plugin import INTERMITTENT, LOGICAL, FlowError
from flowless.plugin.http import CONNECTING

if TYPE_CHECKING:
    from flowless.components.sql.connector import Database
    from flowless.components.sql.statements import Bound, Rows, Statement

_CONNECT_TIMEOUT = 10
_COMMIT_CHECKS = 10
# A peer that vanished during a freeze says nothing, and TCP would wait a quarter of an hour for it.
_DEFAULTS = {"tcp_user_timeout": 5000, "keepalives_idle": 10, "keepalives_interval": 5, "keepalives_count": 3}
# By the start of SQLSTATE: lost connections, conflicts, lack of resources, timeouts, shutdowns, failovers.
_PASSING = ("08", "40", "53", "55P03", "57", "58", "25P03", "25P04", "25006")
_REFUSED_FOR_GOOD = re.compile(r"authentication failed|no password supplied|does not exist|no pg_hba\.conf")
_BAD_DSN = (
    'the "dsn" is neither a PostgreSQL URL nor key=value pairs; '
    'put a password with special characters in "password"'
)
_STARTED = "extract(epoch FROM pg_postmaster_start_time())::text"
_TRANSACTION = f"SELECT txid_current_if_assigned(), {_STARTED}, extract(epoch FROM now())::text"
# Recovery from a backend's crash keeps the server's start time, but it resets the statistics.
_STATUS = f"""
    SELECT txid_status($1), {_STARTED} = $2 AND extract(epoch FROM stats_reset) < $3::numeric
    FROM pg_catalog.pg_stat_bgwriter
"""


class _Connection(psycopg.Connection[Any]):
    opened_at = 0.0
    time_zone = "; SET LOCAL TimeZone = 'UTC'"
    """A `timestamp` is read as UTC, so `now()` and text without a zone must be written as UTC too."""

    def start(self, deadline: float) -> None:
        limit = max(int((deadline - time.monotonic()) * 1000), 1)
        # The second limit frees the locks of a function that was frozen in mid-transaction.
        self.execute(
            f"BEGIN; SET LOCAL statement_timeout = {limit}; "
            f"SET LOCAL idle_in_transaction_session_timeout = {limit + 1000}; "
            f"SET LOCAL DateStyle = ISO; SET LOCAL extra_float_digits = 3{self.time_zone}",
            prepare=False,
        )


class Postgres:
    def __init__(self, settings: Database) -> None:
        self._settings = settings
        self._idle: list[_Connection] = []
        self._in_use = 0
        self._freed = threading.Condition()
        self._secrets: list[str] = []
        self._catalog = Catalog()
        self._parameters: dict[Statement, Parameters] = {}
        finalize(self, _close_all, self._idle)

    def run(self, statement: Statement, bound: Bound, seconds: float) -> tuple[Rows, int]:
        deadline = time.monotonic() + seconds
        limit = self._settings.max_open or math.inf
        connection = None
        with self._freed:
            if not self._freed.wait_for(lambda: self._in_use < limit, seconds):
                raise FlowError("sql: every connection stayed busy; raise maxOpenConns", kind=INTERMITTENT)
            self._in_use += 1
        try:
            connection = self._begin(deadline)
            result = self._execute(connection, statement, bound, deadline)
            self._commit(connection, statement, deadline)
            return result
        except Exception as error:
            if connection:
                with suppress(psycopg.Error):
                    connection.rollback()
            if isinstance(error, psycopg.Error):
                raise self._described(error) from None
            raise
        finally:
            self._release(connection)

    def _begin(self, deadline: float) -> _Connection:
        while True:
            with self._freed:
                kept = self._idle.pop() if self._idle else None
            # The wall clock, since the other may stand still while a function is frozen.
            if kept and time.time() - kept.opened_at > (self._settings.max_lifetime or math.inf):
                kept.close()
                continue
            connection = kept or self._connect(deadline)
            try:
                connection.start(deadline)
            except BaseException as error:
                connection.close()
                if not kept or not isinstance(error, psycopg.Error):
                    raise
                with self._freed:
                    _close_all(self._idle)
            else:
                return connection

    def _connect(self, deadline: float) -> _Connection:
        timeout = math.ceil(min(deadline - time.monotonic(), _CONNECT_TIMEOUT))
        options: dict[str, Any] = {
            **_DEFAULTS,
            "application_name": f"flowless {self._settings.host.service}",
            "connect_timeout": max(timeout, 1),
            **self._parse_dsn(),
            "client_encoding": "UTF8",
        }
        options |= postgres_tls.tls_options(options, self._settings.ca_file)
        for host in postgres_tls.remote_hosts(options):
            sys.audit(CONNECTING, host)
        try:
            connection = _Connection.connect(
                autocommit=True,
                context=postgres_values.ADAPTERS,
                cursor_factory=psycopg.RawCursor,
                # Prepared statements would tie a function to one server connection behind a pooler.
                prepare_threshold=None,
                **options,
            )
        except psycopg.Error as error:
            text = " ".join(str(error).split())
            if remedy := postgres_tls.remedy_for(text, options):
                raise FlowError(f"sql: {self._redact(text)}; {remedy}") from None
            # After a refusal libpq tries again without TLS, which a server may refuse for another reason.
            refusals = text.split("FATAL:")[1:] or [text]
            kind = LOGICAL if all(map(_REFUSED_FOR_GOOD.search, refusals)) else INTERMITTENT
            raise FlowError(f"sql: {self._redact(text)}", kind=kind) from None
        connection.opened_at = time.time()
        if "timezone" in options.get("options", "").lower():
            connection.time_zone = ""
        return connection

    def _parse_dsn(self) -> dict[str, Any]:
        try:
            options = conninfo_to_dict(self._settings.dsn)
        except (psycopg.Error, UnicodeError):
            # Its message quotes the DSN.
            raise FlowError(_BAD_DSN) from None
        # An unescaped @ or / in a URL's password spills the rest of it into these.
        if any("@" in str(options.get(key, "")) for key in ("host", "port", "dbname")):
            raise FlowError(_BAD_DSN)
        self._secrets = [
            str(secret) for secret in (self._settings.password, options.get("password")) if secret
        ]
        return {**options, "password": self._secrets[0]} if self._secrets else options

    def _execute(
        self, connection: _Connection, statement: Statement, bound: Bound, deadline: float
    ) -> tuple[Rows, int]:
        *earlier, query = statement.parts
        if statement not in self._parameters:
            self._parameters[statement] = Parameters(query, self._catalog)
        parameters = self._parameters[statement]

        def execute(types: tuple[int, ...]) -> tuple[Rows, int]:
            values = postgres_values.to_postgres(bound, types)
            return postgres_results.execute(connection, statement, values, types, self._catalog)

        for part in earlier:
            connection.execute(part)
        likely = parameters.types(connection, bound)
        if (insert := statement.insert) and postgres_inserts.can_combine(connection, insert, len(bound)):
            values = postgres_values.to_postgres(bound, likely)
            try:
                return [], postgres_inserts.execute(connection, insert, values, likely, self._catalog)
            except psycopg.Error as error:
                if not error.sqlstate or error.sqlstate.startswith(_PASSING):
                    raise
            # One at a time they may succeed, as two upserts of one key do. If not, that gives the error.
            connection.rollback()
            connection.start(deadline)
        try:
            return execute(likely)
        except psycopg.Error as error:
            # An error with a context comes from inside a function, so the statement itself was taken.
            if not likely or error.sqlstate not in TYPE_ERRORS or error.diag.context:
                raise
        connection.rollback()
        connection.start(deadline)
        return execute(parameters.correct(connection, bound))

    def _commit(self, connection: _Connection, statement: Statement, deadline: float) -> None:
        transaction = None if statement.reads_only else connection.execute(_TRANSACTION).fetchall()[0]
        try:
            connection.commit()
        except psycopg.Error as error:
            if not connection.broken:
                raise
            if transaction and transaction[0] is None:
                # It wrote nothing, so it was given no id.
                return
            status = self._status_of(transaction, deadline) if transaction else None
            if status == "aborted":
                raise
            if status != "committed":
                # Logical, so that nothing repeats it unasked.
                cause = self._described(error).text
                raise FlowError(f"{cause}; it is not known whether the transaction was committed") from None

    def _status_of(self, transaction: tuple[int, str, str], deadline: float) -> str | None:
        """Asks the server what became of a transaction, given as a row of _TRANSACTION.

        A server that has recovered or taken over since may have given the id to another transaction, so its
        "committed" proves nothing. Its "aborted" holds either way, since the write is not there.
        """
        for _ in range(_COMMIT_CHECKS):
            with suppress(psycopg.Error, FlowError), self._connect(deadline) as connection:
                ((status, is_undisturbed),) = connection.execute(_STATUS, transaction).fetchall()
                if status == "committed" and not is_undisturbed:
                    return None
                if status != "in progress":
                    return str(status)
            if deadline - time.monotonic() < 0.2:
                break
            time.sleep(0.1)
        return None

    def _release(self, connection: _Connection | None) -> None:
        with self._freed:
            self._in_use -= 1
            self._freed.notify()
            if connection is None:
                return
            is_clean = connection.info.transaction_status == psycopg.pq.TransactionStatus.IDLE
            if is_clean and len(self._idle) < self._settings.max_idle:
                self._idle.append(connection)
            else:
                connection.close()

    def _described(self, error: psycopg.Error) -> FlowError:
        state, found = error.sqlstate, error.diag
        passing = state.startswith(_PASSING) if state else isinstance(error, psycopg.OperationalError)
        said = (
            found.message_primary or " ".join(str(error).split()),
            found.message_detail,
            found.message_hint,
        )
        text = self._redact("; ".join(filter(None, said))) + (f" (SQLSTATE {state})" if state else "")
        return FlowError(f"sql: {text}", kind=INTERMITTENT if passing else LOGICAL)

    def _redact(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return text


def _close_all(connections: list[_Connection]) -> None:
    while connections:
        connections.pop().close()


open_database = Postgres
