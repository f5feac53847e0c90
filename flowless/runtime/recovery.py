"""Runs a flow's `error:` chain, and decides whether that has recovered from the failure.

It has not if it only logs or, with no caller waiting, only sets variables. What it did is known from the
blocks that ran, each of which adds its effect to the message's.
"""

from __future__ import annotations

from flowless.runtime.engine import DROP, Flow, expose
from flowless.runtime.errors import FlowError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from flowless.runtime.engine import Chain, Halt, Step
    from flowless.runtime.message import Message

VARIABLES, BODY, ACTION = "variables", "body", "action"


class GuardedFlow(Flow):
    """A flow with an `error:` chain."""

    __slots__ = ("error",)

    def __init__(self, name: str, process: Chain, error: Chain) -> None:
        super().__init__(name, process)
        self.error = error

    def run(self, message: Message) -> str:
        try:
            return super().run(message)
        except FlowError as error:
            failure = error
        expose(failure, self.name, message)
        before, outer = message.copy(), message.effects
        effects = message.effects = set()
        try:
            halt = self.error(message)
        except FlowError as error:
            error.after(failure, "error path")
            raise
        finally:
            message.effects = outer
        run, is_called = message.run, message is not message.run.message
        if message.body is not before.body:
            effects.add(BODY)
        if not halt and effects <= (set() if is_called or run.transport.is_awaited(run) else {VARIABLES}):
            raise failure
        if outer is not None:
            outer |= effects - {BODY}
        if not is_called and halt != DROP and BODY not in effects:
            run.recovered_with = {
                name: value
                for name, value in message.vars.items()
                if name not in before.vars or before.vars[name] is not value or _is_error_status(name, value)
            }
        return halt or "recovered"


def with_effect(step: Step, effect: str) -> Step:
    """For a block that an `error:` chain can reach."""

    def run(message: Message) -> Halt:
        halt = step(message)
        if message.effects is not None:
            # The body of a copy counts only if it becomes that of the flow's own message.
            is_copy = message is not message.run.message
            message.effects.add(VARIABLES if effect == BODY and is_copy else effect)
        return halt

    return run


def _is_error_status(name: str, value: object) -> bool:
    """The chain may have set the very status that the flow had."""
    return name == "httpStatus" and isinstance(value, int | float) and value >= 400
