from __future__ import annotations

from itertools import repeat

from flowless.components.sql.connector import Database
from flowless.components.sql.statements import Insert, RawContent, Statement
from flowless.plugin import (
    CONTENT_VARIABLES,
    BinaryExpr,
    Duration,
    FlowError,
    ListExpr,
    Message,
    Setting,
    Step,
    block,
    seconds_for,
)
from flowless.plugin.content import deliver, find

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Annotated, Any

    from flowless.components.sql.statements import Bound


@block("sql", plan="flowless.components.sql.plan:plan_sql", network=True, concurrent=False)
def sql(
    connector: Database,
    query: Annotated[str, Setting(fixed=True, least=1)],
    args: Annotated[list[BinaryExpr] | None, Setting(extra=("row",))] = None,
    each: ListExpr | None = None,
    exec: Annotated[bool, Setting(fixed=True)] = False,
    single: Annotated[bool, Setting(fixed=True)] = False,
    as_: str = "",
    timeout: Annotated[Duration | None, Setting(least=0.001)] = None,
    max_rows: Annotated[int, Setting(least=1)] = 100_000,
    parts: Annotated[Any, Setting(planned=True)] = (),
    reads_only: Annotated[bool, Setting(planned=True)] = False,
    insert: Annotated[Any, Setting(planned=True)] = None,
) -> Step:
    """Run a SQL statement in a transaction of its own. The body becomes a list of row objects.

    Integers and decimals keep every digit.

    ```yaml
    - {type: sql, connector: db, query: "SELECT * FROM orders WHERE id = $1", args: [vars.id], single: true}
    - type: sql
      connector: db
      each: body.rows
      query: INSERT INTO orders (id, total) VALUES ($1, $2)
      args: [row.id, row.total]
      exec: true
    ```

    Do not write `BEGIN`, `COMMIT` or `VACUUM`. A query without arguments may hold several statements.

    In PostgreSQL, an argument takes the type that its place in the statement needs, so `$1 IS NULL OR status
    = $1` needs no cast. Where the statement leaves a choice, a whole number is a `bigint`, any other number
    is `numeric`, a list or a map is `jsonb`, and a string is `text`. A string that is given for a JSON column
    is read as JSON text. Results come back like this:

    | PostgreSQL | JSON |
    |---|---|
    | numbers and `boolean` | the same. NaN and infinity are errors |
    | `timestamp`, `timestamptz` | RFC 3339 text in UTC |
    | `json`, `jsonb`, arrays | their values |
    | `bytea` | base64 |
    | anything else | PostgreSQL's own text |

    Statements run in UTC, whatever the server's time zone is, so a time without a zone is UTC in both
    directions. To have `now()` and `current_date` in another zone, add `options=-ctimezone%3DEurope/Berlin`
    to the DSN's query.

    A lost connection, a deadlock, a timeout or a failover before the commit is an intermittent failure, and
    nothing was written. A broken constraint, a syntax error or a wrong password is a logical failure. If the
    commit gets no answer, flowless asks the server what became of the transaction. If that stays unknown, as
    it can after a restart or a failover, the failure is logical, so that no retry repeats the write.

    SQLite has no decimal type, so keep a number that is longer than a double in a `TEXT` column. Such an
    argument is sent as text, except beside `<`, `>` or `BETWEEN`, where it is the nearest double.

    connector: A `database` connector.
    query: The statement, with `$1` or `?` for each argument. Both work with both drivers. Write `$1` if the
        query also uses PostgreSQL's `?` operator.
    args: The arguments, which are bound and never pasted into the statement. Bytes and raw content go to a
        binary column as they are. For any other column, bytes are sent as base64, and raw content as its
        text.
    each: A list. The statement runs for each of its elements, which `args` see as `row`, all in one
        transaction. On PostgreSQL, the rows of a plain `INSERT … VALUES`, with or without `ON CONFLICT`, go
        many to a statement, which is faster. That is not done with `RETURNING`, a subquery or most function
        calls, or on a table with triggers, rules or row security.
    exec: The result is `{"rowsAffected": n}`.
    single: The result is the first row, or null.
    as: A variable for the result, which leaves the body as it is.
    timeout: The default, and the most, is the time that the run has left.
    maxRows: A larger result fails the block before it fills the memory, and its statement is undone.
    """
    statement = Statement(parts, reads_only, 0 if exec else 1 if single else None, max_rows)
    statement.insert = insert and Insert(*insert)
    arguments = args or ()

    def bind_each(message: Message, rows: list[Any]) -> Bound:
        if not arguments:
            return [()] * len(rows)
        bound: list[tuple[Any, ...]] = []
        try:
            bound += zip(*[map(argument, repeat(message), rows) for argument in arguments], strict=True)
        except FlowError as error:
            raise error.within(f"row {len(bound)}") from None
        return bound

    def run(message: Message) -> None:
        bound = bind_each(message, each(message)) if each else [[arg(message, None) for arg in arguments]]
        if message.raw or CONTENT_VARIABLES in message.vars:
            bound = [[_with_content(message, value) for value in values] for values in bound]
        if message.host.record_request:
            message.host.record_request("SQL", {"statements": list(parts), "arguments": bound})
        seconds = seconds_for(message, timeout)
        try:
            rows, affected = connector.driver.run(statement, bound, seconds) if bound else ([], 0)
        except FlowError as error:
            if "authentication failed" in error.text:
                message.host.check_rotation(error)
            raise
        deliver(
            message, as_, {"rowsAffected": affected} if exec else next(iter(rows), None) if single else rows
        )

    return run


def _with_content(message: Message, value: Any) -> Any:
    found = find(message, value)
    return RawContent(found) if isinstance(found, dict) else value if found is None else found
