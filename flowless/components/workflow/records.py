"""A run's record, by which it is found, woken and cancelled. It has one from its first wait or failure.

run#<shard>   <hash of the correlation id, or else the event id>#<event id>#<hash of the flow>

flow, id, correlation
state           waiting, running, retrying, compensating or failed
stops           how often the message has been stored. An earlier copy of it cannot change the record
at, block       the key and the label of the block at which it stands
steps           the names of its finished steps, as JSON
wait, until     which wait it is in, and when that ends
signal, key     what that wait is for
message, leaves the continuation, until it has been sent on under that id
error           why it is tried again, or has failed
cancel          it is to be cancelled
"""

from __future__ import annotations

from flowless.plugin.limits import WAITING
from flowless.plugin.state import digest

TYPE_CHECKING = False
if TYPE_CHECKING:
    from flowless.plugin import Run
    from flowless.plugin.state import Key

RUNS = "run#"
OBJECTS = f"{WAITING}runs/"
SHARDS = [f"{RUNS}{digit:x}" for digit in range(16)]
"""One partition would take only 1,000 writes a second."""
WAKE = "wake"
"""The kind of the task that sends a waiting run on. Its data is the `run`'s sort key, and the `wait`."""


def prefix_of(correlation_id: str) -> str:
    return f"{digest(correlation_id)[:12]}#"


def record_key(flow: str, event_id: str, correlation_id: str) -> Key:
    return key_at(f"{prefix_of(correlation_id or event_id)}{event_id}#{digest(flow)[:8]}")


def key_at(sort_key: str) -> Key:
    return RUNS + sort_key[0], sort_key


def key_for(run: Run) -> Key:
    return record_key(
        run.invocation.host.flow.name, run.context.arrived_as or run.event_id, run.correlation_id
    )
