"""Recent answers to GET requests, in the function's memory."""

from __future__ import annotations

from flowless.plugin import Lock

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from flowless.plugin import Clock
    from flowless.plugin.http import Reply, Request


class ReplyCache:
    def __init__(self, clock: Clock, ttl: float, max_entries: int) -> None:
        self._clock = clock
        self._ttl = ttl
        self._max_entries = max_entries
        self._entries: dict[object, tuple[float, Reply]] = {}
        """The least recently used comes first."""
        self._lock = Lock()

    def get(self, request: Request, fetch: Callable[[], Reply]) -> Reply:
        # Headers are part of the key, so that one caller's answer never goes to another.
        key = (request.target, request.body, *sorted(request.headers.items()))
        now = self._clock.time()
        with self._lock:
            entry = self._entries.pop(key, None)
            if entry and now < entry[0] and not entry[1].is_malformed:
                self._entries[key] = entry
                return entry[1]
        reply = fetch()
        if 200 <= reply.status < 300 and "no-store" not in reply.headers.get("cache-control", "").lower():
            with self._lock:
                self._entries[key] = (now + self._ttl, reply)
                if len(self._entries) > self._max_entries:
                    del self._entries[next(iter(self._entries))]
        return reply
