from __future__ import annotations

from flowless.components.workflow.journal import OF_STEP, Visit, compensable, count_step
from flowless.components.workflow.tracker import checkpoint, tracker_of
from flowless.plugin import NOTHING, Chain, Halt, Host, Message, Place, Setting, Step, block
from flowless.plugin.waiting import numbered_apart

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Annotated, Any

KEY = "idempotencyKey"


@block(
    "step",
    plan="flowless.components.workflow.plan:plan_step",
    state="flowless.components.workflow.stored:StepState",
)
def step(
    host: Host,
    place: Place,
    process: Annotated[Chain, Setting(least=1)],
    compensate: Chain = NOTHING,
    compensation_of: Annotated[Any, Setting(planned=True)] = None,
    release: Annotated[Any, Setting(planned=True)] = None,
) -> Step:
    """Run a sub-flow once for each message, and say how to undo it.

    ```yaml
    - type: step
      name: charge
      process:
        - {type: rest, connector: bank, method: POST, path: /charges, body: body, as: payment,
           headers: {Idempotency-Key: vars.idempotencyKey}}
      compensate:
        - {type: rest, connector: bank, method: POST, path: /refunds, body: vars.payment,
           headers: {Idempotency-Key: vars.idempotencyKey}}
    ```

    A finished step is recorded with its result. A retry, a crash or a redrive goes on after it, and so does
    the next attempt of a `retry` block around it. Only a crash between the step's effect and that record
    repeats it. `vars.idempotencyKey` is the same on every attempt, and differs for each message, step and
    pass of a loop. Give it to the other system, which can then recognise the repeat.

    Put one effect in each step. A step that fails halfway has not finished, and is not compensated.
    [Guarantees](guarantees.md#steps-and-compensation) says what a failure and a redrive do.

    process: The sub-flow.
    compensate: Undoes the step if the flow later fails for good or is cancelled. It gets the message as the
        step left it, with `vars.error` and a `vars.idempotencyKey` of its own. The last step is undone
        first. The message is then a dead letter, whose redrive runs the undone steps again, with new keys.
    """
    tracker = tracker_of(host)
    if compensate:
        compensation_of(host).chains[place.key] = place, compensate

    def run(message: Message) -> Halt:
        state, visit = message.run.state(message, place), Visit(message, place)
        if "finished" in state:
            return None
        if visit.is_done:
            message.run.abandon_route()
            visit.replay()
            return None
        tracker.stop_if_cancelled(message, release and (lambda record: release(host, record)))
        is_kept = bool(compensate) or visit.may_come_again
        if not state:
            if is_kept:
                visit.check_room()
            state["entry"] = message.copy()
        visit.enter()
        entry, path = state["entry"], message.path
        message.path = inside = (*visit.path, *[f"{OF_STEP}{visit.generation}"] * bool(visit.generation))
        message.vars[KEY] = message.derive_id(visit.id, visit.generation)
        try:
            with numbered_apart(message, state, place):
                halt = process(message)
        except Exception:
            _restore_key(message, entry)
            raise
        finally:
            message.path = path
        _restore_key(message, entry)
        holds_steps = visit.leave()
        if halt:
            return halt
        changes = visit.changes_since(entry) | ({"holds": True, "name": place.label} if holds_steps else {})
        if compensate:
            order = len(compensable(visit.journal))
            changes.update(
                name=place.label, key=place.key, path=inside, generation=visit.generation, order=order
            )
        if is_kept:
            visit.record(changes)
        count_step(visit.journal, place.label, 1)
        state.clear()
        state["finished"] = True
        checkpoint(message, place)
        return None

    return run


def _restore_key(message: Message, entry: Message) -> None:
    message.vars.pop(KEY, None)
    if KEY in entry.vars:
        message.vars[KEY] = entry.vars[KEY]
