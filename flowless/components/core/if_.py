from __future__ import annotations

from flowless.plugin import NOTHING, Chain, Condition, Halt, Message, Step, block


@block("if", skippable=False, branching=True)
def if_(condition: Condition, then: Chain, else_: Chain = NOTHING) -> Step:
    """Run one of two sub-flows.

    condition: Decides which. Anything but a bool fails the block.
    then: Runs when it is true.
    else: Runs when it is false.
    """

    def run(message: Message) -> Halt:
        is_true = message.resumes_in(then) if message.lane.route else condition(message)
        return then(message) if is_true else else_(message)

    return run
