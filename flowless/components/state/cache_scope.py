from __future__ import annotations

from flowless.plugin import Chain, Duration, Halt, Host, Message, Place, Site, Step, TextExpr, block
from flowless.plugin.state import CACHE, MISSING, Store
from flowless.plugin.waiting import numbered_apart

_MINUTE = Duration(60)


def plan(site: Site) -> None:
    site.needs.state.use_store(CACHE, "read", "write")
    site.count_calls("dynamodb:GetItem")
    site.count_calls("dynamodb:UpdateItem")


@block("cache-scope", plan=plan)
def cache_scope(host: Host, place: Place, key: TextExpr, body: Chain, ttl: Duration = _MINUTE) -> Step:
    """Run a sub-flow only if its resulting body is not in the cache, which the service's flows share.

    A hit restores the body and no variables. A sub-flow that fails, drops or stops is not cached.
    If the cache cannot be reached, the sub-flow runs and a warning is logged.

    ```yaml
    - type: cache-scope
      key: '"rate:" + body.currency'
      ttl: 10m
      body: [{type: rest, connector: bank, path: /rates, query: {currency: body.currency}}]
    ```

    key: Any text. If the body belongs to one user, put that user in the key.
    body: The sub-flow.
    ttl: How long an entry lasts. `"0"` keeps it until `invalidate-cache` evicts it. An entry of over 350 KB
        lasts 30 days at most.
    """
    store = Store(host, CACHE)

    def warn(what: str, error: Exception, message: Message) -> None:
        host.logger.write("warn", what, f"{place.flow}:{place.node}", message, {"error": str(error)})

    def run(message: Message) -> Halt:
        state = message.run.state(message, place)
        is_resumed = bool(state)
        name = state["key"] = state["key"] if is_resumed else key(message)
        try:
            entry = MISSING if is_resumed else store.read(name)
        except Exception as error:
            warn("cache not read", error, message)
            entry = MISSING
        if entry is not MISSING:
            message.body, message.raw = entry["body"], entry["raw"]
            return None
        with numbered_apart(message, state, place):
            if halt := body(message):
                return halt
        try:
            store.write(name, {"body": message.body, "raw": message.raw}, ttl)
        except Exception as error:
            warn("cache not written", error, message)
        return None

    return run
