from __future__ import annotations

from flowless.plugin import DROP, Chain, Expr, Halt, Message, Step, block


@block("enrich", skippable=False)
def enrich(body: Chain, set_body: Expr | None = None, set_vars: dict[str, Expr] | None = None) -> Step:
    """Run a sub-flow on a copy of the message, and keep only what you name from its result.

    body: The sub-flow.
    setBody: The new body, evaluated on the sub-flow's result.
    setVars: Variables to set, each evaluated on the sub-flow's result.
    """

    def run(message: Message) -> Halt:
        result = message.copy()
        halt = body(result)
        if halt == DROP:
            return halt
        if halt:
            message.take_status(result)
        found = {name: value(result) for name, value in (set_vars or {}).items()}
        if set_body:
            message.set_body(set_body(result))
        message.vars.update(found)
        return halt

    return run
