from __future__ import annotations

from flowless.plugin import Expr, Host, Message, Setting, Site, Step, TextExpr, block
from flowless.runtime.state.store import Store, plan_access, space_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Annotated


def plan(site: Site) -> None:
    plan_access(site, space_of(site.settings.volatile), "write")


@block("object-write", plan=plan)
def object_write(
    host: Host,
    key: TextExpr,
    value: Expr | None = None,
    volatile: Annotated[bool, Setting(fixed=True)] = False,
) -> Step:
    """Keep a value in the object store until it is replaced or deleted. The last writer wins.

    key: Any text.
    value: By default, the body.
    volatile: Use a second, separate space of keys. It is as durable as the first.
    """
    store = Store(host, space_of(volatile))

    def run(message: Message) -> None:
        store.write(key(message), value(message) if value else message.body)

    return run
