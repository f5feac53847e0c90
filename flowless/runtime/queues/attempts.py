"""Takes one delivery to its end: completed, dead-lettered, or due for another attempt.

A message is acknowledged only after its completion, its reply or its dead letter is safe elsewhere.
"""

from __future__ import annotations

from operator import call

from flowless.runtime.backoff import exponential, jittered
from flowless.runtime.context import DEAD, DEAD_LETTERED, REFUSED, RETRIED
from flowless.runtime.errors import INTERMITTENT, FlowError
from flowless.runtime.queues.envelope import event_id_of
from flowless.runtime.queues.limits import FROM_START, LONGEST_WAIT, SHORT

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import TypeAlias

    from flowless.runtime.continuation import Continuation
    from flowless.runtime.queues.delivery import Delivery
    from flowless.runtime.queues.holds import Hold
    from flowless.runtime.run import Run

    Handler: TypeAlias = Callable[[Delivery], Run | None]
    """Gives the run that it made, if any. It may also fail, with FlowError."""

_FIRST_DELAY, _GROWTH, _LONGEST_DELAY = 2, 4, 900
_LAST_RECEIVES = 10
"""With only so many left of those that SQS allows, a waiting message is sent anew."""


def backoff(attempt: int) -> float:
    """About 2, 8, 32, 128 and 512 seconds, then 15 minutes, with up to a quarter added at random."""
    return jittered(exponential(attempt - 1, _FIRST_DELAY, _LONGEST_DELAY, _GROWTH), 1, 1.25)


def attempt(delivery: Delivery, handler: Handler) -> float | None:
    """Gives the seconds until the next delivery, or None to acknowledge."""
    this = Attempt(delivery)
    if this.begin():
        this.run(handler)
    return this.wait


