from __future__ import annotations

from flowless.plugin import (
    NOTHING,
    STOP,
    Chain,
    Condition,
    Halt,
    Message,
    Place,
    Setting,
    Settings,
    Step,
    block,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Annotated


class Rule(Settings):
    """expr: Must be true.
    message: What to tell the caller if it is not.
    """

    expr: Annotated[Condition, Setting(context="validate rule {index}")]
    message: str = ""


@block("validate", branching=True, effect="")
def validate(
    place: Place,
    rules: Annotated[list[Rule], Setting(least=1)],
    reject_status: Annotated[int, Setting(least=100, most=599)] = 422,
    on_reject: Chain = NOTHING,
) -> Step:
    """Check the message, and stop the flow with an answer if a rule does not hold.

    The messages of the broken rules go to `vars.validationErrors`. A rule that cannot be evaluated
    fails the block, so guard optional fields with `has()`. A rejected message for which no caller
    waits, such as one from a queue, becomes a dead letter.

    rules: All are evaluated.
    rejectStatus: The HTTP status of the answer `{"error": "validation_failed", "messages": [...]}`.
    onReject: Makes the answer in place of that body and status. With it, there is no dead letter.
    """
    checks = [(rule.expr, rule.message or f"rule {index} failed") for index, rule in enumerate(rules)]

    def run(message: Message) -> Halt:
        if message.lane.route:
            return on_reject(message) or STOP
        broken = [text for holds, text in checks if not holds(message)]
        if not broken:
            return None
        message.vars["validationErrors"] = broken
        if not on_reject:
            message.set_body({"error": "validation_failed", "messages": broken})
            message.vars["httpStatus"] = reject_status
            message.run.reject(place, "; ".join(broken), reject_status)
        return on_reject(message) or STOP

    return run
