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
    from typing import Annotated, Any


class Rule(Settings):
    """expr: Must be true.
    message: What to tell the caller if it is not.
    """

    expr: Annotated[Condition, Setting(context="validate rule {index}")]
    message: str = ""


@block("validate", plan="flowless.components.core.schema_plan:plan_validate", branching=True, effect="")
def validate(
    place: Place,
    rules: Annotated[list[Rule] | None, Setting(least=1)] = None,
    schema: Annotated[Any, Setting(fixed=True)] = None,
    reject_status: Annotated[int, Setting(least=100, most=599)] = 422,
    on_reject: Chain = NOTHING,
    checker: Annotated[Any, Setting(planned=True)] = None,
) -> Step:
    """Check the message, and stop the flow with an answer if it breaks the schema or a rule.

    The messages about what is wrong go to `vars.validationErrors`. A rule that cannot be evaluated
    fails the block, so guard optional fields with `has()`. A rejected message for which no caller
    waits, such as one from a queue, becomes a dead letter.

    rules: The conditions that the message must meet. All are evaluated, once the body fits any `schema`.
    schema: A JSON Schema for the body, or the path of a JSON or YAML file that holds one. The answer then
        also has `faults`, each with a `path` and a `message`. The draft is 2020-12, unless `$schema` names
        2019-09, 7, 6 or 4. `format` is checked, and numbers are compared in decimal. `$ref` may name another
        file of the service, but never a URL, and `$dynamicRef` and `$recursiveRef` are refused. Keep YAML
        schemas in a subfolder, apart from the flow files. At most 100 faults are reported, and only the first
        for a very large body. A schema adds a library of 19 MB to the bundle.
    rejectStatus: The HTTP status of the answer `{"error": "validation_failed", "messages": [...]}`.
    onReject: Makes the answer in place of that body and status. With it, there is no dead letter.
    """
    checks = [(rule.expr, rule.message or f"rule {index} failed") for index, rule in enumerate(rules or ())]
    shape = checker(*schema) if checker else None

    def run(message: Message) -> Halt:
        if message.lane.route:
            return on_reject(message) or STOP
        if shape and (faults := shape.faults(message.body)):
            answer = shape.rejection(faults)
        elif broken := [text for holds, text in checks if not holds(message)]:
            answer = {"error": "validation_failed", "messages": broken}
        else:
            return None
        message.vars["validationErrors"] = broken = answer["messages"]
        if not on_reject:
            message.set_body(answer)
            message.vars["httpStatus"] = reject_status
            message.run.reject(place, "; ".join(broken), reject_status)
        return on_reject(message) or STOP

    return run
