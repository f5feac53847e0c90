"""What the data guards need to know of `dedupe` keys and the cache."""

from flowless.plugin.edits import StoredState
from flowless.plugin.state import CACHE


class DedupeState(StoredState):
    lost = "the keys that it has seen"


class CacheState(StoredState):
    transient_items, transient_objects = (f"{CACHE}#",), (f"{CACHE}/",)
