"""Messages that wait, and work that a flow sends to itself for later."""

from flowless.runtime.context import GENERATION, generation_of
from flowless.runtime.continuation import RESUME, Continuation
from flowless.runtime.engine import DEFERRED, Node
from flowless.runtime.errors import Abort
from flowless.runtime.numbering import Repeating, numbered, numbered_apart, numbering_of
from flowless.runtime.queues import spawning
from flowless.runtime.queues.own import Task, kind_of, own_queue
from flowless.runtime.queues.timers import clear_timer, set_timer
from flowless.runtime.state import version1
from flowless.runtime.waiting import CannotWait, answer_with, counter_key, state_of, wait_until

__all__ = [
    "DEFERRED",
    "GENERATION",
    "RESUME",
    "Abort",
    "CannotWait",
    "Continuation",
    "Node",
    "Repeating",
    "Task",
    "answer_with",
    "clear_timer",
    "counter_key",
    "generation_of",
    "kind_of",
    "numbered",
    "numbered_apart",
    "numbering_of",
    "own_queue",
    "set_timer",
    "spawning",
    "state_of",
    "version1",
    "wait_until",
]
