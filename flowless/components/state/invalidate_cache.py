from __future__ import annotations

from flowless.plugin import Host, Message, Site, Step, TextExpr, block
from flowless.plugin.state import CACHE, Store


def plan(site: Site) -> None:
    site.needs.state.use_store(CACHE, "delete")
    site.count_calls("dynamodb:DeleteItem")


@block("invalidate-cache", plan=plan, state="flowless.components.state.stored:CacheState")
def invalidate_cache(host: Host, key: TextExpr) -> Step:
    """Evict what a `cache-scope` keeps under a key, if anything.

    If the cache cannot be reached, the block fails.

    key: The entry's key, in whichever flow it was cached.
    """
    store = Store(host, CACHE)

    def run(message: Message) -> None:
        store.delete(key(message))

    return run
