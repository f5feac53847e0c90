from __future__ import annotations

from flowless.components.workflow.journal import Visit
from flowless.components.workflow.mailbox import checked_key, mailbox_of, release
from flowless.components.workflow.records import key_for
from flowless.components.workflow.tracker import checkpoint, tracker_of
from flowless.plugin import (
    NOTHING,
    Chain,
    Duration,
    FlowError,
    Halt,
    Host,
    Message,
    Place,
    Setting,
    Step,
    TextExpr,
    block,
)
from flowless.plugin.limits import LONGEST_TIMER
from flowless.plugin.state import lease_end

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Annotated, Any

_TIMED_OUT = "timed out"


@block(
    "wait-for",
    plan="flowless.components.workflow.plan:plan_wait_for",
    state="flowless.components.workflow.stored:SignalState",
)
def wait_for(
    host: Host,
    place: Place,
    signal: Annotated[str, Setting(fixed=True, least=1, most=100)],
    key: TextExpr,
    timeout: Annotated[Duration, Setting(fixed=True, least=0, most=LONGEST_TIMER)],
    as_: str = "",
    on_timeout: Chain = NOTHING,
    build_response: Chain = NOTHING,
) -> Step:
    """Hold the message until a signal comes for its key, for up to a year. The wait holds no Lambda.

    ```yaml
    - {type: wait-for, signal: approval, key: body.id, timeout: 72h, as: approved}
    ```

    A signal comes from a `signal` block in any flow of the service, from a link that `signal-link` made, or
    from `flowless signal`. Each signal goes to exactly one wait, even if its sender is retried.

    A signal that comes before its wait, or after the timeout, is kept for a year. The next wait with that key
    takes it at once, and several are taken in the order that they came. So use a key that no later message
    has.

    While one run waits for a signal and key, a second run that comes to wait for them fails, with the id of
    the first. Redrive it once the first has gone on.

    Local runs skip their waits, so this block times out at once. Have a signal ready with `invoke --signal`,
    or send one as a step of a suite. The step before it needs `within`, or it would skip ahead to the
    timeout.

    signal: Its name, as a `signal` block, a `signal-link` or `flowless signal` gives it.
    key: Which of the waiting runs a signal is for, such as an order's id.
    timeout: How long to wait. After over 15 minutes, it can end up to a minute late.
    as: The variable that gets the signal's value. Without it the message goes on unchanged.
    onTimeout: Runs when the time is up, and the flow goes on from its result, with null for the value.
        Without it the block fails, with status 408.
    buildResponse: Makes the caller's answer. Without it an HTTP caller gets 202.
    """
    tracker = tracker_of(host)
    tracker.keep_for(
        place, lambda state: not mailbox_of(host, state["signal"], state["key"]).awaits(state["wait"])
    )

    def wait(message: Message, state: dict[str, Any]) -> dict[str, Any] | None:
        run, now = message.run, host.clock.time()
        if run.transport.is_redriven and state["until"] <= now:
            # It would only time out again.
            state["until"] = now + timeout
        waiter = {"wait": state["wait"], "until": state["until"], "lease": lease_end(run.deadline)}
        waiter.update(flow=host.flow.name, run=key_for(run)[1])
        may_wait = now < state["until"]
        found = mailbox_of(host, state["signal"], state["key"]).take(waiter, may_wait)
        if not found and may_wait:
            host.waits.park(message, place, state["until"], build_response or None)
        return found

    def run(message: Message) -> Halt:
        run, visit = message.run, Visit(message, place)
        state = run.state(message, place)
        if message.resumes_in(on_timeout):
            return on_timeout(message)
        if state.get("ended") == _TIMED_OUT and run.transport.is_redriven and not on_timeout:
            del state["ended"]
        if "ended" in state:
            return go_on(message, state)
        if visit.is_done:
            visit.replay()
            return None
        if state:
            tracker.stop_if_cancelled(message, lambda record: release(host, record))
        else:
            if visit.may_come_again:
                visit.check_room()
            id = message.derive_id(host.flow.name, visit.id, run.progress.restart)[:16]
            until = host.clock.time() + timeout
            state.update(wait=id, signal=signal, key=checked_key(key(message), "wait-for"), until=until)
        found = wait(message, state)
        if as_ and (found or on_timeout):
            message.set_variable(as_, found["value"] if found else None)
        if found and visit.may_come_again:
            visit.record({"vars": [as_]} if as_ else {})
        state["ended"] = "signalled" if found else _TIMED_OUT
        # A retry has the same outcome, even if a signal has come since.
        checkpoint(message, place)
        return go_on(message, state)

    def go_on(message: Message, state: dict[str, Any]) -> Halt:
        if state["ended"] != _TIMED_OUT:
            return None
        if on_timeout:
            return on_timeout(message)
        raise FlowError(f'no signal "{state["signal"]}" came within {_in_words(timeout)}', status=408)

    return run


def _in_words(seconds: float) -> str:
    size, unit = next((pair for pair in ((3600, "h"), (60, "m")) if not seconds % pair[0]), (1, "s"))
    return f"{seconds / size:.10g}{unit}"
