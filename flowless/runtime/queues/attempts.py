"""Takes one delivery to its end: completed, dead-lettered, or due for another attempt.

A message is acknowledged only after its completion, its reply or its dead letter is safe elsewhere.
"""

from __future__ import annotations

from importlib import import_module
from os import urandom

from flowless.runtime.endings import DEAD_LETTERED, caller_waits, unheard_rejection
from flowless.runtime.engine import DEFERRED
from flowless.runtime.errors import INTERMITTENT, LOGICAL, FlowError
from flowless.runtime.queues.envelope import event_id_of
from flowless.runtime.queues.inbox import Claim, InboxClaim
from flowless.runtime.queues.limits import LONGEST_WAIT

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import TypeAlias

    from flowless.runtime.queues.delivery import Delivery
    from flowless.runtime.queues.holds import Hold
    from flowless.runtime.run import Run

    Handler: TypeAlias = Callable[[Delivery], Run | None]
    """Gives the run that it made, if any. It may also fail, with FlowError."""

_FIRST_DELAY, _GROWTH, _LONGEST_DELAY = 2, 4, 900


def backoff(attempt: int) -> float:
    """About 2, 8, 32, 128 and 512 seconds, then 15 minutes, with up to a quarter added at random."""
    seconds: float = min(_FIRST_DELAY * _GROWTH ** min(attempt - 1, 10), _LONGEST_DELAY)
    return seconds * (1 + urandom(1)[0] / 1024)


def attempt(delivery: Delivery, handler: Handler, *, hurried: bool) -> float | None:
    """Gives the seconds until the next delivery, or None to acknowledge.

    A `hurried` run has less time than it would at the head of a batch, so its timeout is not held against it.
    """
    this = Attempt(delivery, hurried)
    if this.begin():
        this.run(handler)
    return this.wait


