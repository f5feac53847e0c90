from __future__ import annotations

from flowless.plugin import (
    INTERMITTENT,
    LOGICAL,
    Expr,
    FlowError,
    Message,
    Step,
    TextExpr,
    block,
    parse_duration,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Literal


@block("fail")
def fail(
    message: TextExpr | None = None,
    kind: Literal["logical", "intermittent"] | None = None,
    retry_after: Expr | None = None,
) -> Step:
    """Fail with an error of your own. In an error chain, the block that failed first keeps the blame.

    message: The error's text. Without it, the error being handled is raised again as it was.
    kind: A `logical` failure, the default, is dead-lettered at once. An `intermittent` one is retried.
    retryAfter: The least time before a retry: seconds, or a duration such as `duration("2m")`.
    """

    def run(current: Message) -> None:
        caught = current.vars.get("error")
        caught = caught if isinstance(caught, dict) and not message else {}
        status = caught.get("status")
        error = FlowError(
            message(current) if message else str(caught.get("message", "failed")),
            kind=kind or (INTERMITTENT if caught.get("kind") == INTERMITTENT else LOGICAL),
            status=status if type(status) is int else None,
            retry_after=_seconds(retry_after(current) if retry_after else caught.get("retryAfter")),
        )
        error.body = caught.get("body")
        error.repeats = "blame" if message else "all"
        if not kind and type(attempts := caught.get("attempts")) is int:
            error.attempts = attempts
        raise error

    return run


def _seconds(value: object) -> float | None:
    if value is None or (isinstance(value, int | float) and not isinstance(value, bool)):
        return value
    try:
        return parse_duration(str(value))
    except ValueError as error:
        raise FlowError(f"fail retryAfter {error}, or a number of seconds") from None
