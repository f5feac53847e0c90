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

    connector: A `database` connector.
    query: The statement, with `$1` or `?` for each argument. Both work with both drivers.
    args: The arguments, which are bound and never pasted into the statement. Bytes and raw content go to a
        binary column as they are.
    each: A list. The statement runs for each of its elements, which `args` see as `row`, all in one
        transaction.
    exec: The result is `{"rowsAffected": n}`.
    single: The result is the first row, or null.
    as: A variable for the result, which leaves the body as it is.
    timeout: The default, and the most, is the time that the run has left.
    maxRows: A larger result fails the block.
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