class Attempt:
    """Whatever goes wrong in a step, `wait` then has the message delivered again."""

    def __init__(self, delivery: Delivery, write: Callable[[Callable[[], None]], None] = call) -> None:
        """`write` is handed the record of a completion, which must be made before the acknowledgement."""
        self._write = write
        self.delivery = delivery
        self.wait: float | None = None
        """The seconds until the next delivery, or None to acknowledge."""
        self._claim = delivery.claim
        self._hold: Hold | None = None
        self._due = 0.0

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
            self.end(run, run.failure if run else None)

    def hand_back(self) -> None:
        """For a claimed message that there is no time to run."""
        try:
            self.wait = self._put_off(None, None)
        except Exception as error:
            self._try_later(error)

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
        if not delivery.attempt:
            self.wait = min(claim.busy_for, backoff(delivery.receives)) or None
            return False
        if FROM_START in delivery.attributes:
            delivery.progress.restart = delivery.record["messageId"]
        if "holds" in queue:
            self._hold = queue["holds"](delivery)
        # SQS hides a message for 12 hours at most, and can deliver it twice.
        self._due = claim.item.get("until", 0) if claim.has_checkpoint else delivery.sys.get("due", 0)
        is_for_rival = claim.has_checkpoint and claim.item.get("flow") in queue.get("rivals", ())
        if is_for_rival or self._due - self._now() >= SHORT:
            self.wait = self._put_off(None, None)
            return False
        if claim.counts_crashes and delivery.attempt > queue["maxReceives"]:
            text = "the last attempt did not end: the function crashed, or ran out of memory or time"
            self._dead_letter(FlowError(text, kind=INTERMITTENT), queue["maxReceives"])
            return False
        return True

    def _end(self, run: Run | None, error: FlowError | None) -> float | None:
        delivery = self.delivery
        if run and run.goes_on and run.deferred:
            self._due = run.deferred.until
            return self._put_off(run, run.deferred)
        if error is None and delivery.goes_on:
            return self._put_off(run, None)
        if error:
            # The messages of a batch share a run, and each has attempts of its own.
            ending = run.ending if run and run.transport is delivery else delivery.ending_after(error, run)
            if ending == DEAD:
                self._dead_letter(error, error.attempts or delivery.attempt, run)
                return None
            if ending == RETRIED:
                return self._try_again(run, error)
            assert ending == REFUSED
        _reply(delivery, run, error if not run or run.error else None)
        if self._hold:
            self._hold.leave()
        self._write(lambda: record_end(delivery, self._finish))
        return None

    def _finish(self) -> None:
        self._claim.complete()
        if self._hold:
            self._hold.forget()

    def _try_again(self, run: Run | None, error: FlowError) -> float | None:
        delivery = self.delivery
        if delivery.is_free_retry(error, run):
            self._due = self._now() + (
                max(error.retry_after or 0, backoff(delivery.receives)) if error.is_wait else 0
            )
            return self._put_off(run, None)
        _record(delivery, lambda: self._claim.release(counted=True))
        return max(backoff(delivery.attempt), error.retry_after or 0)

    def _put_off(self, run: Run | None, continuation: Continuation | None) -> float | None:
        """Have the message come again when it is due, which uses up no attempt."""
        delivery, claim = self.delivery, self._claim
        seconds = max(self._due - self._now(), 0)
        has_receives = delivery.receives < delivery.queue.get("receives", 1000) - _LAST_RECEIVES
        # However old a stream's record is, its compensations run, since they wait for nothing.
        is_at_once = not (seconds or delivery.is_queued)
        lasts = is_at_once or delivery.lasts_until(self._now() + min(seconds, LONGEST_WAIT))
        if has_receives and lasts and not delivery.goes_on:
            claim.release(counted=False, continuation=continuation)
            return seconds

        from flowless.runtime.queues.checkpoints import renew

        delivery.progress.attempts = 0 if delivery.goes_on else delivery.attempt - 1
        claim.save(continuation)
        if "renews" in delivery.queue and renew(delivery, max(seconds, 1)):
            _record(delivery, claim.hand_over)
            return None
        text = "the message waited for as long as its source keeps it in order; a redrive goes on from here"
        self._dead_letter(FlowError(text, kind=INTERMITTENT), delivery.attempt, run)
        return None

    def _now(self) -> float:
        return self.delivery.invocation.host.clock.time()

    def _try_later(self, error: Exception) -> None:
        delivery = self.delivery
        report(delivery, "the message will be delivered again", error)
        if delivery.attempt:
            _record(delivery, lambda: self._claim.release(counted=False))
        self.wait = max(backoff(delivery.receives), self._due - self._now())

    def _dead_letter(self, error: FlowError, attempts: int, run: Run | None = None) -> None:
        from flowless.runtime.queues.dead_letters import send_dead_letter

        delivery = self.delivery
        self._claim.keep_for_dead_letter()
        send_dead_letter(delivery, error, attempts, self._hold.join() if self._hold else None)
        report(delivery, DEAD_LETTERED, error, run)
        record_end(delivery, self._claim.mark_dead)
        _record(delivery, lambda: _reply(delivery, None, error, settled=False))


def _reply(delivery: Delivery, run: Run | None, error: FlowError | None, settled: bool = True) -> None:
    # On a routing slip, the flow that it ends in replies.
    if not (address := delivery.context.reply) or (run and run.is_forwarded):
        return

    from flowless.runtime.queues import replies

    host = delivery.invocation.host
    if error:
        replies.refuse(host, address, error, settled=settled)
    elif run:
        replies.answer(host, address, run.message)


def record_end(delivery: Delivery, write: Callable[[], None]) -> None:
    delivery.unrecorded = None if _record(delivery, write) else write


def _record(delivery: Delivery, write: Callable[[], None]) -> bool:
    """For writes whose failure must not change what happens to the message. A claim runs out by itself."""
    try:
        write()
    except Exception as error:
        report(delivery, "the message's outcome could not be recorded", error)
        return False
    return True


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
