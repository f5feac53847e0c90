from __future__ import annotations

from flowless.plugin import STOP, Chain, ContentExpr, Halt, Message, Site, Step, block

TYPE_CHECKING = False
if TYPE_CHECKING:
    from flowless.plugin.planning import Expression


def plan(site: Site, *, set_vars: dict[str, Expression] | None) -> None:
    for name in set_vars or ():
        site.check_variable(name, "setVars", name)


@block("enrich", plan=plan, skippable=False, effect="variables")
def enrich(
    body: Chain, set_body: ContentExpr | None = None, set_vars: dict[str, ContentExpr] | None = None
) -> Step:
    """Run a sub-flow on a copy of the message, and keep only what you name from its result.

    body: The sub-flow.
    setBody: The new body, evaluated on the sub-flow's result.
    setVars: Variables to set, each evaluated on the sub-flow's result.
    """

    def run(message: Message) -> Halt:
        result = message.copy()
        halt = body(result)
        if halt and halt != STOP:
            return halt
        if halt:
            message.take_status(result)
        found = {name: value(result) for name, value in (set_vars or {}).items()}
        if set_body:
            message.set_result(set_body(result), result)
        for name, value in found.items():
            message.set_variable(name, value, result)
        return halt

    return run
