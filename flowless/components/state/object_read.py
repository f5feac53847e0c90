from __future__ import annotations

from flowless.plugin import Expr, Host, Message, Setting, Site, Step, TextExpr, block
from flowless.plugin.state import MISSING, Store, space_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Annotated


def plan(site: Site, *, volatile: bool) -> None:
    site.use_store(space_of(volatile), "read")


@block("object-read", plan=plan, effect="variables")
def object_read(
    host: Host,
    key: TextExpr,
    as_: str = "",
    default: Expr | None = None,
    exists_var: str = "",
    volatile: Annotated[bool, Setting(fixed=True)] = False,
) -> Step:
    """Read a value from the object store, which the service's flows share.

    key: Any text.
    as: The variable that gets the value. Without one, the value replaces the body.
    default: Stands in for a missing value. Without it the body becomes null, or the variable is not set.
    existsVar: A variable that gets whether there was a value.
    volatile: As for `object-write`.
    """
    store = Store(host, space_of(volatile))

    def run(message: Message) -> None:
        value = store.read(key(message))
        exists = value is not MISSING
        if not exists and default:
            value = default(message)
        if not as_:
            message.set_body(None if value is MISSING else value)
        elif value is not MISSING:
            message.vars[as_] = value
        if exists_var:
            message.vars[exists_var] = exists

    return run
