from __future__ import annotations

from flowless.plugin import Message, Step, block


@block("delete-variable", effect="variables")
def delete_variable(name: str) -> Step:
    """Remove a variable, if it is set.

    name: The variable. It goes under `settings`, apart from the block's own name.
    """

    def run(message: Message) -> None:
        message.vars.pop(name, None)

    return run
