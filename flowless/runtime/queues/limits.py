"""The sizes, times and key prefixes on which senders, consumers and the stack agree."""

DAY = 86_400
RETENTION = 14 * DAY
"""The longest that SQS keeps a message. Queues, dead letters and the inbox all use it."""
RENEW_AFTER = 7 * DAY
"""The age at which a dead letter is replaced with a new copy."""
REMEMBERED = 2 * RETENTION + DAY
"""How long finished state is kept: a copy of a message can be in its queue, and then a dead letter."""
LONGEST_TIMEOUT = 14 * DAY
"""Of a group, a window or a barrier."""
LONGEST_TIMER = 366 * DAY
"""Of a delay, or of a wait for a signal."""
LONGEST_WAIT = 41_000
"""SQS hides a message for 12 hours from its receipt, which can be half an hour ago."""
PAYLOAD_DAYS = 30
"""Longer than a message's time in its queue and then as a dead letter."""
REPLY_DAYS = 15
"""Longer than the inbox remembers the request."""

SQS_BYTES = 1024 * 1024
SQS_BATCH = 10
"""The most messages in one call."""
MAX_HIDDEN = 100_000
"""The most dead letters that are read from a queue in one go. SQS lets little more be hidden at once."""
SNS_BYTES = 256 * 1024
HEADROOM = 16 * 1024
"""Kept free in each message, for its attributes and for the record of its failure."""
MAX_MESSAGE_BYTES = 64 * 1024 * 1024

MAX_PASSES = 16
"""Through one flow, by one chain of messages. Lambda itself cuts a loop off at about as many."""
RESERVE = 2.0
"""Seconds that a consumer keeps back from a run, to record how it ended."""

SHORT = 5
"""Seconds. A shorter sleep costs less than a delivery."""
MAX_DELAY = 900
"""The longest that SQS delays a new message."""
MAX_SLIP = 100
OVERTAKE = "flowless.overtake"
"""The attribute of a redriven message that is not to wait for the dead letters before it."""
FROM_START = "flowless.fromStart"
"""The attribute of a redriven message that is not to go on from its checkpoint."""
REDRIVEN = "flowless.redriven"
"""The attribute that tells a redriven message from a second copy of the one that became a dead letter."""
FAILURE = "flowless.failure"
MAX_ATTRIBUTES = 10
RENEWED = "flowless.renewed"
"""The attribute of a dead letter that has replaced an older copy."""

INBOX = "inbox#"
HOLDS = "hold#"
PAYLOADS = "payloads/"
REPLIES = "replies/"
WAITING = "waiting/"
"""Large waiting messages. They do not expire, and are deleted with what names them."""
PARKED_MESSAGES = "parked/"
"""A split's large variables, and what else a message needs only for a while."""
DEFERRED_MESSAGES = "deferred/"
"""Where flowless 0.2 kept large checkpoints."""
