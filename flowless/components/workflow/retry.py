from __future__ import annotations

from flowless.plugin import (
    INTERMITTENT,
    Cancelled,
    Condition,
    Duration,
    FlowError,
    Halt,
    Host,
    Loop,
    Message,
    Place,
    Setting,
    Site,
    Step,
    Suspend,
    block,
    exponential,
    expose,
    jittered,
)
from flowless.plugin.limits import DAY, RETENTION
from flowless.plugin.waiting import CannotWait, Repeating, counter_key, numbered, numbering_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Annotated, Any, Literal

_HALF_A_SECOND, _FIVE_MINUTES = Duration(0.5), Duration(300)
_MOST_ATTEMPTS = 200
_LONGEST_DELAY = RETENTION - DAY


def plan(site: Site) -> None:
    site.settings.process.returns = {"error"}
    site.settings.process.resumable = True
    site.needs.waits.add(site, "sometimes")


@block("retry", plan=plan)
def retry(
    host: Host,
    place: Place,
    process: Loop,
    max_attempts: Annotated[int, Setting(least=1, most=_MOST_ATTEMPTS)] = 3,
    backoff: Literal["exponential", "linear", "fixed"] = "exponential",
    initial_delay: Annotated[Duration, Setting(least=0)] = _HALF_A_SECOND,
    max_delay: Annotated[Duration, Setting(least=0)] = _FIVE_MINUTES,
    max_elapsed: Annotated[Duration | None, Setting(least=0)] = None,
    jitter: bool = True,
    when: Condition | None = None,
) -> Step:
    """Run a sub-flow again when it fails, after a growing wait.

    A queue already tries a failed message again. This block repeats only its own sub-flow, on your schedule.
    Each attempt starts from the incoming message, with `vars.attempt` (from 1). A wait of 5s or more holds no
    Lambda, [where the message can be stored](guarantees.md#where-a-message-can-wait).

    When it gives up, the error keeps its `kind` and gains `vars.error.attempts`. That failure is final: no
    outer `retry` and no queue tries it again, so the message is dead-lettered at once.

    A crash can repeat the attempts since the last long wait. A message that the sub-flow sends is handled
    once, unless its content differs between attempts in more than `vars.attempt`.

    process: The sub-flow.
    maxAttempts: Including the first.
    backoff: Whether each wait is twice the last, `initialDelay` longer, or the same.
    initialDelay: The first wait.
    maxDelay: The longest wait. A failure's `Retry-After` is obeyed even if it is longer.
    maxElapsed: Give up if the next attempt would start later than this after the first.
    jitter: Shorten each wait by up to half, at random, so that failures do not return together.
    when: Which failures to retry, read from `vars.error`. By default, the `intermittent` ones.
    """

    def delay_after(attempts: int, error: FlowError) -> float:
        growth = {"exponential": exponential(attempts - 1, 1), "linear": attempts, "fixed": 1}[backoff]
        seconds = min(initial_delay * growth, max_delay)
        return max(jittered(seconds, 0.5) if jitter else seconds, error.retry_after or 0)

    def is_worth_retrying(error: FlowError, message: Message) -> bool:
        if isinstance(error, Cancelled) or error.attempts:
            return False
        if when is None and error.kind != INTERMITTENT:
            return False
        failed = message.copy()
        expose(error, place.name, failed)
        return when is None or when(failed)

    def schedule(counter: dict[str, Any], error: FlowError, message: Message) -> bool:
        """Record when the next attempt is due, if there is to be one."""
        attempts = counter["attempts"]
        if not is_worth_retrying(error, message):
            if error.is_final:
                error.attempts = error.attempts or attempts * (attempts > 1)
            return False
        delay = delay_after(attempts, error)
        counter["until"] = host.clock.time() + delay
        if delay > _LONGEST_DELAY:
            error.text = f"{error.text} (a wait of {delay:,.0f}s is longer than the limit of 13 days)"
        too_late = max_elapsed is not None and counter["until"] - counter["since"] > max_elapsed
        if too_late or attempts >= max_attempts or delay > _LONGEST_DELAY:
            _give_up(error, attempts)
        return not error.attempts

    def attempt(message: Message, state: dict[str, Any], counter: dict[str, Any]) -> Halt:
        if not message.lane.route:
            # Counted first, in case the run's time ends during it.
            counter["attempts"] += 1
            message.take_content(state["entry"])
            message.vars["attempt"], state["used"] = counter["attempts"], {}
        with numbered(message, Repeating(numbering_of(message), state["given"], state["used"])):
            # Every attempt has the same index, so that it repeats the ids that are derived inside it.
            return process(message, "attempt")

    def run(message: Message) -> Halt:
        state, counters = message.run.state(message, place), message.run.progress.counters
        if not state:
            state.update(entry=message.copy(), given={})
        key, is_inside = counter_key(message, place), bool(message.lane.route)
        counter = counters.setdefault(
            key, {"attempts": int(is_inside), "since": host.clock.time(), "until": 0}
        )
        if counter.pop("waits", False) and not is_inside:
            # A wait inside the attempt could not be stored, and waiting uses up no attempt.
            counter["attempts"] -= 1
        if not is_inside:
            if counter["attempts"] >= max_attempts:
                del counters[key]
                raise _give_up(FlowError("the run ran out of time", kind=INTERMITTENT), counter["attempts"])
            host.waits.suspend(message, place, counter["until"])
        while True:
            started = host.clock.time()
            try:
                halt = attempt(message, state, counter)
                break
            except Suspend:
                counter["waits"] = True
                raise
            except FlowError as error:
                if not schedule(counter, error, message):
                    del counters[key]
                    raise
                wait_after(error, message, counter["until"], host.clock.time() - started)
        del counters[key]
        message.vars.pop("attempt", None)
        if "attempt" in state["entry"].vars:
            message.vars["attempt"] = state["entry"].vars["attempt"]
        return halt

    def wait_after(error: FlowError, message: Message, until: float, took: float) -> None:
        try:
            host.waits.suspend(message, place, until, took * 1.25)
            return
        except CannotWait as refusal:
            error.text = f"{error.text} (not retried: {refusal.text})"
            error.retry_after = refusal.retry_after
        raise error

    return run


def _give_up(error: FlowError, attempts: int) -> FlowError:
    error.attempts = attempts
    return error.within(f"gave up after {attempts} attempt{'s' * (attempts > 1)}")
