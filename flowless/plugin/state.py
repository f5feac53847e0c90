"""The service's table and bucket, in which a block keeps its state."""

from flowless.runtime.queues.objects import bucket_of
from flowless.runtime.state import blobs, claims
from flowless.runtime.state.backoff import attempts_within
from flowless.runtime.state.blobs import read_json
from flowless.runtime.state.claims import Claim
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
    "DAY",
    "MAX_BATCH",
    "Claim",
    "Conflict",
    "Table",
    "attempts_within",
    "blobs",
    "bucket_of",
    "claims",
    "digest",
    "key_of",
    "key_text",
    "read_json",
    "setting",
    "table_of",
]
