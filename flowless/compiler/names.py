"""The names of a service's AWS resources.

Senders in other accounts derive these names, and a changed name replaces its resource, with all
that it holds. So they never change between releases.
"""

from __future__ import annotations

import hashlib
import json
import re

_QUEUE_LIMIT = 70
"""SQS allows 80, with `-dlq` and `.fifo`."""


def digest(*parts: str, length: int = 8) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:length]


def readable_name(*parts: str, limit: int) -> str:
    """As much of the parts as fits in `[A-Za-z0-9_-]{limit}`, and a hash that keeps it unique."""
    text = re.sub(r"[^A-Za-z0-9_-]+", "-", "-".join(parts)).strip("-")
    return f"{text[: limit - 9]}-{digest(*parts)}"


def logical_id(kind: str, name: str) -> str:
    """A CloudFormation id. The hash keeps `a-b` apart from `ab`."""
    words = "".join(word.capitalize() for word in re.findall(r"[A-Za-z0-9]+", name))
    return f"{words[:40]}{kind}{digest(kind, name)}"


def service_id(service: str, stage: str) -> str:
    """Starts every role's name. Its length is fixed, so a grant to `shop` cannot match `shop-x`."""
    return f"fl-{digest(service, stage, length=16)}"


def table_name(service: str, stage: str) -> str:
    return readable_name(service, stage, "state", limit=120)


def bucket_name(service: str, stage: str) -> str:
    """Has `{account}` and `{region}` to fill in."""
    return f"{service_id(service, stage)}-{{account}}-{{region}}"


def queue_name(service: str, stage: str, *identity: str, fifo: bool) -> str:
    """A subject's queue has the subject alone as its identity."""
    return readable_name(service, stage, *identity, limit=_QUEUE_LIMIT) + _suffix(fifo)


def dead_letter_name(service: str, stage: str, *identity: str, fifo: bool) -> str:
    return f"{readable_name(service, stage, *identity, limit=_QUEUE_LIMIT)}-dlq{_suffix(fifo)}"


def topic_name(service: str, stage: str, subject: str, *, fifo: bool) -> str:
    return readable_name(service, stage, subject, "topic", limit=_QUEUE_LIMIT) + _suffix(fifo)


def consumer_group(service: str, stage: str, flow: str, topic: str) -> str:
    """Of a Kafka source that names none."""
    return readable_name(service, stage, flow, topic, limit=200)


def _suffix(fifo: bool) -> str:
    return ".fifo" if fifo else ""
