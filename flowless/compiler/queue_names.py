"""The names of queues and topics. Like those in `names`, they never change between releases."""

from __future__ import annotations

from flowless.compiler.names import readable_name

_LIMIT = 70
"""SQS allows 80, with `-dlq` and `.fifo`."""


def queue_name(service: str, stage: str, *identity: str, fifo: bool) -> str:
    """A subject's queue has the subject alone as its identity."""
    return readable_name(service, stage, *identity, limit=_LIMIT) + _suffix(fifo)


def dead_letter_name(service: str, stage: str, *identity: str, fifo: bool) -> str:
    return f"{readable_name(service, stage, *identity, limit=_LIMIT)}-dlq{_suffix(fifo)}"


def topic_name(service: str, stage: str, subject: str, *, fifo: bool) -> str:
    return readable_name(service, stage, subject, "topic", limit=_LIMIT) + _suffix(fifo)


def _suffix(fifo: bool) -> str:
    return ".fifo" if fifo else ""
