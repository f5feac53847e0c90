from __future__ import annotations

from os import urandom

from flowless.plugin import (
    INTERMITTENT,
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
    block,
    expose,
)
from flowless.runtime.engine import DEFERRED, PARKED
from flowless.runtime.errors import Cancelled
from flowless.runtime.waiting import CannotWait, note_key, notes_of, wait

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Annotated, Any, Literal

_HALF_A_SECOND, _FIVE_MINUTES = Duration(0.5), Duration(300)
_MOST_ATTEMPTS = 200
"""Each can take a few of the 1,000 receives that SQS allows a message."""


def plan(site: Site) -> None:
    site.settings.process.returns = {"error"}
    site.settings.process.resumable = True
    site.block.waits = "sometimes"
    site.needs.queues.defer(site, 4 * (site.known(site.settings.max_attempts) or _MOST_ATTEMPTS))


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

    Each attempt starts from the incoming message, with `vars.attempt` (from 1). A wait of 5s or more holds no
    Lambda, except in a `foreach`, a `fork`, an `error:` chain, a batch or an HTTP request, where it must fit
    in the run. When it gives up, the failure is final: nothing around it tries again.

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
        growth = {"exponential": 2 ** (attempts - 1), "linear": attempts, "fixed": 1}[backoff]
        seconds: float = min(initial_delay * growth, max_delay)
        return max(seconds * (1 - urandom(1)[0] / 512) if jitter else seconds, error.retry_after or 0)

    def is_worth_retrying(error: FlowError, message: Message) -> bool:
        if isinstance(error, Cancelled) or error.attempts:
            return False
        if when is None and error.kind != INTERMITTENT:
            return False
        failed = message.copy()
        expose(error, place.name, failed)
        return when is None or when(failed)

    def schedule(note: dict[str, Any], error: FlowError, message: Message) -> bool:
        """Note when the next attempt is due, if there is to be one."""
        if not is_worth_retrying(error, message):
            if error.is_final:
                error.attempts = error.attempts or note["attempts"] * (note["attempts"] > 1)
            return False
        note["until"] = host.clock.time() + delay_after(note["attempts"], error)
        too_late = max_elapsed is not None and note["until"] - note["since"] > max_elapsed
        if too_late or note["attempts"] >= max_attempts:
            _give_up(error, note["attempts"])
        return not error.attempts

    def run(message: Message) -> Halt:
        notes, key, entry = notes_of(message), note_key(message, place), message.copy()
        note = notes.setdefault(key, {"attempts": 0, "since": host.clock.time(), "until": 0})
        if note["attempts"] >= max_attempts:
            del notes[key]
            raise _give_up(FlowError("the run ran out of time", kind=INTERMITTENT), note["attempts"])
        halt = wait(message, note["until"])
        while not halt:
            # Counted first, in case the run's time ends during it.
            note["attempts"] += 1
            message.take_body(entry)
            message.vars = {**entry.vars, "attempt": note["attempts"]}
            started = host.clock.time()
            try:
                # Every attempt has the same index, so that it repeats the ids of its sends.
                halt = process(message, "attempt")
            except FlowError as error:
                if not schedule(note, error, message):
                    del notes[key]
                    raise
                halt = _wait_after(error, message, note, host.clock.time() - started)
                continue
            if halt in (DEFERRED, PARKED):
                note["attempts"] -= 1
                break
            del notes[key]
            message.vars.pop("attempt", None)
            if "attempt" in entry.vars:
                message.vars["attempt"] = entry.vars["attempt"]
            break
        return halt

    return run


def _wait_after(error: FlowError, message: Message, note: dict[str, Any], took: float) -> Halt:
    try:
        return wait(message, note["until"], took * 1.25)
    except CannotWait as refusal:
        error.text = f"{error.text} (not retried: {refusal.text})"
        error.retry_after = refusal.retry_after
    except FlowError as refusal:
        if not refusal.attempts:
            raise
        error.text = f"{error.text} ({refusal.text})"
        _give_up(error, note["attempts"])
    raise error


def _give_up(error: FlowError, attempts: int) -> FlowError:
    error.attempts = attempts
    return error.within(f"gave up after {attempts} attempt{'s' * (attempts > 1)}")
