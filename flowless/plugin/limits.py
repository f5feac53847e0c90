"""The limits and key prefixes that queues, state and their grants agree on."""

from flowless.runtime.queues.limits import (
    DAY,
    HOLDS,
    INBOX,
    LONGEST_TIMEOUT,
    LONGEST_TIMER,
    MAX_DELAY,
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
    "INBOX",
    "LONGEST_TIMEOUT",
    "LONGEST_TIMER",
    "MAX_DELAY",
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
