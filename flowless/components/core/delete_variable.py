from __future__ import annotations

from flowless.plugin import Message, Setting, Step, block

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Annotated


@block("delete-variable", effect="variables")
def delete_variable(name: Annotated[str, Setting(names="variable")]) -> Step:
    """Remove a variable, if it is set.

    name: The variable. It goes under `settings`, apart from the block's own name.
    """

    def run(message: Message) -> None:
        message.vars.pop(name, None)

    return run
