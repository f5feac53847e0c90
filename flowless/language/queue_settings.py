"""The top-level `queues:` key."""

from __future__ import annotations

from typing import Annotated, Literal

from pydantic import Field, WithJsonSchema

from flowless.language.entries import Entry, Seconds, Text
from flowless.language.models import REGION, STAGE, Account, Name, Region, matching

MAX_VISIBILITY = 43_200

Stage = Annotated[Text, matching(STAGE, "must be letters, digits and hyphens")]
QueueArn = Annotated[
    str,
    matching(
        rf"arn:aws[a-z-]*:sqs:{REGION}:[0-9]{{12}}:[A-Za-z0-9_-]{{1,80}}(\.fifo)?",
        "must be a queue's ARN: arn:aws:sqs:REGION:ACCOUNT:NAME",
    ),
    WithJsonSchema({"type": ["string", "object"]}),
]


class AllowEntry(Entry):
    """Who may send to a queue."""

    account: Account | None = Field(default=None, description="The sender's account. By default, this one.")
    service: Name | None = Field(default=None, description="Without it, any role that the account permits.")
    stage: Stage | None = Field(default=None, description="The sender's stage. By default, this one.")


class QueueEntry(Entry):
    subject: Name
    service: Name | None = Field(default=None, description="The other service that consumes the subject.")
    account: Account | None = Field(default=None, description="That service's account, if not this one.")
    region: Region | None = Field(default=None, description="That service's region, if not this one.")
    stage: Stage | None = Field(default=None, description="That service's stage, if not this one.")
    arn: QueueArn | None = Field(default=None, description="A queue that flowless does not own.")
    fifo: bool | None = Field(default=None, description="Keep the order of each groupId's messages.")
    workers: Literal[1] | None = Field(default=None, description="The other service's flow has workers: 1.")
    max_receives: int = Field(default=5, ge=1, le=500, description="Attempts before a dead letter.")
    visibility_timeout: Seconds | None = Field(
        default=None, ge=1, le=MAX_VISIBILITY, description="How long a crash delays a message."
    )
    allow: list[AllowEntry] = Field(default_factory=list, description="Senders in other accounts.")
