"""The limits and key prefixes that queues, state and their grants agree on."""

from flowless.runtime.queues.limits import (
    DAY,
    HOLDS,
    LONGEST_TIMEOUT,
    MAX_SLIP,
    PARKED_MESSAGES,
    PAYLOADS,
    REMEMBERED,
    RESERVE,
    RETENTION,
    SHORT,
    SNS_BYTES,
    SQS_BATCH,
    WAITING,
)

__all__ = [
    "DAY",
    "HOLDS",
    "LONGEST_TIMEOUT",
    "MAX_SLIP",
    "PARKED_MESSAGES",
    "PAYLOADS",
    "REMEMBERED",
    "RESERVE",
    "RETENTION",
    "SHORT",
    "SNS_BYTES",
    "SQS_BATCH",
    "WAITING",
]
