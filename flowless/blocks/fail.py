from __future__ import annotations

from flowless.plugin import Expr, FlowError, Message, Step, TextExpr, block
from flowless.runtime.scalars import parse_duration

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Literal


@block("fail")
def fail(
    message: TextExpr | None = None,
    kind: Literal["logical", "intermittent"] = "logical",
    retry_after: Expr | None = None,
) -> Step:
    """Fail with an error of your own. At the end of an `error:` chain it keeps a queue's message.

    message: The error's text. By default, that of the error being handled.
    kind: A `logical` failure is dead-lettered at once. An `intermittent` one is retried.
    retryAfter: The least time before a retry: seconds, or a duration such as `duration("2m")`.
    """

    def run(current: Message) -> None:
        caught = current.vars.get("error")
        default = str(caught.get("message", "failed")) if isinstance(caught, dict) else "failed"
        wait = _seconds(retry_after(current)) if retry_after else None
        raise FlowError(message(current) if message else default, kind=kind, retry_after=wait)

    return run


def _seconds(value: object) -> float | None:
    if value is None or (isinstance(value, int | float) and not isinstance(value, bool)):
        return value
    try:
        return parse_duration(str(value))
    except ValueError as error:
        raise FlowError(f"fail retryAfter {error}, or a number of seconds") from None
