from __future__ import annotations

from flowless.plugin import Chain, FlowError, Halt, Message, Place, Setting, Step, block, expose

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Annotated


@block("handle-errors", skippable=False, branching=True)
def handle_errors(
    process: Annotated[Chain, Setting(least=1)],
    error: Annotated[Chain, Setting(least=1, catches="process")],
    place: Place,
) -> Step:
    """Try some blocks, and recover if one fails.

    process: The blocks to try.
    error: Runs on the message as the failure left it, with `vars.error` set.
        The flow goes on from its result.
    """

    def run(message: Message) -> Halt:
        caught = None
        if not message.resumes_in(error):
            try:
                return process(message)
            except FlowError as failure:
                caught = failure
            expose(caught, place.name, message)
        try:
            return error(message)
        except FlowError as failure:
            failure.after(caught or failure, "scope alternative")
            raise

    return run
