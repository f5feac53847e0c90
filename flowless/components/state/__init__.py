"""What flows remember: objects, caches, and the keys that `dedupe` has seen."""

DEFINITIONS = {
    ("block", "cache-scope"): "cache_scope",
    ("block", "dedupe"): "dedupe",
    ("block", "invalidate-cache"): "invalidate_cache",
    ("block", "object-delete"): "object_delete",
    ("block", "object-read"): "object_read",
    ("block", "object-update"): "object_update",
    ("block", "object-write"): "object_write",
}
