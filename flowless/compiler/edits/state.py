"""What a block or a source stores, for the commands that edit, inspect and delete a running service."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from functools import cache
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, cast

from flowless.compiler.registry import built_ins
from flowless.runtime.definitions import Definition

if TYPE_CHECKING:
    from flowless.compiler.edits.outline import BlockOutline, FlowOutline, Outline
    from flowless.compiler.edits.risks import Risk
    from flowless.compiler.edits.stores import Stores
    from flowless.compiler.tree import Struct

Json = dict[str, Any]


class StoredState:
    """A definition names its subclass as `state="module:name"`.

    A deployed block may be gone from the service's files, so it is known here only by its outline.
    """

    lost = ""
    """What is lost besides messages when the block is removed, for a warning."""
    transient_items: tuple[str, ...] = ()
    transient_objects: tuple[str, ...] = ()
    """The starts of the keys that are no data of the user's, so that they stop no deploy and no destroy."""
    waits_in_queue = False
    """For a block that stores messages: whether they can also wait at it in the queue that they came from."""
    has_checkpoints = True
    """False if every message that waits at the block is in its own store."""
    uses_own_queue = False
    """For a source: whether any message that waits does so in the flow's internal queue."""
    section = ""
    """The member of `flowless status` that lists what `status` gives."""

    def facts(self, settings: Struct) -> Json:
        """The settings that its state depends on, for the outline. `storeKey` says that they give its key."""
        return {}

    def risk(
        self, old: BlockOutline, new: BlockOutline, flow: FlowOutline, successor: FlowOutline
    ) -> Risk | None:
        """What a change to its facts does to the messages that wait at it."""
        return None

    def held(self, stores: Stores, block: BlockOutline, risk: Risk | None) -> str:
        """What waits in its own store, such as "3 messages". With a risk, only what that concerns."""
        return ""

    def fate(self, is_removed: bool) -> str:
        """What becomes of those when they are stranded, if that is not what the risk says."""
        return ""

    def status(self, stores: Stores, flow: str, blocks: list[BlockOutline]) -> list[Json]:
        """For one flow's blocks of this type. Some may have been removed."""
        return []

    def summary(self, stores: Stores) -> dict[str, list[Json]]:
        """Further members of `flowless status`, about the whole service."""
        return {}

    def waiting(self, stores: Stores) -> list[Json]:
        """For the inspector: each run's `id`, `flow`, `block` and `until`, and any `signal` and `key`."""
        return []

    def act(self, action: str, values: Json, stores: Stores, outline: Outline) -> str | None:
        """Do what an operator asks of a local run, and say what happened. None if it is another's job."""
        return None

    def discard(self, stores: Stores, flow: FlowOutline, block: BlockOutline, ids: Collection[str]) -> None:
        """Let go of what it keeps for the flow's dead letters with these event ids, which are discarded."""

    def losses(self, old: Json, new: Json) -> list[tuple[str, str]]:
        """For a source: each resource whose data an update between these templates loses, and that data."""
        return []

    def outdated(self, old: Json, new: Json) -> dict[str, str]:
        """For a source: the logical ids that must be removed before that update, each with a note."""
        return {}


NO_STATE = StoredState()


def state_of(definition: Definition | None) -> StoredState:
    return _named(definition.state) if definition and definition.state else NO_STATE


@cache
def _named(name: str) -> StoredState:
    return cast(StoredState, resolve_name(name)())


def built_in_states(*kinds: str) -> Iterator[StoredState]:
    return (state_of(each) for kind in kinds for each in built_ins(kind) if each.state)
