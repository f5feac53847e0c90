"""Messages that wait, and work that a flow sends to itself for later."""

from flowless.runtime.continuation import RESUME, Continuation
from flowless.runtime.numbering import Repeating, numbered, numbered_apart, numbering_of
from flowless.runtime.queues import spawning
from flowless.runtime.queues.own import Task, kind_of, own_queue
from flowless.runtime.state import version1
from flowless.runtime.waiting import CannotWait, answer_with, counter_key, state_of, wait_until

__all__ = [
    "RESUME",
    "CannotWait",
    "Continuation",
    "Repeating",
    "Task",
    "answer_with",
    "counter_key",
    "kind_of",
    "numbered",
    "numbered_apart",
    "numbering_of",
    "own_queue",
    "spawning",
    "state_of",
    "version1",
    "wait_until",
]
