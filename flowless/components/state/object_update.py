from __future__ import annotations

from flowless.components.state.updates import Updater
from flowless.plugin import Duration, Expr, Host, Message, Place, Setting, Site, Step, TextExpr, block
from flowless.plugin.state import LONGEST_TTL, space_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Annotated


def plan(site: Site, *, volatile: bool) -> None:
    site.use_store(space_of(volatile), "update")
    site.needs.queues.records_more = True


@block("object-update", plan=plan)
def object_update(
    host: Host,
    place: Place,
    key: TextExpr,
    value: Annotated[Expr, Setting(extra=("current",))],
    as_: str = "",
    volatile: Annotated[bool, Setting(fixed=True)] = False,
    ttl: Annotated[Duration | None, Setting(least=0, most=LONGEST_TTL)] = None,
) -> Step:
    """Change a value in the object store atomically, so that no simultaneous update is lost.

    The body is unchanged. A retry or a redrive does not make the update again.

    key: Any text.
    value: The new value. It sees the present one as `current`, which is null if there is none.
    as: A variable that gets the new value.
    volatile: As for `object-write`.
    ttl: As for `object-write`. Each update starts it anew.
    """
    updater = Updater(host, place, space_of(volatile), ttl or 0, keeps_result=bool(as_))

    def run(message: Message) -> None:
        result = updater.update(message, key(message), lambda current: value(message, current))
        if as_:
            message.vars[as_] = result

    return run
