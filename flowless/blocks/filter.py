from __future__ import annotations

from flowless.plugin import DROP, Condition, Halt, Message, Step, block


@block("filter")
def filter(condition: Condition) -> Step:
    """Drop the message unless a condition holds. A queue acknowledges it; an HTTP caller gets 204.

    condition: Whether to go on.
    """

    def run(message: Message) -> Halt:
        return None if condition(message) else DROP

    return run
