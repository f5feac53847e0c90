"""What happened in a case, as a user could see it: deliveries, log lines and dead letters."""

from dataclasses import dataclass, field

_FAILED = ("", "error", "timeout")
"""A run that crashed has no outcome."""


@dataclass(eq=False)
class Delivery:
    """One call of a function."""

    flow: str
    time: float
    """Seconds from the case's start."""
    bodies: list
    gate_is_open: bool
    follows_redrive: bool
    calls: list = field(default_factory=list)
    """The calls to AWS that it made or tried."""
    faults: list = field(default_factory=list)
    runs: list = field(default_factory=list)
    """Each run, with the log records that name it. One that names no run goes with the latest."""
    threads: list = field(default_factory=list)
    has_runs_side_by_side: bool = False

    @property
    def has_crashed(self):
        return any(fault.startswith("crash") for fault in self.faults)

    def has_settled(self, run):
        """Whether the run is sure to have ended, or to have had its wait stored."""
        return not self.faults and run.outcome not in _FAILED


@dataclass
class History:
    story: list = field(default_factory=list)
    """The deliveries, and between them in words what the operator did."""
    gate_is_open: bool = False
    """Whether the flow that barriers await has been sent messages that it accepts."""
    redriven: list = field(default_factory=list)
    redriven_late: list = field(default_factory=list)
    """Those among them that were older than 14 days."""
    dead_letters: list = field(default_factory=list)
    """Those that are left at the end."""
    edit: str = ""
    """deployed, stopped or undone."""

    @property
    def deliveries(self):
        return [step for step in self.story if isinstance(step, Delivery)]


def is_meant(letter):
    """Whether the flow was written to end a message in this way."""
    return "planned" in letter.error or "its group has closed" in letter.error


def resource_of(call):
    """The kind of item that a call is about, or the name of its queue."""
    writes = [write for each in call.params.get("TransactItems", ()) for write in each.values()]
    params = writes[0] if writes else call.params
    item = params.get("Key") or params.get("Item")
    if isinstance(item, dict):
        return item["pk"]["S"].partition("#")[0]
    return params.get("QueueUrl", "").rpartition("/")[2]


def is_shared_send(call):
    """Whether it carries the sends of several runs or passes. A flow's tasks for itself go in batches too."""
    return call.operation == "SendMessageBatch" and '"kind"' not in call.params["Entries"][0]["MessageBody"]
