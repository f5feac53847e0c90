"""The service's table and bucket, in which a block keeps its state."""

from flowless.runtime.backoff import attempts_within
from flowless.runtime.queues.objects import bucket_of
from flowless.runtime.state import blobs, claims
from flowless.runtime.state.blobs import read_json
from flowless.runtime.state.claims import SUCCESSOR, Claim
from flowless.runtime.state.leases import Lease, lease_end
from flowless.runtime.state.store import CACHE, LONGEST_TTL, MISSING, OBJECTS, Store, kept_changing, space_of
from flowless.runtime.state.table import (
    DAY,
    MAX_BATCH,
    Conflict,
    Table,
    digest,
    key_of,
    key_text,
    setting,
    table_of,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from flowless.runtime.state.table import Item as Item
    from flowless.runtime.state.table import Key as Key
    from flowless.runtime.state.table import Write as Write

__all__ = [
    "CACHE",
    "DAY",
    "LONGEST_TTL",
    "MAX_BATCH",
    "MISSING",
    "OBJECTS",
    "SUCCESSOR",
    "Claim",
    "Conflict",
    "Lease",
    "Store",
    "Table",
    "attempts_within",
    "blobs",
    "bucket_of",
    "claims",
    "digest",
    "kept_changing",
    "key_of",
    "key_text",
    "lease_end",
    "read_json",
    "setting",
    "space_of",
    "table_of",
]
