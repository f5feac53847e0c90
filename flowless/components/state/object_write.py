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

    The object store is shared by the service's flows. A value is any JSON, and its numbers come back exactly.
    To change a value that other runs may be changing too, use `object-update`. `validate` warns when this
    block stores something that was computed from an `object-read` of the same key, unless the flow's runs
    take turns.

    ```yaml
    - {type: object-write, key: '"name:" + body.user', value: body.name, ttl: 24h}
    - {type: object-read, key: '"name:" + body.user', as: name, default: '"stranger"'}
    ```

    A value of up to 350 KB takes one call to DynamoDB. A larger one is kept in S3.

    key: Any text, of any length.
    value: By default, the body.
    volatile: Use a second, separate space of keys. It is as durable as the first.
    ttl: How long the value lasts from this write. By default, or with `"0"`, it does not expire. An expired
        value reads as missing at once, and AWS deletes it later. For a value in S3, that is after the next
        power of two in days: 4 days for a `ttl` of 72 hours.
    """
    store = Store(host, space_of(volatile))

    def run(message: Message) -> None:
        store.write(key(message), value(message) if value else message.body, ttl or 0)

    return run
