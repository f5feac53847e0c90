from __future__ import annotations

from flowless.plugin import NOTHING, Chain, Condition, Halt, Message, Setting, Settings, Step, block

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Annotated


class Case(Settings):
    """when: Whether this case is the one.
    name: Names the case in addresses.
    process: The blocks to run.
    """

    when: Annotated[Condition, Setting(context="switch case {index}")]
    name: str = ""
    process: Chain = NOTHING


@block("switch", skippable=False, branching=True)
def switch(cases: Annotated[list[Case], Setting(port="case", least=1)], default: Chain = NOTHING) -> Step:
    """Run the first case whose condition is true.

    cases: Tried in order.
    default: Runs when none is true. Without it the message passes on unchanged.
    """

    def run(message: Message) -> Halt:
        for case in cases:
            if message.resumes_in(case.process) if message.lane.route else case.when(message):
                return case.process(message)
        return default(message)

    return run
