"""Holds the steps of plugins to the contract that the engine trusts its own blocks to keep."""

from __future__ import annotations

from flowless.runtime.engine import DROP, STOP
from flowless.runtime.errors import FlowError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from flowless.runtime.engine import Halt, Step
    from flowless.runtime.message import Message


def checked(step: Step, block_type: str) -> Step:
    """The engine would take any other result, such as the message, for a halt, and skip the rest."""
    if not callable(step):
        raise TypeError(f'the function of block "{block_type}" must return its step')

    def run(message: Message) -> Halt:
        halt = step(message)
        if halt is not None and halt not in (DROP, STOP):
            found = type(halt).__name__
            raise FlowError(f"a step changes the message and returns None, DROP or STOP, not a {found}")
        return halt

    return run
