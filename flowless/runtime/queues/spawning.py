"""Runs the rest of a flow, after a top-level block, once for each of some new messages."""

from __future__ import annotations

from flowless.runtime.continuation import RESUME, Continuation
from flowless.runtime.queues.own import Task

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from flowless.runtime.definitions import Place
    from flowless.runtime.message import Message

    Json = dict[str, Any]

_INHERITED = ("ids", "hops", "slip", "awaited", "trace")


def after(place: Place, id: str, message: Message, sys: Json) -> Task:
    """The continuation of a new message, whose event id is `id`."""
    task = Task(RESUME, id, message, sys=sys)
    task.more[RESUME] = Continuation.of(message, [place.key], after=True).resume
    return task


def inherited(message: Message, place: Place) -> Json:
    """The `sys` of a message that the block makes from this one."""
    carried = message.run.context.carried()
    return {
        **{name: carried[name] for name in _INHERITED if name in carried},
        "parent": message.run.as_parent(place),
    }
