from __future__ import annotations

from flowless.plugin import Duration, Expr, Host, Message, Setting, Step, TextExpr, block
from flowless.plugin.state import LONGEST_TTL, Store, space_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Annotated


@block("object-write", plan="flowless.components.state.plan:plan_write")
def object_write(
    host: Host,
    key: TextExpr,
    value: Expr | None = None,
    volatile: Annotated[bool, Setting(fixed=True)] = False,
    ttl: Annotated[Duration | None, Setting(least=0, most=LONGEST_TTL)] = None,
) -> Step:
    """Keep a value in the object store until it is replaced, is deleted or expires. The last writer wins.

    key: Any text.
    value: By default, the body.
    volatile: Use a second, separate space of keys. It is as durable as the first.
    ttl: How long the value lasts from this write. By default, or with `"0"`, it does not expire.
    """
    store = Store(host, space_of(volatile))

    def run(message: Message) -> None:
        store.write(key(message), value(message) if value else message.body, ttl or 0)

    return run
