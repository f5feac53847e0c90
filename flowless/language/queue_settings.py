"""The top-level `queues:` key."""

from __future__ import annotations

from flowless.language.entries import Entry
from flowless.language.models import Name


class QueueEntry(Entry):
    subject: Name
