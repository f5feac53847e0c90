"""Takes one delivery to its end: completed, dead-lettered, or due for another attempt.

A message is acknowledged only after its completion, its reply or its dead letter is safe elsewhere.
"""

from __future__ import annotations

from importlib import import_module
from os import urandom

from flowless.runtime.engine import DEFERRED
from flowless.runtime.errors import INTERMITTENT, LOGICAL, FlowError
from flowless.runtime.queues.inbox import Claim, InboxClaim

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import TypeAlias

    from flowless.runtime.queues.delivery import Delivery
    from flowless.runtime.run import Run

    Handler: TypeAlias = Callable[[Delivery], Run | None]
    """Gives the run that it made, if any. It may also fail, with FlowError."""

_FIRST_DELAY, _GROWTH, _LONGEST_DELAY = 2, 4, 900
_REPLY_TIME = 1
"""Seconds in which a reply is sure to be written and seen."""


def backoff(attempt: int) -> float:
    """About 2, 8, 32, 128 and 512 seconds, then 15 minutes, with up to a quarter added at random."""
    seconds: float = min(_FIRST_DELAY * _GROWTH ** min(attempt - 1, 10), _LONGEST_DELAY)
    return seconds * (1 + urandom(1)[0] / 1024)


def attempt(delivery: Delivery, handler: Handler, *, hurried: bool) -> float | None:
    """Gives the seconds until the next delivery, or None to acknowledge.

    A `hurried` run has less time than it would at the head of a batch, so its timeout is not held against it.
    """
    claim = InboxClaim(delivery) if delivery.queue["inbox"] else Claim(delivery)
    try:
        claim.take()
        if not claim.attempt:
            return min(claim.busy_for, backoff(delivery.receives)) or None
        delivery.sys["attempt"] = claim.attempt
        if "defers" in delivery.queue:
            # By name, so that only the bundles of flows that wait hold it.
            deferral = import_module("flowless.runtime.queues.deferral").Deferral(delivery, claim.kept)
            delivery.deferral = deferral
            if deferral.is_early:
                claim.release(counted=False)
                return float(deferral.seconds_left)
        return _run(delivery, claim, handler, hurried)
    except Exception as error:
        report(delivery, "the message will be delivered again", error)
        if claim.attempt:
            _record(delivery, lambda: claim.release(counted=False))
        return max(backoff(delivery.receives), delivery.deferral.seconds_left if delivery.deferral else 0)


def _run(delivery: Delivery, claim: Claim, handler: Handler, hurried: bool) -> float | None:
    limit = delivery.queue["maxReceives"]
    if claim.counts_crashes and claim.attempt > limit:
        text = "the last attempt did not end: the function crashed, or ran out of memory or time"
        _dead_letter(delivery, claim, FlowError(text, kind=INTERMITTENT), limit)
        return None
    try:
        run = handler(delivery)
        error = run.error if run else None
    except FlowError as refusal:
        run, error = None, refusal
        report(delivery, "the message could not be run", error)

    deferral = delivery.deferral
    if deferral and run and run.outcome == DEFERRED:
        claim.release(counted=False, keep=deferral.checkpoint())
        return deferral.seconds_left
    if error is None:
        _reply(delivery, run, None)
    elif hurried and run and run.outcome == "timeout":
        _record(delivery, lambda: claim.release(counted=False, keep=deferral.progress() if deferral else ""))
        return 0
    elif error.kind == LOGICAL and _caller_waits(delivery):
        _reply(delivery, run, error)
    elif error.is_final or claim.attempt >= limit:
        _dead_letter(delivery, claim, error, error.attempts or claim.attempt)
        return None
    else:
        _record(delivery, lambda: claim.release(keep=deferral.progress() if deferral else ""))
        return max(backoff(claim.attempt), error.retry_after or 0)
    _record(delivery, claim.complete)
    return None


def _caller_waits(delivery: Delivery) -> bool:
    """A failure that its caller might not hear of is kept as a dead letter."""
    reply = delivery.sys.get("reply")
    return reply is not None and delivery.invocation.host.clock.time() + _REPLY_TIME < reply["until"]


def _reply(delivery: Delivery, run: Run | None, error: FlowError | None, settled: bool = True) -> None:
    if "reply" not in delivery.sys:
        return

    from flowless.runtime.queues import replies

    host = delivery.invocation.host
    if error:
        replies.refuse(host, delivery.sys, error, settled=settled)
    elif run:
        replies.answer(host, delivery.sys, run.message)


def _dead_letter(delivery: Delivery, claim: Claim, error: FlowError, attempts: int) -> None:
    from flowless.runtime.queues.dead_letters import send_dead_letter

    send_dead_letter(delivery, error, attempts)
    report(delivery, "the message was dead-lettered", error)
    _record(delivery, claim.bury)
    _record(delivery, lambda: _reply(delivery, None, error, settled=False))


def _record(delivery: Delivery, write: Callable[[], None]) -> None:
    """For writes whose failure must not change what happens to the message. A claim runs out by itself."""
    try:
        write()
    except Exception as error:
        report(delivery, "the message's outcome could not be recorded", error)


def report(delivery: Delivery, text: str, error: Exception) -> None:
    fields = {
        "event_id": delivery.id,
        "error": str(error) if isinstance(error, FlowError) else repr(error),
        "queue": delivery.queue["name"],
        "function_request_id": delivery.invocation.request_id,
    }
    if delivery.correlation_id:
        fields["correlation_id"] = delivery.correlation_id
    delivery.invocation.host.logger.write("error", text, fields=fields)
