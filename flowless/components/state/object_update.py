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

    ```yaml
    - {type: object-update, key: body.page, value: "(current == null ? 0 : current) + 1", as: hits}
    ```

    The body is unchanged. If another run changes the key first, the block waits a moment and computes the
    value again. If the run's time ends before its turn comes, the failure is intermittent and nothing was
    changed.

    An update [takes effect once](guarantees.md#state). When the message is retried or redriven, the value is
    left alone, and `as` gets what it got the first time. Each pass of a loop is another update. A pass is
    known by its number, so a loop's list must be the same when the message is retried.

    An update takes two reads and a transaction of two items.

    key: Any text.
    value: The new value. It sees the present one as `current`, which is null if there is none.
    as: A variable that gets the new value. A copy of that value is kept for 29 days, for retries, even if the
        value itself expires or is deleted.
    volatile: As for `object-write`.
    ttl: As for `object-write`. Each update starts it anew.
    """
    updater = Updater(host, place, space_of(volatile), ttl or 0, keeps_result=bool(as_))

    def run(message: Message) -> None:
        result = updater.update(message, key(message), lambda current: value(message, current))
        if as_:
            message.vars[as_] = result

    return run
