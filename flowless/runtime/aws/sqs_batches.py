"""SQS's calls on several messages at once."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from botocore.exceptions import BotoCoreError, ClientError

_BATCH_ATTEMPTS = 3


def call_batch(call: Callable[..., Any], url: str, entries: Mapping[str, dict[str, Any]]) -> dict[str, str]:
    """Gives the reason for each entry that failed, by its key. The SDK retries no single entry."""
    waiting = keys = list(entries)
    failures: dict[str, str] = {}
    for _ in range(_BATCH_ATTEMPTS):
        if not waiting:
            break
        try:
            answer = call(
                QueueUrl=url, Entries=[{"Id": str(keys.index(key)), **entries[key]} for key in waiting]
            )
        except (BotoCoreError, ClientError) as error:
            return failures | dict.fromkeys(waiting, str(error))
        failed = {keys[int(each["Id"])]: each for each in answer.get("Failed", ())}
        failures = {key: reason for key, reason in failures.items() if key not in waiting}
        failures |= {key: each.get("Message") or each["Code"] for key, each in failed.items()}
        waiting = [key for key, each in failed.items() if not each["SenderFault"]]
    return failures
