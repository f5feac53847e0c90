"""What the commands ask of SQS about a whole queue."""

from __future__ import annotations

from flowless.aws.account import Account

_DEPTHS = {
    "waiting": "ApproximateNumberOfMessages",
    "inFlight": "ApproximateNumberOfMessagesNotVisible",
    "delayed": "ApproximateNumberOfMessagesDelayed",
}
UNKNOWN_DEPTHS = dict.fromkeys(_DEPTHS)


def depths(account: Account, url: str) -> dict[str, int]:
    """How many messages are `waiting`, `inFlight` and `delayed`. Empty for a queue that does not exist."""
    sqs = account.client("sqs")
    try:
        found = sqs.get_queue_attributes(QueueUrl=url, AttributeNames=list(_DEPTHS.values()))["Attributes"]
    except sqs.exceptions.QueueDoesNotExist:
        return {}
    return {key: int(found.get(name, 0)) for key, name in _DEPTHS.items()}
