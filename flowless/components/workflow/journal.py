"""What a message's finished steps and waits have left in `run.journal`.

done       by the id of each block that must not run again: what it changed, and for a step with a
           `compensate` chain its `name`, `key`, `path`, `generation`, and `order` of finishing
<that id>  the message as that block left it
steps      how often each step has finished, by its name
start      the message as it entered the top-level block of the first step that can be compensated
rewind     that block's `key`, the `counts` of the sends before it, and the ids of the blocks to `renew`
open       for each block that is running around steps, how many could be compensated as it began
undo       while the steps are compensated: see `compensation`
"""

from __future__ import annotations

from flowless.plugin import FlowError
from flowless.plugin.state import blobs, digest
from flowless.plugin.waiting import GENERATION

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any

    from flowless.plugin import Message, Place

    Json = dict[str, Any]

OF_STEP, OF_BLOCK = f"{GENERATION} of step ", f"{GENERATION} of block "
MOST_ENTRIES = 1000
"""Each checkpoint holds them all."""
_OWN_VARIABLES = ("attempt", "idempotencyKey")


class Visit:
    """One pass of a message through a block. Every attempt at that pass has the same id."""

    def __init__(self, message: Message, place: Place) -> None:
        self._message = message
        self.journal = message.run.journal
        self.path = tuple(part for part in message.path if not str(part).startswith(OF_BLOCK))
        """That of the message, without the generations of the blocks around it that are not steps."""
        parts: list[object] = []
        for part in self.path:
            # So that a `retry` can be put around a block which has failed.
            parts = parts[:-1] if part == "attempt" else [*parts, part]
        self.id = digest(place.key, parts)[:12]
        self.generation = message.run.progress.generations.get(self.id, 0)

    @property
    def is_done(self) -> bool:
        return self.id in self.journal.get("done", ())

    @property
    def may_come_again(self) -> bool:
        """Inside a `retry`, or when a redrive goes back to the first step that was compensated."""
        return "attempt" in self.path or "start" in self.journal

    def check_room(self) -> None:
        if len(self.journal.get("done", ())) >= MOST_ENTRIES:
            raise FlowError(f"a message can remember {MOST_ENTRIES:,} steps and waits; use split for more")

    def changes_since(self, entry: Message) -> Json:
        message, old = self._message, entry.vars
        names = {*old, *message.vars}.difference(_OWN_VARIABLES)
        changed = sorted(
            name for name in names if _differs(old.get(name, self), message.vars.get(name, self))
        )
        is_new = _differs(entry.body, message.body) or message.raw != entry.raw
        return {name: value for name, value in (("vars", changed), ("body", is_new)) if value}

    def record(self, changes: Json) -> None:
        self.journal.setdefault("done", {})[self.id] = changes
        if changes:
            self.journal[self.id] = self._message.copy()

    def replay(self) -> None:
        """Change the message as the block did."""
        message, changes, left = self._message, self.journal["done"][self.id], self.journal.get(self.id)
        if left is None:
            return
        if "body" in changes:
            message.take_body(left)
        for name in changes.get("vars", ()):
            if name in left.vars:
                message.vars[name] = left.vars[name]
            else:
                message.vars.pop(name, None)

    def enter(self) -> None:
        """For a block that can hold steps."""
        self.journal.setdefault("open", {}).setdefault(self.id, len(compensable(self.journal)))

    def leave(self) -> bool:
        """Whether a step that can be compensated has finished inside it."""
        before = self.journal.get("open", {}).pop(self.id, 0)
        if not self.journal.get("open"):
            self.journal.pop("open", None)
        return bool(len(compensable(self.journal)) > before)


def _differs(old: Any, new: Any) -> bool:
    """A block that stores the message, as `paginate` does, brings back equal values that are new objects."""
    return old is not new and (type(old) is not type(new) or old != new)


def compensable(journal: Json) -> dict[str, Json]:
    return {id: entry for id, entry in journal.get("done", {}).items() if "key" in entry}


def step_names(journal: Json, generations: Mapping[str, int] | None = None) -> str | None:
    """As JSON: each name, how often it has finished, and how many of those have been compensated."""
    undone = [
        entry["name"]
        for id, entry in compensable(journal).items()
        if (generations or {}).get(id, 0) > entry["generation"]
    ]
    steps = [[name, count, undone.count(name)] for name, count in journal.get("steps", ())]
    return blobs.write_json(steps) if steps else None


def count_step(journal: Json, name: str, change: int) -> None:
    """Pairs, since stored JSON need not keep a map's order."""
    counts = dict(journal.get("steps", ()))
    counts[name] = counts.get(name, 0) + change
    journal["steps"] = [[each, count] for each, count in counts.items() if count]
