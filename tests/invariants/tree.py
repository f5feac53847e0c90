"""A generated case, as plain data: a tree of blocks that holds an edit, and what happens to the service.

Every message has `vars.m`, which names it (`m1`, or `m1/0` for an element of a split), and `vars.n`, to which
blocks add. A loop's element or page is `vars.i1`, `vars.i2` or `vars.i3`, by the loop's depth.

| Kind | Is written as |
|---|---|
| mark | a `log` of its label and the message |
| body, note | `set-payload`; `set-variable` of `vars.n` |
| send | `queue-dispatch`, `publish-event` or a one-way `flow-ref`, by its `to` |
| fail | a planned failure. Error chains and most retries take only these, and pass any other error on |
| flaky | a planned failure in the first attempts of the nearest `retry` |
| outage | a failure that ends with time |
| call | a `flow-ref`, with the called flow as its chain |
| signalled | a dispatch to a flow that sends a `signal`, and the `wait-for` that takes it |
| step | a `step`. In a saga it logs what it did, and has a `compensate` chain that logs what it undid |
| split | a `split`, its chain, and by its `join` an `aggregate` |
| batch | an `aggregate` across messages, and a `split` that takes the group apart again |

The other kinds are the blocks of the same name.
"""

from dataclasses import dataclass, field
from datetime import UTC, datetime

BEFORE, AFTER = "before", "after"
"""The two versions of a service that is edited."""
START = datetime(2100, 1, 1, tzinfo=UTC).timestamp()
"""The time at which every case starts."""
HOUR, DAY = 3600, 86400
REMEMBERED = 14 * DAY
"""For how long the manual says that a queue knows a completed message."""
OUTAGES = {"intermittent": 20, "logical": DAY}
"""The seconds for which each kind lasts."""
CONSUMERS = {"queue": ["sink"], "event": ["reader1", "reader2"], "call": ["aside"]}
LOOP_VARIABLES = ("i1", "i2", "i3")
WAITS = {"retry", "throttle", "barrier", "paginate", "split", "batch", "delay", "signalled", "step"}


@dataclass
class Block:
    kind: str
    label: int
    options: dict = field(default_factory=dict)
    chains: dict = field(default_factory=dict)
    name: str = ""
    only: str = ""
    """The one version that has it, if the edit inserts or removes it."""
    new_name: str = ""
    wrapper: str = ""
    """The kind of block that the edit puts around it."""
    swaps: bool = False
    """The edit makes it change places with the next block."""
    scope: object = field(default=None, repr=False)
    """What the generator allowed in its place."""

    def holds(self, kinds):
        return any(block.kind in kinds for block in walk([self]))


@dataclass
class Case:
    source: str
    messages: list
    calm: bool
    """Only waits and repeated deliveries happen, so no block may run twice."""
    process: list = field(default_factory=list)
    error: list = field(default_factory=list)
    max_receives: int = 5
    fifo_sink: bool = False
    is_saga: bool = False
    """Its steps are compensated. A redrive then repeats other blocks, so it is judged by its steps alone."""
    concurrency: int = 0
    """That of its `queue`, `events` or `file` source. With 0 it is not stated."""
    large: bool = False
    """The messages have a variable that is too large to store in the table."""
    fault_rate: float = 0
    repeat_rate: float = 0
    overlap_rate: float = 0
    """How often another delivery runs between two of a function's calls to AWS."""
    gate_opens: int = 0
    """The seconds after which the flow that barriers await gets its messages."""
    redrives_at_once: bool = False
    redrive_after: int = 1
    """Days."""
    edits: list = field(default_factory=list)
    """What the edit does, in words."""
    renames_flow: bool = False
    edit_after: int = 0
    """Deliveries to the flow. With fewer, the edit comes before the first redrive."""
    may_strand: bool = False
    """The edit changes a waiting block or what is around it, so its messages may become dead letters."""
    may_be_stopped: bool = False
    """The edit adds, moves or changes a block that keeps state. The data guards must let any other through."""
    seed: int = 0
    luck: int = 0
    """Seeds the order of deliveries and the faults."""

    def blocks(self):
        return list(walk(self.process + self.error))

    @property
    def has_second_tick(self):
        """It finds the first tick's pages under way or failed, so between them they do one tick's work."""
        is_paging = self.process[0].options.get("for_two_ticks")
        return self.source == "cron" and is_paging and not (self.fault_rate or self.overlap_rate)

    def has(self, *kinds):
        return any(block.kind in kinds for block in self.blocks())


def walk(chain):
    for block in chain:
        yield block
        for inner in block.chains.values():
            yield from walk(inner)
