from __future__ import annotations

from flowless.plugin import Host, Message, Setting, Site, Step, TextExpr, block
from flowless.plugin.state import Store, space_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Annotated


def plan(site: Site, *, volatile: bool) -> None:
    site.use_store(space_of(volatile), "delete")


@block("object-delete", plan=plan)
def object_delete(host: Host, key: TextExpr, volatile: Annotated[bool, Setting(fixed=True)] = False) -> Step:
    """Remove a value from the object store, if it is there.

    key: Any text.
    volatile: As for `object-write`.
    """
    store = Store(host, space_of(volatile))

    def run(message: Message) -> None:
        store.delete(key(message))

    return run
