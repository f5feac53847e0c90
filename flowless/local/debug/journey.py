"""Describes how a message passed through queues and topics."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from flowless.compiler.env_config import redactor_of
from flowless.compiler.needs.queues import CHANNELS
from flowless.language.problems import counted
from flowless.local.endings import ending_of
from flowless.local.routing import queues_in
from flowless.local.service import Result
from flowless.local.world import World
from flowless.runtime.direct import outcome_of

if TYPE_CHECKING:
    from flowless.runtime.queues.redrive import DeadLetter

_MOST_RUNS = 40


def journey_lines(result: Result, world: World, letters: Sequence[DeadLetter]) -> Iterator[str]:
    """Nothing for a flow that sent nothing."""
    for later in result.runs[:_MOST_RUNS]:
        yield _run_line(later)
    rest = Counter(
        (later.flow, ending_of(later.run).partition(" from")[0]) for later in result.runs[_MOST_RUNS:]
    )
    yield from (f"and {count:,} more to {flow}: {status}" for (flow, status), count in rest.items())
    for letter in letters[:_MOST_RUNS]:
        tries = f" after {counted(letter.attempts, 'attempt')}" if letter.attempts else ""
        yield f"dead letter in {letter.subject}{tries}: {letter.error}"
    if len(letters) > _MOST_RUNS:
        yield f"and {counted(len(letters) - _MOST_RUNS, 'more dead letter')}"
    # Last, since it may be the cause of all the rest.
    consumed = {queue.subject for queue in queues_in(world.services)}
    # A bus or a topic outside the service may well have all its subscribers elsewhere.
    functions = (function for service in world.services for function in service.functions.values())
    outside = {name for function in functions for name in function.needs.queues.outside_subjects}
    unheard = (sent for sent in world.sent if not sent.is_call)
    held = Counter(
        (sent.flow, sent.subject) for sent in unheard if not world.deliver or sent.subject not in consumed
    )
    why = "its consumer is not running here (see --with)" if world.deliver else "not delivered"
    for (flow, subject), count in held.items():
        yield f"{flow} -> {subject}: {count:,} sent" + (
            "" if world.deliver and subject in outside else f", {why}"
        )


def journey_json(result: Result, letters: Sequence[DeadLetter]) -> dict[str, Any]:
    redact = redactor_of(result.run.invocation.host.function.service.files.env)  # type: ignore[attr-defined]
    members = {
        "runs": [
            {"flow": later.flow, "status": later.status, **outcome_of(later.run)} for later in result.runs
        ],
        "deadLetters": [letter.to_dict(redact) for letter in letters],
    }
    return {key: value for key, value in members.items() if value}


def _run_line(later: Result) -> str:
    run = later.run
    sender = (run.parent or {}).get("parentFlow", later.flow)
    queues = run.invocation.host.function.needs.queues.consumes  # type: ignore[attr-defined]
    if not (run.parent or run.is_resumed):
        sender = next((queue.key for queue in queues if queue.kind == "outside"), sender)
    way = [
        sender,
        *(f"{CHANNELS[queue.kind]} {queue.subject}" for queue in queues if queue.kind in CHANNELS),
        later.flow,
    ]
    path = f"{later.flow}, resumed" if sender == later.flow and run.is_resumed else " -> ".join(way)
    attempt = f" on attempt {number}" if (number := run.transport.attempt) > 1 else ""
    cause = f": {later.error}" if later.error else ""
    return f"{path}: {ending_of(run)}{attempt}{cause}"