class Attempt:
    """Whatever goes wrong in a step, `wait` then has the message delivered again."""

    def __init__(self, delivery: Delivery, hurried: bool = False) -> None:
        self.delivery = delivery
        self.wait: float | None = None
        """The seconds until the next delivery, or None to acknowledge."""
        self._hurried = hurried
        self._claim = InboxClaim(delivery) if delivery.queue["inbox"] else Claim(delivery)
        self._hold: Hold | None = None

    def begin(self) -> bool:
        """Claim the message, and say whether it is to run."""
        try:
            return self._begin()
        except Exception as error:
            self._try_later(error)
            return False

    def run(self, handler: Handler) -> None:
        try:
            if self._hold:
                self._hold.check()
            run = handler(self.delivery)
        except FlowError as refusal:
            self.refuse(refusal)
        except Exception as error:
            self._try_later(error)
        else:
            self.end(run, run.error if run else None)

    def refuse(self, error: FlowError) -> None:
        report(self.delivery, "the message could not be run", error)
        self.end(None, error)

    def end(self, run: Run | None, error: FlowError | None) -> None:
        try:
            self.wait = self._end(run, error)
        except Exception as fault:
            self._try_later(fault)

    def _begin(self) -> bool:
        delivery, claim, queue = self.delivery, self._claim, self.delivery.queue
        claim.take()
        if not claim.attempt:
            self.wait = min(claim.busy_for, backoff(delivery.receives)) or None
            return False
        delivery.sys["attempt"] = claim.attempt
        # By name, so that only the bundles of flows that use them hold these.
        if "defers" in queue:
            delivery.deferral = import_module("flowless.runtime.queues.deferral").Deferral(
                delivery, claim.kept
            )
        if "holds" in queue:
            self._hold = import_module("flowless.runtime.queues.holds").Hold(delivery)
        if delivery.deferral and delivery.deferral.is_early:
            claim.release(counted=False)
            self.wait = delivery.deferral.seconds_left
            return False
        if claim.counts_crashes and claim.attempt > queue["maxReceives"]:
            text = "the last attempt did not end: the function crashed, or ran out of memory or time"
            self._dead_letter(FlowError(text, kind=INTERMITTENT), queue["maxReceives"])
            return False
        return True

    def _end(self, run: Run | None, error: FlowError | None) -> float | None:
        delivery, claim, deferral = self.delivery, self._claim, self.delivery.deferral
        if deferral and run and run.outcome == DEFERRED:
            claim.release(counted=False, keep=deferral.checkpoint())
            return deferral.seconds_left
        if run and not error:
            error = unheard_rejection(run.outcome, run)
        if error is None:
            _reply(delivery, run, None)
        elif self._hurried and run and run.outcome == "timeout":
            self._release(counted=False)
            return 0
        elif error.kind == LOGICAL and caller_waits(delivery.invocation.host, delivery.sys):
            _reply(delivery, run, error)
        elif (wait := self._next_wait(error)) is None:
            self._dead_letter(error, error.attempts or claim.attempt, run)
            return None
        else:
            self._release(counted=True)
            return wait
        if self._hold:
            self._hold.leave()
        _record(delivery, claim.complete)
        return None

    def _next_wait(self, error: FlowError) -> float | None:
        """The seconds until another attempt, if there is to be one."""
        delivery, attempt = self.delivery, self._claim.attempt
        if error.is_final or attempt >= delivery.queue["maxReceives"]:
            return None
        wait = max(backoff(attempt), error.retry_after or 0)
        due = delivery.invocation.host.clock.time() + min(wait, LONGEST_WAIT)
        return wait if delivery.lasts_until(due) else None

    def _release(self, *, counted: bool) -> None:
        deferral = self.delivery.deferral
        keep = deferral.progress() if deferral else ""
        _record(self.delivery, lambda: self._claim.release(counted=counted, keep=keep))

    def _try_later(self, error: Exception) -> None:
        delivery = self.delivery
        report(delivery, "the message will be delivered again", error)
        if self._claim.attempt:
            _record(delivery, lambda: self._claim.release(counted=False))
        self.wait = max(
            backoff(delivery.receives), delivery.deferral.seconds_left if delivery.deferral else 0
        )

    def _dead_letter(self, error: FlowError, attempts: int, run: Run | None = None) -> None:
        from flowless.runtime.queues.dead_letters import send_dead_letter

        delivery = self.delivery
        send_dead_letter(delivery, error, attempts, self._hold.join() if self._hold else None)
        report(delivery, DEAD_LETTERED, error, run)
        _record(delivery, self._claim.bury)
        _record(delivery, lambda: _reply(delivery, None, error, settled=False))


def _reply(delivery: Delivery, run: Run | None, error: FlowError | None, settled: bool = True) -> None:
    # On a routing slip, the flow that it ends in replies.
    if "reply" not in delivery.sys or (run and "forwarded" in run.sys):
        return

    from flowless.runtime.queues import replies

    host = delivery.invocation.host
    if error:
        replies.refuse(host, delivery.sys, error, settled=settled)
    elif run:
        replies.answer(host, delivery.sys, run.message)


def _record(delivery: Delivery, write: Callable[[], None]) -> None:
    """For writes whose failure must not change what happens to the message. A claim runs out by itself."""
    try:
        write()
    except Exception as error:
        report(delivery, "the message's outcome could not be recorded", error)


def report(delivery: Delivery, text: str, error: Exception, run: Run | None = None) -> None:
    fields = {
        "event_id": event_id_of(delivery.id, delivery.sys),
        "error": str(error) if isinstance(error, FlowError) else repr(error),
        "queue": delivery.queue["name"],
        "function_request_id": delivery.invocation.request_id,
    }
    if run:
        fields["pid"] = run.pid
    if delivery.correlation_id:
        fields["correlation_id"] = delivery.correlation_id
    delivery.invocation.host.logger.write("error", text, fields=fields)
